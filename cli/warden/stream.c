/* A connection between the guest and a peer outside: two relays, and the ways in which they end. A half-close is passed
 * on as one, and so is a reset. */
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/audit/audit.h"
#include "cli/warden/relay.h"
#include "cli/warden/secrets.h"
#include "platform/base/host.h"

#define MOST_STREAMS 2048
#define DESCRIPTORS_PER_STREAM 3
#define GUEST_BUFFER_BYTES (512 * 1024)

struct stream {
	struct list node;
	uint64_t number, audit_number;
	struct admission admission;
	struct audited_connection audited;
	struct host_text peer;
	struct inspector inspector;
	struct relay relays[DIRECTIONS];
	bool has_ended[DIRECTIONS];
	struct event *sources[DIRECTIONS], *sinks[DIRECTIONS], *timer;
	const char *failure; /* once both directions have ended, it is reset */
};

static struct list streams;
static uint32_t reserved, most_streams = MOST_STREAMS;

void streams_start(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		most_streams = (uint32_t)min(files.rlim_cur / DESCRIPTORS_PER_STREAM, (rlim_t)MOST_STREAMS);
}

bool stream_reserve(void)
{
	if (reserved == most_streams)
		return false;
	reserved++;
	return true;
}

void stream_release(void)
{
	reserved--;
}

/* With a failure, both ends are reset. */
static void destroy(struct stream *stream, const char *failure)
{
	int guest = stream->relays[OUTWARD].from, server = stream->relays[OUTWARD].to;
	audit_disconnect(stream->audit_number, &stream->audited, stream->relays[OUTWARD].total,
			 stream->relays[INWARD].total, failure);
	for (enum direction direction = OUTWARD; direction < DIRECTIONS; direction++) {
		event_free(stream->sources[direction]);
		event_free(stream->sinks[direction]);
		relay_clear(&stream->relays[direction]);
	}
	event_free(stream->timer);
	if (failure) {
		socket_abort(server);
		link_send(&(struct egress_message){ stream->number, .kind = EGRESS_RESET }, guest);
	} else {
		close(server);
		close(guest);
	}
	list_remove(&stream->node);
	stream_release();
	free(stream);
}

static bool judge(struct inspector *inspector, struct cursor host)
{
	const struct destination *to = &container_of(inspector, struct stream, inspector)->admission.to;
	const char *why = rules_refuse_claim(&current_rules, to, host);
	if (!why)
		return true;
	struct host_text dialled = destination_text(to);
	char *claimed = printable((const char *)host.pos, min(host.left, (size_t)HOST_SIZE));
	char *line = host.left ? format_string("%s (%s)", why, dialled.text) : NULL;
	warden_deny(DENIED_REQUEST, host.left ? claimed : dialled.text, line ?: "it named no server");
	free(line);
	free(claimed);
	return false;
}

static const char *reset_by(enum direction source)
{
	return source == OUTWARD ? "reset by the guest" : "reset by the peer";
}

/* An end that takes no more may have left something to be read, so the other direction goes on. */
static void end_direction(struct stream *stream, enum direction direction, enum relay_result result)
{
	struct relay *relay = &stream->relays[direction];
	stream->has_ended[direction] = true;
	if (result == RELAY_SINK_FAILED) {
		stream->failure = stream->failure ?: reset_by(!direction);
		stream->relays[!direction].may_read = true;
		relay_clear(relay);
		link_send(&(struct egress_message){ stream->number, .kind = EGRESS_RESET }, -1);
		return;
	}
	if (direction == OUTWARD)
		link_catch_up();
	if (result == RELAY_SOURCE_FAILED)
		stream->failure = stream->failure ?: reset_by(direction);
	/* A server might take the end of the stream for that of a request which has not been checked. */
	if (relay->sent < relay->end)
		stream->failure = stream->failure ?: "cut short by the guest";
	if (stream->failure)
		stream->has_ended[!direction] = true;
	else
		shutdown(relay->to, SHUT_WR);
}

static void run(struct stream *stream)
{
	nanos next = FOREVER;
	for (enum direction direction = OUTWARD; direction < DIRECTIONS; direction++) {
		struct relay *relay = &stream->relays[direction];
		enum relay_result result = stream->has_ended[direction] ? RELAY_WAITS : relay_run(relay);
		if (result == RELAY_MALFORMED)
			warden_deny(DENIED_REQUEST, destination_text(&stream->admission.to).text,
				    "its TLS hello or HTTP request is malformed");
		if (result == RELAY_REFUSED || result == RELAY_MALFORMED) {
			destroy(stream, "denied");
			return;
		}
		if (result == RELAY_PAUSES)
			next = min(next, relay->due);
		else if (result != RELAY_WAITS)
			end_direction(stream, direction, result);
		/* A sink is watched only while it is full, since it reports every piece that its reader takes. */
		else if (!relay->may_write && !stream->has_ended[direction])
			event_add(stream->sinks[direction], NULL);
	}
	if (stream->has_ended[OUTWARD] && stream->has_ended[INWARD]) {
		destroy(stream, stream->failure);
	} else if (next != FOREVER) {
		struct timeval time = timeval_of(next ? max(next - host_monotonic(), (nanos)0) + MICROSECOND : 0);
		event_add(stream->timer, &time);
	}
}

