/* The guest's UDP. Each flow has a connected socket of its own, so only the peer that was allowed can answer. When
 * there are too many, the one that was used longest ago is closed. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/audit/audit.h"
#include "cli/warden/inspect.h"
#include "cli/warden/network.h"

#define MOST_FLOWS 256
/* While the name is being resolved. */
#define MOST_HELD_BYTES (64 * KIB)
#define MOST_HELD 16
#define DATAGRAMS_AT_ONCE 64

struct flow {
	struct list node;
	struct admission admission;
	struct egress_message request;
	int socket; /* -1 until it is admitted */
	struct event *readable;
	struct cursor held[MOST_HELD]; /* they own their bytes */
	size_t held_count, held_bytes;
	struct audited_connection audited;
	struct host_text peer;
	uint64_t audit_number, totals[DIRECTIONS];
};

static struct list flows; /* the last to be used comes first */
static uint32_t flow_count;

static void use(struct flow *flow)
{
	list_remove(&flow->node);
	list_prepend(&flows, &flow->node);
}

static void destroy(struct flow *flow)
{
	if (flow->socket >= 0) {
		audit_disconnect(flow->audit_number, &flow->audited, flow->totals[OUTWARD], flow->totals[INWARD], NULL);
		event_free(flow->readable);
		close(flow->socket);
	}
	for (size_t i = 0; i < flow->held_count; i++)
		free((void *)flow->held[i].pos);
	list_remove(&flow->node);
	flow_count--;
	free(flow);
}

static void report(const struct flow *flow, int error)
{
	link_send_datagram(&flow->request.flow, (struct cursor){ 0 },
			   ip_is_loopback(flow->request.flow.remote) ? -ECONNREFUSED : error);
}

static void forward(struct flow *flow, struct cursor data)
{
	const struct destination *to = &flow->admission.to;
	if (to->name[0] && is_quic_opening(data)) {
		warden_deny(DENIED_REQUEST, destination_text(to).text, "QUIC hides its server name; use TCP");
		report(flow, -DENIED_ERROR);
		return;
	}
	if (!throttle_admits(OUTWARD, data.left))
		return;
	if (send(flow->socket, data.pos, data.left, 0) >= 0)
		flow->totals[OUTWARD] += data.left;
	else if (errno == ECONNREFUSED)
		report(flow, -errno);
}

static void take_answers(int fd, UNUSED short events, void *argument)
{
	static uint8_t bytes[EGRESS_DATAGRAM_MAX];
	struct flow *flow = argument;
	use(flow);
	for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
		ssize_t length = recv(fd, bytes, sizeof(bytes), 0);
		if (length < 0 && errno == ECONNREFUSED)
			report(flow, -errno);
		if (length < 0)
			return;
		if (throttle_admits(INWARD, (size_t)length)) {
			flow->totals[INWARD] += (size_t)length;
			link_send_datagram(&flow->request.flow, (struct cursor){ bytes, (size_t)length }, 0);
		}
	}
}

static void admitted(struct admission *admission, int error)
{
	struct flow *flow = container_of(admission, struct flow, admission);
	const struct destination *to = &admission->to;
	flow->socket = error ?: socket_dial((struct endpoint_address){ to->address, to->port }, SOCK_DGRAM);
	if (flow->socket < 0) {
		report(flow, flow->socket);
		destroy(flow);
		return;
	}
	flow->peer = address_text(to->address);
	flow->audited =
		(struct audited_connection){ "udp", to->name[0] ? to->name : NULL, flow->peer.text, to->port, false };
	flow->audit_number = audit_connect(&flow->audited);
	flow->readable = warden_event(flow->socket, EV_READ | EV_PERSIST, take_answers, flow);
	event_add(flow->readable, NULL);
	for (size_t i = 0; i < flow->held_count; i++) {
		forward(flow, flow->held[i]);
		free((void *)flow->held[i].pos);
	}
	flow->held_count = 0;
}

static void hold(struct flow *flow, struct cursor data)
{
	if (flow->held_count == MOST_HELD || flow->held_bytes + data.left > MOST_HELD_BYTES)
		return;
	flow->held_bytes += data.left;
	flow->held[flow->held_count++] =
		(struct cursor){ memcpy(warden_alloc(data.left + 1), data.pos, data.left), data.left };
}

/* One that waits for its resolver has to stay. */
static bool make_room(void)
{
	struct flow *oldest = NULL;
	if (flow_count < MOST_FLOWS)
		return true;
	list_for_each(&flows, struct flow, flow, node)
		if (flow->socket >= 0)
			oldest = flow;
	if (oldest)
		destroy(oldest);
	return oldest;
}

void datagram_send(const struct egress_message *request, struct cursor data)
{
	list_for_each(&flows, struct flow, flow, node) {
		if (memcmp(&flow->request, request, sizeof(*request)) != 0)
			continue;
		use(flow);
		if (flow->socket >= 0)
			forward(flow, data);
		else
			hold(flow, data);
		return;
	}
	if (!make_room())
		return;
	struct flow *flow = warden_alloc(sizeof(*flow));
	*flow = (struct flow){ .admission.done = admitted, .request = *request, .socket = -1 };
	flow_count++;
	use(flow);
	hold(flow, data);
	admit(&flow->admission, request, false);
}

void datagrams_apply_rules(void)
{
	list_for_each(&flows, struct flow, flow, node)
		if (flow->socket >= 0 && !is_still_allowed(&flow->admission))
			destroy(flow);
}

void datagrams_close(void)
{
	list_for_each(&flows, struct flow, flow, node)
		if (flow->socket >= 0)
			destroy(flow);
}
