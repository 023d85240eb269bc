/* Asks a keeper for something, as state_request() does, but survives any answer. */
#include <stdio.h>
#include <unistd.h>

#include "cli/driver/driver.h"
#include "platform/base/host.h"

#define PATIENCE_MS 20000

static int give_up(struct monitor_reply *reply, int error, const char *cause)
{
	*reply = (struct monitor_reply){ .status = STATUS_STOPPED };
	snprintf(reply->failure, sizeof(reply->failure), "%s", cause);
	return error;
}

int driver_ask(int keeper, struct control_command request, const struct descriptors *fds, struct monitor_reply *reply)
{
	static const char ended[] = "the sandbox has ended";
	*reply = (struct monitor_reply){ 0 };
	if (command_send(keeper, request, fds) < 0)
		return give_up(reply, -EPIPE, ended);
	if (poll(&(struct pollfd){ .fd = keeper, .events = POLLIN }, 1, PATIENCE_MS) <= 0)
		return give_up(reply, -ETIMEDOUT, "the sandbox's keeper does not answer");
	ssize_t length = read(keeper, reply, sizeof(*reply));
	if (length <= 0)
		return give_up(reply, -EPIPE, ended);
	if (length != sizeof(*reply) || reply->version != CONTROL_VERSION || reply->status >= STATUS_COUNT)
		return give_up(reply, -EPROTO, "the sandbox runs under another version of Kordon");
	reply->failure[REPLY_TEXT_SIZE - 1] = '\0';
	return reply->failure[0] ? -EINVAL : 0;
}
