/* Makes the connection that a guest has asked for: to each allowed address in turn, or through the upstream proxy. The
 * guest's connect() ends only when this has, and with the same result. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/audit/audit.h"
#include "cli/warden/network.h"
#include "platform/base/host.h"

/* An address gets less time if another can be tried after it. */
#define LAST_PATIENCE (120 * SECOND)
#define EARLIER_PATIENCE (5 * SECOND)
#define PROXY_PATIENCE (60 * SECOND)
#define END_OF_HEAD "\r\n\r\n"
#define FIRST_SUCCESS 200
#define FIRST_AFTER_SUCCESS 300

struct dial {
	struct admission admission;
	struct egress_message request;
	struct addresses candidates; /* the server's or the proxy's */
	uint32_t tried;
	uint16_t port;
	int socket;
	struct event *event;
	char *proxy_answer;
	size_t answer_length;
};

static void drop_event(struct dial *dial)
{
	if (dial->event)
		event_free(TAKE(dial->event));
}

static void wait_for(struct dial *dial, short events, event_callback_fn callback, nanos patience)
{
	struct timeval time = timeval_of(patience);
	drop_event(dial);
	dial->event = warden_event(dial->socket, events, callback, dial);
	event_add(dial->event, &time);
}

static void destroy(struct dial *dial)
{
	drop_event(dial);
	host_close(dial->socket);
	free(dial->proxy_answer);
	free(dial);
}

static struct endpoint_address peer_of(const struct dial *dial)
{
	return (struct endpoint_address){ dial->candidates.items[dial->tried - 1], dial->port };
}

static void fail(struct dial *dial, int error, const char *why)
{
	const struct destination *to = &dial->admission.to;
	if (error != -DENIED_ERROR) {
		struct host_text address = dial->tried ? address_text(peer_of(dial).address) : (struct host_text){ "" };
		struct audited_connection audited = { "tcp", to->name[0] ? to->name : NULL, address.text, to->port,
						      false };
		audit_disconnect(audit_connect(&audited), &audited, 0, 0, why ?: strerror(-error));
	}
	/* To the guest, that is a port of its own at which nothing listens. */
	dial->request.error = ip_is_loopback(dial->request.flow.remote) ? -ECONNREFUSED : error;
	link_send(&dial->request, -1);
	stream_release();
	destroy(dial);
}

static void succeed(struct dial *dial)
{
	if (!is_still_allowed(&dial->admission)) {
		fail(dial, -ECONNABORTED, "the rules have changed");
		return;
	}
	drop_event(dial);
	stream_start(dial->socket, dial->request, &dial->admission, peer_of(dial));
	dial->socket = -1;
	destroy(dial);
}

/* What follows the head is the server's, and stays in the socket. True once all of the head is read. */
static bool read_proxy_answer(struct dial *dial, int *error)
{
	char *start = dial->proxy_answer, *fresh = start + dial->answer_length;
	ssize_t length = recv(dial->socket, fresh, PROXY_ANSWER_MAX - dial->answer_length, MSG_PEEK);
	if (length <= 0) {
		*error = length < 0 && errno == EAGAIN ? 0 : -ECONNREFUSED;
		return false;
	}
	const char *end = memmem(start, dial->answer_length + (size_t)length, END_OF_HEAD, strlen(END_OF_HEAD));
	size_t wanted = end ? (size_t)(end + strlen(END_OF_HEAD) - fresh) : (size_t)length;
	dial->answer_length += wanted;
	if (recv(dial->socket, fresh, wanted, 0) != (ssize_t)wanted ||
	    (!end && dial->answer_length == PROXY_ANSWER_MAX))
		*error = -ECONNREFUSED;
	return end && !*error;
}

static void proxy_answered(UNUSED int fd, short events, void *argument)
{
	struct dial *dial = argument;
	int err = events & EV_TIMEOUT ? -ETIMEDOUT : 0;
	if (err || !read_proxy_answer(dial, &err)) {
		if (err)
			fail(dial, err, "the proxy gave no answer");
		return;
	}
	unsigned status = proxy_status((struct cursor){ (uint8_t *)dial->proxy_answer, dial->answer_length });
	if (status >= FIRST_SUCCESS && status < FIRST_AFTER_SUCCESS) {
		succeed(dial);
		return;
	}
	char *why = format_string("the proxy answered with status %u", status);
	fail(dial, -ECONNREFUSED, why);
	free(why);
}

/* A new socket has room for all of it. */
static void ask_proxy(struct dial *dial)
{
	char *request = proxy_request(&upstream_proxy, &dial->admission.to);
	bool is_sent = send(dial->socket, request, strlen(request), MSG_NOSIGNAL) == (ssize_t)strlen(request);
	free(request);
	if (!is_sent) {
		fail(dial, -ECONNREFUSED, "the proxy took no request");
		return;
	}
	dial->proxy_answer = warden_alloc(PROXY_ANSWER_MAX);
	wait_for(dial, EV_READ | EV_PERSIST, proxy_answered, PROXY_PATIENCE);
}

static void try_next(struct dial *dial, int error);

static void connected(int fd, short events, void *argument)
{
	struct dial *dial = argument;
	int error = ETIMEDOUT;
	if (!(events & EV_TIMEOUT))
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error)
		try_next(dial, error == DENIED_ERROR ? -EPERM : -error);
	else if (dial->admission.by_proxy)
		ask_proxy(dial);
	else
		succeed(dial);
}

/* `error` is that of the last attempt. A missing route says less than what came before it. */
static void try_next(struct dial *dial, int error)
{
	drop_event(dial);
	host_close(dial->socket);
	dial->socket = -1;
	while (dial->tried++ < dial->candidates.count) {
		if (!dial->admission.by_proxy)
			dial->admission.to.address = peer_of(dial).address;
		dial->socket = socket_dial(peer_of(dial), SOCK_STREAM);
		if (dial->socket >= 0) {
			bool is_last = dial->tried == dial->candidates.count;
			wait_for(dial, EV_WRITE, connected, is_last ? LAST_PATIENCE : EARLIER_PATIENCE);
			return;
		}
		error = error ?: dial->socket;
	}
	dial->tried--;
	fail(dial, error, NULL);
}

static void try_addresses(void *context, const struct addresses *addresses, int error)
{
	struct dial *dial = context;
	dial->candidates = *addresses;
	if (error)
		fail(dial, -EHOSTUNREACH, "the proxy's name has no address");
	else
		try_next(dial, 0);
}

static void admitted(struct admission *admission, int error)
{
	struct dial *dial = container_of(admission, struct dial, admission);
	const struct destination *proxy = &upstream_proxy.place;
	dial->port = admission->by_proxy ? proxy->port : admission->to.port;
	if (error)
		fail(dial, error, "its name has no address");
	else if (!admission->by_proxy)
		try_addresses(dial, &admission->addresses, 0);
	else if (proxy->name[0])
		resolve(proxy->name, try_addresses, dial);
	else
		try_addresses(dial, &(struct addresses){ 1, .items = { proxy->address } }, 0);
}

void dial(const struct egress_message *request)
{
	if (!stream_reserve()) {
		struct egress_message answer = *request;
		answer.error = -ENOBUFS;
		link_send(&answer, -1);
		return;
	}
	struct dial *dial = warden_alloc(sizeof(*dial));
	*dial = (struct dial){ .admission.done = admitted, .request = *request, .socket = -1 };
	admit(&dial->admission, request, true);
}
