/* Commands on a control socket, with the descriptors that go along. */
#pragma once

#include "fs/tty.h"
#include "sentry/boot/protocol.h"

/* Indexed by BOOT_FD_*, with -1 for those that are absent. */
struct descriptors {
	int of[BOOT_FD_COUNT];
};

struct descriptors descriptors_none(void);
void descriptors_close(struct descriptors *fds);

/* `fds` may be NULL. */
int command_send(int socket, struct control_command command, const struct descriptors *fds);
/* The caller owns `fds`. -EPIPE at the end of the stream, -EPROTO for a command of another version, and
 * -EMFILE for one whose descriptors were lost. */
MUST_USE int command_receive(int socket, struct control_command *command, struct descriptors *fds);

static inline struct descriptors descriptors_of(int slot, int fd)
{
	struct descriptors fds = descriptors_none();
	fds.of[slot] = fd;
	return fds;
}

static inline struct control_command resize_command(struct tty_size size)
{
	return (struct control_command){ .kind = COMMAND_RESIZE,
					 .rows = size.rows,
					 .columns = size.columns,
					 .width = size.width,
					 .height = size.height };
}
