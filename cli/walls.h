/* The parts of the second wall that go up before a confined program starts: namespaces with an empty
 * root, least capabilities, and a life that ends with the cli's. These run in the new process. */
#pragma once

#include "cli/util.h"

enum isolation {
	ROOT_NAMESPACES, /* mount, pid, IPC and UTS namespaces */
	USER_NAMESPACES, /* the same, inside a user namespace */
	NO_NAMESPACES, /* Landlock and the filters stand alone */
};

/* Where in a shared tree's source a read-only or copy-on-write mount covers that same source, as with
 * `-v .:/app -v .git:/app/.git:ro`; otherwise NULL. The shared tree must not be a way round it. */
const char *covered_part(const struct boot_node *shared, const struct boot_node *other);

/* The CLONE_NEW* flags to create the process with. */
int isolation_flags(enum isolation isolation);

/* Leaves the process in a read-only root that holds only the message's trees. Returns 0 or -errno.
 * If a tree's source is at fault, and not the host's support, `*culprit` is set to it. */
MUST_USE int walls_enter_namespaces(const struct boot_message *message, const char **culprit);

/* Two steps of that, for trees that come later. The first returns a detached mount, restricted as the
 * node says; `culprit` may be NULL. */
MUST_USE int walls_copy_tree(const struct boot_node *node, const char **culprit);
MUST_USE int walls_make_mount_point(int root, const char *name, bool is_file);

/* Sets no_new_privs and drops capabilities. Root keeps those that reading, or also changing,
 * other users' files takes. */
MUST_USE int walls_drop_privileges(bool changes_files);

/* Leaves the caller's session and terminal, and arranges to be killed with the cli, whose pidfd this is. */
MUST_USE int walls_tie_to_cli(int cli_pidfd);

/* Moves each of `fds` to its index, or closes that number for -1, and closes all others.
 * `*spare` is moved out of the way and stays open until exec. */
MUST_USE int walls_arrange_descriptors(const int fds[BOOT_FD_COUNT], int *spare);
