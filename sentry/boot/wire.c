/* Sends and receives commands. Only the descriptors that are present travel, and a mask says which. */
#include "sentry/boot/wire.h"

#include <string.h>
#include <sys/socket.h>

#include "platform/base/host.h"

_Static_assert(BOOT_FD_PASSABLE <= 32, "the mask has a bit for each");

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct descriptors))];
};

struct descriptors descriptors_none(void)
{
	struct descriptors fds;
	memset(&fds, -1, sizeof(fds));
	return fds;
}

void descriptors_close(struct descriptors *fds)
{
	for (int i = 0; i < BOOT_FD_COUNT; i++)
		host_close(fds->of[i]);
	*fds = descriptors_none();
}

int command_send(int socket, struct control_command command, const struct descriptors *fds)
{
	union rights rights = { 0 };
	size_t size = 0;
	command.version = CONTROL_VERSION;
	command.descriptor_mask = 0;
	for (int i = 0; fds && i < BOOT_FD_PASSABLE; i++) {
		if (fds->of[i] < 0)
			continue;
		command.descriptor_mask |= 1u << i;
		memcpy(CMSG_DATA(&rights.header) + size, &fds->of[i], sizeof(int));
		size += sizeof(int);
	}
	rights.header = (struct cmsghdr){ CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS };
	struct iovec part = { &command, sizeof(command) };
	struct msghdr message = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = size ? CMSG_SPACE(size) : 0
	};
	return (int)min(host_call(sendmsg, socket, &message, MSG_NOSIGNAL), 0);
}

int command_receive(int socket, struct control_command *command, struct descriptors *fds)
{
	union rights rights = { 0 };
	*command = (struct control_command){ 0 };
	*fds = descriptors_none();
	struct iovec part = { command, sizeof(*command) };
	struct msghdr message = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof(rights)
	};
	int64_t length = host_call(recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
	if (length <= 0)
		return length ? (int)length : -EPIPE;

	int arrived[BOOT_FD_COUNT + 1];
	size_t count = message.msg_controllen ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0, used = 0;
	memcpy(arrived, CMSG_DATA(&rights.header), count * sizeof(int));
	int err = length != sizeof(*command) || command->version != CONTROL_VERSION ? -EPROTO
		  : count != (size_t)__builtin_popcount(command->descriptor_mask)   ? -EMFILE
										    : 0;
	for (int i = 0; i < BOOT_FD_PASSABLE && err == 0 && used < count; i++)
		if (command->descriptor_mask >> i & 1)
			fds->of[i] = arrived[used++];
	while (used < count)
		host_close(arrived[used++]);
	return err;
}
