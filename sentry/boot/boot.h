/* The steps of the sentry's start. None returns after a failure: it tells the cli why and exits. */
#pragma once

#include "sentry/boot/message.h"

void boot_report(const struct control_report *report);
_Noreturn PRINTF(1, 2) void boot_fail(const char *format, ...);

static inline void boot_check(int64_t result, const char *action)
{
	if (result < 0)
		boot_fail("cannot %s: %s", action, strerrordesc_np((int)-result));
}

/* Reads the boot message, which then lasts as long as the process. */
void boot_receive(struct boot_message *message);

/* After events_init(). */
void boot_network(const struct boot_settings *settings);

/* Opens the host trees, and shuts the process in with them. Returns a descriptor for each node,
 * or -1 where the node is no tree. */
int *confine_to_trees(const struct boot_message *message);
/* The last wall: the seccomp filter. The process must still have one thread. */
void confine_calls(const struct boot_message *message);

struct layout {
	struct fs_context *fs;
	struct inode *project; /* the root of the current folder's overlay, or NULL */
};

/* Builds the guest's tree of mounts and enters the working folder. Takes the descriptors. */
struct layout layout_build(const struct boot_message *message, const int *tree_fds);
