/* Holds the descriptors of a server's jobs, so that the jobs outlive that server and the next one finds them. */
#include <fcntl.h>

#include "cli/keeper/parts.h"

static struct held {
	uint32_t ticket;
	struct descriptors fds;
} * held;
static size_t held_count;

const char *held_replace(uint32_t ticket, struct descriptors *fds)
{
	for (size_t i = held_count; i-- > 0;) {
		if (held[i].ticket == ticket) {
			descriptors_close(&held[i].fds);
			held[i] = held[--held_count];
		}
	}
	if (fds->of[BOOT_FD_CONTROL] < 0)
		return NULL;
	if (held_count == MOST_HELD)
		return "the keeper holds too many jobs";
	APPEND(held, held_count) = (struct held){ ticket, *fds };
	*fds = descriptors_none();
	return NULL;
}

const char *held_send(int socket)
{
	fcntl(socket, F_SETFL, O_NONBLOCK);
	for (size_t i = 0; i < held_count; i++)
		if (command_send(socket, (struct control_command){ .kind = REQUEST_HOLD, .ticket = held[i].ticket },
				 &held[i].fds) < 0)
			return "the keeper cannot hand its jobs over";
	return NULL;
}
