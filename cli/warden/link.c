/* The warden's end of the link to the sentry. It never waits for the sentry: what finds no room is queued, up to a
 * bound that only a sentry that does not read can reach. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/warden/network.h"
#include "platform/base/host.h"

#define REQUESTS_AT_ONCE 256
#define MOST_QUEUED 8192

struct queued {
	struct list node;
	struct egress_message message;
	int socket;
};

static struct {
	int socket;
	struct event *readable, *writable;
	struct list queue;
	uint32_t queued;
} sentry = { .socket = -1 };

/* False if there was no room. Any other failure loses it. */
static bool try_to_send(const struct egress_message *message, struct cursor data, int socket)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(socket))];
	} rights = { .bytes = { 0 } };
	struct iovec parts[] = { { (void *)message, sizeof(*message) }, { (void *)data.pos, data.left } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	if (socket >= 0 && message->kind != EGRESS_RESET) {
		rights.header = (struct cmsghdr){ CMSG_LEN(sizeof(socket)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&rights.header), &socket, sizeof(socket));
		packet.msg_control = &rights;
		packet.msg_controllen = sizeof(rights);
	}
	return sendmsg(sentry.socket, &packet, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

static void send_queued(UNUSED int fd, UNUSED short events, UNUSED void *argument)
{
	list_for_each(&sentry.queue, struct queued, first, node) {
		if (!try_to_send(&first->message, (struct cursor){ 0 }, first->socket)) {
			event_add(sentry.writable, NULL);
			return;
		}
		host_close(first->socket);
		list_remove(&first->node);
		sentry.queued--;
		free(first);
	}
}

void link_send(const struct egress_message *message, int socket)
{
	if (sentry.queued == MOST_QUEUED || (!sentry.queued && try_to_send(message, (struct cursor){ 0 }, socket))) {
		host_close(socket);
		return;
	}
	struct queued *last = warden_alloc(sizeof(*last));
	*last = (struct queued){ .message = *message, .socket = socket };
	list_append(&sentry.queue, &last->node);
	sentry.queued++;
	event_add(sentry.writable, NULL);
}

void link_send_datagram(const struct ip_flow *flow, struct cursor data, int error)
{
	if (!sentry.queued)
		try_to_send(&(struct egress_message){ .kind = EGRESS_DATAGRAM, .error = error, .flow = *flow }, data,
			    -1);
}

void link_tell_loopback(void)
{
	static const int families[] = { AF_INET, AF_INET6 };
	for (size_t i = 0; i < ARRAY_SIZE(families) && sentry.socket >= 0; i++) {
		int family = families[i];
		struct ip_address address =
			rules_list_loopback(&current_rules, family) ? ip_loopback(family) : ip_any(family);
		link_send(&(struct egress_message){ .kind = EGRESS_LOOPBACK, .flow.remote = address }, -1);
	}
}

/* An answer repeats the request, so nothing stays in that but what its kind needs. */
static void serve(const struct egress_message *given, struct cursor data)
{
	struct egress_message request = { .kind = given->kind, .flow = given->flow };
	memcpy(request.name, given->name, strnlen(given->name, sizeof(request.name) - 1));
	if (request.kind == EGRESS_LOOKUP)
		admit_lookup(&request);
	else if (request.kind == EGRESS_CONNECT)
		dial(&request);
	else if (request.kind == EGRESS_DATAGRAM && !publish_answer(&request.flow, data))
		datagram_send(&request, data);
	else if (request.kind == EGRESS_RESET)
		stream_reset(given->stream);
}

void link_catch_up(void)
{
	static struct {
		struct egress_message message;
		uint8_t data[EGRESS_DATAGRAM_MAX];
	} packet;
	for (int i = 0; i < REQUESTS_AT_ONCE && sentry.readable; i++) {
		ssize_t length = recv(sentry.socket, &packet, sizeof(packet.message) + sizeof(packet.data), 0);
		if (length >= (ssize_t)sizeof(packet.message))
			serve(&packet.message, (struct cursor){ packet.data, (size_t)length - sizeof(packet.message) });
		else if (length < 0 && errno == EAGAIN)
			return;
		else if (length >= 0)
			event_free(TAKE(sentry.readable));
	}
}

static void requests_arrived(UNUSED int fd, UNUSED short events, UNUSED void *argument)
{
	link_catch_up();
}

void link_start(int socket)
{
	sentry.socket = socket;
	sentry.readable = warden_event(socket, EV_READ | EV_PERSIST, requests_arrived, NULL);
	sentry.writable = warden_event(socket, EV_WRITE, send_queued, NULL);
	event_add(sentry.readable, NULL);
}