static bool has_failed(int socket)
{
	int error = 0;
	return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }) == 0 && error;
}

static void socket_ready(int fd, short events, void *argument)
{
	struct stream *stream = argument;
	enum direction source = fd == stream->relays[OUTWARD].from ? OUTWARD : INWARD;
	stream->relays[source].may_read |= (events & EV_READ) != 0;
	stream->relays[!source].may_write |= (events & EV_WRITE) != 0;
	/* A peer that has closed answers further bytes with a reset, which no read would find. */
	if (source == INWARD && stream->has_ended[INWARD] && !stream->failure && has_failed(fd))
		destroy(stream, reset_by(INWARD));
	else
		run(stream);
}

static void resume(UNUSED int fd, UNUSED short events, void *stream)
{
	run(stream);
}

static void resume_soon(struct stream *stream)
{
	event_add(stream->timer, &(struct timeval){ 0 });
}

static void set_up_relays(struct stream *stream, int guest, int server)
{
	setsockopt(guest, SOL_SOCKET, SO_SNDBUF, &(int){ GUEST_BUFFER_BYTES }, sizeof(int));
	stream->relays[OUTWARD] = (struct relay){ guest, server, OUTWARD, .may_write = true };
	stream->relays[INWARD] = (struct relay){ server, guest, INWARD, .may_write = true };
	stream->inspector.judge = judge;
	if (!stream->audited.inbound)
		stream->relays[OUTWARD].inspector = &stream->inspector;
	stream->timer = warden_event(-1, 0, resume, stream);
	for (enum direction direction = OUTWARD; direction < DIRECTIONS; direction++) {
		const struct relay *relay = &stream->relays[direction];
		stream->sources[direction] =
			warden_event(relay->from, EV_READ | EV_PERSIST | EV_ET, socket_ready, stream);
		stream->sinks[direction] = warden_event(relay->to, EV_WRITE | EV_ET, socket_ready, stream);
		event_add(stream->sources[direction], NULL);
	}
}

static int intercept(int server, const struct destination *to)
{
	struct host_text address = address_text(to->address);
	return secrets_intercept(server, to->name[0] ? to->name : address.text, to->port);
}

void stream_start(int server, struct egress_message message, const struct admission *admission,
		  struct endpoint_address peer)
{
	static uint64_t last_number;
	int ends[2];
	socket_switch_on(server, IPPROTO_TCP, TCP_NODELAY);
	/* The guest's own probes end at the sentry, and a firewall forgets an idle connection. */
	socket_switch_on(server, SOL_SOCKET, SO_KEEPALIVE);
	if (admission)
		server = intercept(server, &admission->to);
	if (server < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, ends) < 0) {
		message.error = -ENOBUFS;
		link_send(&message, -1);
		host_close(server);
		stream_release();
		return;
	}
	struct stream *stream = warden_alloc(sizeof(*stream));
	const struct destination *to = &stream->admission.to;
	if (admission)
		stream->admission = *admission;
	stream->number = message.stream = ++last_number;
	stream->peer = address_text(peer.address);
	stream->audited = (struct audited_connection){ "tcp", to->name[0] ? to->name : NULL, stream->peer.text,
						       admission ? to->port : message.flow.local_port, !admission };
	stream->audit_number = audit_connect(&stream->audited);
	list_append(&streams, &stream->node);
	set_up_relays(stream, ends[0], server);
	link_send(&message, ends[1]);
}

void stream_reset(uint64_t number)
{
	list_for_each(&streams, struct stream, stream, node) {
		if (stream->number == number) {
			stream->failure = stream->failure ?: reset_by(OUTWARD);
			stream->has_ended[INWARD] = true;
			resume_soon(stream);
		}
	}
}

void streams_apply_rules(void)
{
	list_for_each(&streams, struct stream, stream, node)
		if (!stream->audited.inbound && !is_still_allowed(&stream->admission))
			destroy(stream, "the rules have changed");
}

void streams_wind_up(void)
{
	list_for_each(&streams, struct stream, stream, node) {
		shutdown(stream->relays[OUTWARD].from, SHUT_RD);
		stream->relays[OUTWARD].may_read = true;
		resume_soon(stream);
	}
}

bool streams_are_sending(void)
{
	list_for_each(&streams, struct stream, stream, node)
		if (!stream->has_ended[OUTWARD])
			return true;
	return false;
}

void streams_close(void)
{
	list_for_each(&streams, struct stream, stream, node)
		destroy(stream, stream->has_ended[OUTWARD] ? NULL : "the sandbox has ended");
}
