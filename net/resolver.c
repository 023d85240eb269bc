/* Relays DNS over UDP. Each query travels under a random id of the relay's own, which finds its asker
 * again. When the table is full the oldest is forgotten, and its asker tries again. */
#include "net/resolver.h"

#include <arpa/inet.h>

#include "net/socket.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/random.h"

#define QUERIES 128
#define LONGEST_QUERY 512
#define LONGEST_ANSWER 4096
#define HEADER_BYTES 12
#define CODE_OFFSET 3
#define CODE_MASK 0x0f
#define SERVER_FAILURE 2
#define REFUSED 5

struct query {
	struct socket_address asker;
	uint16_t askers_id;
	uint16_t length; /* 0 for a free entry */
	uint8_t bytes[LONGEST_QUERY]; /* with the relay's id */
};

static struct {
	struct socket *listener, *outward;
	struct socket_address upstream;
	struct waiter listener_waiter, outward_waiter;
	struct timer soon;
	struct host_watch host;
	struct query *queries;
	unsigned next;
} relay;

static int64_t send_to(struct socket *socket, struct socket_address *address, void *bytes, size_t length)
{
	struct iter data = iter_of_buffer(bytes, length);
	AUTO_MESSAGE message = { .data = &data, .flags = MSG_DONTWAIT, .address = address };
	return socket->ops->send(socket, &message);
}

static int64_t receive_from(struct socket *socket, struct socket_address *address, void *bytes, size_t capacity)
{
	struct iter data = iter_of_buffer(bytes, capacity);
	*address = (struct socket_address){ 0 };
	AUTO_MESSAGE message = { .data = &data, .flags = MSG_DONTWAIT, .address = address };
	return socket->ops->receive(socket, &message);
}

static struct query *query_answered_by(const uint8_t *answer, int64_t length)
{
	for (struct query *query = relay.queries; length >= HEADER_BYTES && query < relay.queries + QUERIES; query++)
		if (query->length && memcmp(query->bytes, answer, sizeof(uint16_t)) == 0)
			return query;
	return NULL;
}

static void pass_back(struct query *query, uint8_t *answer, int64_t length)
{
	memcpy(answer, &query->askers_id, sizeof(query->askers_id));
	query->length = 0;
	send_to(relay.listener, &query->asker, answer, (size_t)length);
}

static void take_queries(void)
{
	struct query fresh;
	for (int64_t length; (length = receive_from(relay.listener, &fresh.asker, fresh.bytes, LONGEST_QUERY)) >= 0;) {
		if (length < HEADER_BYTES)
			continue;
		fresh.length = (uint16_t)length;
		memcpy(&fresh.askers_id, fresh.bytes, sizeof(fresh.askers_id));
		do
			random_bytes(fresh.bytes, sizeof(uint16_t));
		while (query_answered_by(fresh.bytes, length));
		relay.queries[relay.next++ % QUERIES] = fresh;
		host_write(relay.host.fd, fresh.bytes, fresh.length);
	}
}

static void take_upstream_answers(void)
{
	uint8_t answer[LONGEST_ANSWER];
	struct socket_address from;
	for (int64_t length; (length = receive_from(relay.outward, &from, answer, sizeof(answer))) >= 0;) {
		struct query *query = query_answered_by(answer, length);
		if (query && from.in.address == relay.upstream.in.address && from.in.port == relay.upstream.in.port)
			pass_back(query, answer, length);
	}
}

static bool asks_upstream(struct query *query, const uint8_t *answer)
{
	int code = answer[CODE_OFFSET] & CODE_MASK;
	return (code == SERVER_FAILURE || code == REFUSED) && relay.upstream.in.address &&
	       send_to(relay.outward, &relay.upstream, query->bytes, query->length) >= 0;
}

static void host_ready(struct host_watch *watch, UNUSED uint32_t events)
{
	uint8_t answer[LONGEST_ANSWER] = { 0 };
	for (int64_t length; (length = host_read(watch->fd, answer, sizeof(answer))) >= 0 || length == -ECONNREFUSED;) {
		struct query *query = query_answered_by(answer, length);
		if (query && !asks_upstream(query, answer))
			pass_back(query, answer, length);
	}
}

static void serve(UNUSED struct timer *timer)
{
	take_queries();
	take_upstream_answers();
}

/* A wake-up comes in the middle of a delivery, where no protocol code may run. */
static void serve_soon(UNUSED struct waiter *waiter, UNUSED uint32_t events)
{
	timer_start(&relay.soon, clock_monotonic());
}

static int open_socket(struct socket **socket, struct waiter *waiter)
{
	*waiter = (struct waiter){ .events = POLLIN, .wake = serve_soon };
	int err = socket_create(AF_INET, SOCK_DGRAM, 0, socket);
	if (err == 0)
		waitq_add(&(*socket)->queue, waiter);
	return err;
}

static struct socket_address server_at(uint32_t address)
{
	return (struct socket_address){ sizeof(struct abi_sockaddr_in),
					.in = { AF_INET, htons(DNS_PORT), address, { 0 } } };
}

int resolver_start(int host_socket, uint32_t upstream)
{
	struct socket_address own = server_at(htonl(RESOLVER_ADDRESS));
	relay.upstream = server_at(upstream);
	relay.soon.fire = serve;
	relay.host.ready = host_ready;
	relay.queries = kalloc_array(QUERIES, sizeof(*relay.queries));
	if (!relay.queries)
		return -ENOMEM;
	return open_socket(&relay.listener, &relay.listener_waiter)
		       ?: open_socket(&relay.outward, &relay.outward_waiter)
		       ?: relay.listener->ops->bind(relay.listener, &own, NULL)
		       ?: host_watch_start(&relay.host, host_socket, POLLIN);
}
