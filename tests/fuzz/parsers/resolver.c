/* A target for the relay to Docker's name server. The relay is included, to drive it without the event loop. */
#include "net/resolver.c" /* NOLINT(bugprone-suspicious-include) */

#include "tests/fuzz/parsers/fuzz.h"
#include "tests/unit/fake_link.h"

enum turn {
	GUEST_ASKS,
	SERVER_ANSWERS, /* with the id of the last query */
	SERVER_BABBLES,
	TURNS
};

static void seed_resolver(void)
{
	static const uint8_t message[HEADER_BYTES] = { 1, 2, [CODE_OFFSET] = REFUSED };
	for (enum turn turn = 0; turn < TURNS; turn++) {
		seed_put(&(uint8_t){ (uint8_t)turn }, 1);
		seed_piece(message, sizeof(message));
	}
	seed_end();
}

static void discard(UNUSED struct cursor frame)
{
}

static void start_relay(struct socket_address *own)
{
	static struct query queries[QUERIES];
	fake_link_init(discard);
	relay.queries = queries;
	relay.soon.fire = serve;
	ASSERT(open_socket(&relay.listener, &relay.listener_waiter) == 0);
	ASSERT(open_socket(&relay.outward, &relay.outward_waiter) == 0);
	ASSERT(relay.listener->ops->bind(relay.listener, own, NULL) == 0);
}

static void fuzz_resolver(struct cursor input)
{
	struct socket_address own = server_at(htonl(RESOLVER_ADDRESS));
	struct socket *guest;
	uint8_t turn, id[sizeof(uint16_t)] = { 0 }, bytes[2 * LONGEST_ANSWER];
	int ends[2];
	if (!relay.queries)
		start_relay(&own);
	ASSERT(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
	ASSERT(socket_create(AF_INET, SOCK_DGRAM, 0, &guest) == 0);
	relay.host.fd = ends[0];
	relay.upstream = server_at(input.left % 2 ? ip_to_v4(host_address(AF_INET, HOST_PEER)) : 0);
	for (struct cursor piece; cursor_read(&input, &turn, 1) && next_piece(&input, &piece);) {
		size_t length = min(piece.left, sizeof(bytes));
		memcpy(bytes, piece.pos, length);
		if (turn % TURNS == SERVER_ANSWERS)
			memcpy(bytes, id, sizeof(id));
		if (turn % TURNS == GUEST_ASKS)
			send_to(guest, &own, bytes, length);
		else
			send(ends[1], bytes, length, 0);
		serve(NULL);
		host_ready(&relay.host, POLLIN);
		recv(ends[1], id, sizeof(id), 0);
	}
	guest->ops->release(guest);
}
FUZZ_TARGET(resolver)
