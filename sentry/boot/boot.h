/* The steps of the sentry's start. Those that return no error tell the cli of a failure and exit. */
#pragma once

#include "sentry/boot/message.h"
#include "sentry/boot/wire.h"

void report_send(int socket, const struct control_report *report);
/* Makes it a REPORT_FAILED that says "cannot ACTION: CAUSE", and returns `error`. */
PRINTF(3, 4) int report_failure(struct control_report *report, int error, const char *action, ...);
_Noreturn PRINTF(1, 2) void boot_fail(const char *format, ...);

static inline void boot_check(int64_t result, const char *action)
{
	if (result < 0)
		boot_fail("cannot %s: %s", action, strerrordesc_np((int)-result));
}

/* A boot message, and the mapping that holds its strings. Zeroed is closed. */
struct boot_file {
	struct boot_message message;
	void *bytes;
	size_t size;
};

/* Takes `fd`. Close the file whatever the result. */
MUST_USE int boot_file_open(int fd, struct boot_file *file);
void boot_file_close(struct boot_file *file);
/* Reads the message that the sentry was started with. */
void boot_receive(struct boot_file *file);

/* For a restore, before memfile_init(). */
void boot_open_image(void);

/* After events_init(). */
void boot_network(const struct boot_settings *settings);
/* Takes the links and the resolver that come with a COMMAND_START. */
void boot_network_late(const struct control_command *command, struct descriptors *fds);
/* Takes the link that comes with a COMMAND_EGRESS. */
void boot_egress(struct descriptors *fds);
/* Takes the socket that comes with a COMMAND_FORWARD_PORTS, before the guest runs. */
void boot_forward_ports(struct descriptors *fds);

/* Takes the socket that comes with a COMMAND_CHANGES. It must not block. */
void boot_send_changes(const struct control_command *command, struct descriptors *fds);
/* For the new tmp or overlay file system of a node: numbers it, and fills it with the changes that were kept. */
void boot_track_changes(const struct boot_message *message, uint32_t index, struct inode *root);

/* Opens the host trees, and shuts the process in with them. Returns a descriptor for each node,
 * or -1 where the node is no tree. */
int *confine_to_trees(const struct boot_message *message);
/* The last wall: the seccomp filter. The process must still have one thread. */
void confine_calls(const struct boot_message *message);

/* The same for a later job, whose trees the cli has put inside the walls. A tree that could not be opened
 * has -errno. NULL without memory. */
int *member_open_trees(const struct boot_message *message);

/* These two build a tree of mounts. Each descriptor that they take becomes -1.
 * `*project` is set to the root of the current folder's overlay, if there is one. */
MUST_USE int layout_root(const struct boot_message *message, int *tree_fds, struct fs_context **out);
MUST_USE int layout_build(struct container *container, const struct boot_message *message, int *tree_fds,
			  struct inode **project, struct control_report *failure);
/* For a restored sandbox, whose guest may have left no room for them: adds the files that are marked so. */
void layout_renew(struct container *container, const struct boot_message *message);
/* The host tree of a node, for a mount that is made elsewhere. */
struct host_tree;
struct host_tree layout_take_tree(const struct boot_message *message, uint32_t index, int *tree_fds);
/* Also sets the umask. */
MUST_USE int layout_enter_workdir(struct fs_context *fs, const struct boot_message *message,
				  struct control_report *failure);
