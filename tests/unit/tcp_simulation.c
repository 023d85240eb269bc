/* Two TCP connections exchange streams over a simulated network that loses, delays and repeats packets.
 * Everything follows from a seed, which a failure names. */
#include <stdlib.h>

#include "net/tcp/connection.h"
#include "platform/base/alloc.h"
#include "platform/base/tree.h"
#include "tests/unit/unit.h"

#define MSS 1460
#define CHUNK_MAX 40000
#define PATTERN_PERIOD 65521
#define TIME_LIMIT (3600 * SECOND)
#define REQUIRE(condition) ((condition) ? (void)0 : ck_abort_msg("seed %u: %s", seed, #condition))

struct weather {
	uint32_t loss, reordering, duplication, corruption; /* in percent */
	nanos delay;
	bool old_peer; /* without SACK, timestamps or scaling */
	uint32_t buffer; /* or 0 to have them tuned */
};

struct end {
	struct tcp_connection connection;
	struct socket_options options;
	uint32_t to_write, written, read;
	nanos asleep_until;
};

struct packet {
	struct tree_node node;
	struct end *to;
	size_t length;
	uint8_t bytes[TCP_HEADER_MAX + MSS];
};

static struct weather weather;
static struct end ends[2];
static struct tree under_way;
static nanos now;
static uint32_t seed;
static unsigned int dice;
static uint8_t pattern[PATTERN_PERIOD + CHUNK_MAX];

static uint32_t below(uint32_t bound)
{
	return (uint32_t)rand_r(&dice) % bound;
}

static bool chance(uint32_t percent)
{
	return below(100) < percent;
}

static void launch(const struct packet *model)
{
	for (int copies = !chance(weather.loss) + chance(weather.duplication); copies; copies--) {
		struct packet *packet = memcpy(malloc(sizeof(*packet)), model, sizeof(*packet));
		nanos detour = chance(weather.reordering) ? below(2 * (uint32_t)weather.delay) : 0;
		if (chance(weather.corruption))
			packet->bytes[below((uint32_t)min(packet->length, (size_t)TCP_HEADER_MAX))] ^= 1 << below(8);
		tree_insert(&under_way, &packet->node, now + weather.delay + detour);
	}
}

/* Cuts segments as a link with offload does. */
static bool transmit(struct tcp_connection *c, struct tcp_segment *segment, const struct iovec data[2], uint32_t mss)
{
	struct span rest = { (uint64_t)data[1].iov_base, data[1].iov_len };
	struct iter from = { .head = { (uint64_t)data[0].iov_base, data[0].iov_len }, &rest, segment->length };
	struct tcp_segment piece = *segment;
	if (weather.old_peer)
		piece.has_scale = piece.has_timestamp = piece.sack_permitted = false;
	do {
		struct packet packet = { .to = &ends[c == &ends[0].connection] };
		size_t length = min(from.left, (size_t)mss);
		piece.flags = length < from.left ? segment->flags & ~(TH_FIN | TH_PUSH) : segment->flags;
		packet.length = tcp_segment_format(&piece, packet.bytes) + length;
		REQUIRE(packet.length <= TCP_HEADER_MIN + MSS);
		REQUIRE(iter_get_all(&from, packet.bytes + packet.length - length, length) == 0);
		launch(&packet);
		piece.seq += length;
	} while (from.left);
	return true;
}

static struct tcp_path new_path(void)
{
	return (struct tcp_path){ MSS, 65000, UINT32_MAX - below(100000), below(INT32_MAX) };
}

static void deliver(const struct packet *packet)
{
	struct tcp_connection *c = &packet->to->connection;
	struct tcp_segment segment;
	if (!tcp_segment_parse((struct cursor){ packet->bytes, packet->length }, &segment))
		return;
	if (c->state != TCP_LISTEN) {
		tcp_input(c, &segment, now);
	} else if (segment.flags == TH_SYN) {
		struct tcp_path path = new_path();
		tcp_open_passively(c, &path, &segment, now);
		tcp_answer(c, now);
	}
}

static bool write_some(struct end *end)
{
	struct tcp_connection *c = &end->connection;
	uint32_t room = end->options.send_buffer - c->send.queue.length;
	if (!tcp_in_state(c, TCP_STATES_SENDING) || !room)
		return false;
	uint32_t length = min(min(end->to_write - end->written, room), 1 + below(chance(50) ? 200 : CHUNK_MAX));
	struct iter data = iter_of_buffer(pattern + end->written % PATTERN_PERIOD, length);
	if (length) {
		REQUIRE(byte_ring_append(&c->send.queue, &data, length) == length);
		end->written += length;
		tcp_output(c, now);
	} else {
		tcp_finish(c, now);
	}
	return true;
}

static bool read_some(struct end *end)
{
	static uint8_t got[CHUNK_MAX];
	struct tcp_connection *c = &end->connection;
	uint32_t length = min(c->receive.queue.length, 1 + below(CHUNK_MAX));
	struct iter into = iter_of_buffer(got, length);
	if (!length || now < end->asleep_until)
		return false;
	REQUIRE(c->receive.queue.extent <= end->options.receive_buffer);
	REQUIRE(byte_ring_load(&c->receive.queue, 0, &into, length) == length);
	REQUIRE(weather.corruption || memcmp(got, pattern + end->read % PATTERN_PERIOD, length) == 0);
	end->read += length;
	tcp_consume(c, length);
	tcp_reopen_window(c, now);
	if (weather.buffer && chance(2))
		end->asleep_until = now + below(SECOND);
	return true;
}

/* False once nothing more can happen. */
static bool step(void)
{
	nanos next = FOREVER;
	for (struct end *end = ends; end < ends + 2; end++) {
		if (tcp_deadline(&end->connection) <= now)
			tcp_expire(&end->connection, now);
		while (write_some(end) || read_some(end))
			;
		next = min(min(next, tcp_deadline(&end->connection)),
			   end->asleep_until > now ? end->asleep_until : FOREVER);
	}
	struct packet *packet = tree_entry(tree_at_least(&under_way, 0), struct packet, node);
	if (packet && (nanos)packet->node.key <= next) {
		next = (nanos)packet->node.key;
		tree_remove(&under_way, &packet->node);
		now = next;
		deliver(packet);
		free(packet);
	}
	now = max(now, next);
	return next != FOREVER;
}

static void set_up(struct end *end, uint32_t length)
{
	*end = (struct end){ .to_write = length };
	end->options.send_buffer = weather.buffer ?: TCP_SEND_BUFFER_DEFAULT;
	end->options.receive_buffer = weather.buffer ?: TCP_RECEIVE_BUFFER_DEFAULT;
	end->options.send_buffer_chosen = end->options.receive_buffer_chosen = weather.buffer;
	tcp_init(&end->connection, transmit, &end->options);
	end->connection.settings.no_delay = chance(50);
}

/* Gives the time that the first end's stream took. */
static nanos simulate(uint32_t there, uint32_t back)
{
	uint64_t memory = charge_used();
	nanos began = now = SECOND, took = 0;
	set_up(&ends[0], there);
	set_up(&ends[1], back);
	ends[1].connection.state = TCP_LISTEN;
	struct tcp_path path = new_path();
	tcp_open(&ends[0].connection, &path, now);
	while (step() && (now < TIME_LIMIT || under_way.root))
		took = ends[1].read < there ? now - began : took;
	for (int i = 0; i < 2; i++) {
		REQUIRE(weather.corruption || ends[i].read == ends[!i].to_write);
		REQUIRE(weather.corruption ||
			(ends[i].connection.state == TCP_CLOSE && ends[i].connection.receive.fin_reached));
		tcp_drop(&ends[i].connection, 0);
		byte_ring_clear(&ends[i].connection.receive.queue);
	}
	reclaim();
	REQUIRE(charge_used() == memory);
	return took;
}

static void start_from(uint32_t number)
{
	dice = seed = number;
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i < PATTERN_PERIOD ? (uint8_t)below(256) : pattern[i - PATTERN_PERIOD];
}

static void simulate_seeds(uint32_t count, uint32_t corruption)
{
	for (uint32_t number = 1; number <= count; number++) {
		start_from(number);
		weather = (struct weather){ .corruption = corruption };
		weather.loss = below(13);
		weather.reordering = below(20);
		weather.duplication = below(8);
		weather.delay = (50 + below(40000)) * MICROSECOND;
		weather.old_peer = chance(20);
		weather.buffer = chance(30) ? 2304 + below(60000) : 0;
		uint32_t there = below(400000);
		simulate(there, chance(50) ? below(400000) : 0);
	}
}

UNIT_TEST(streams_survive_loss_reordering_and_duplication)
{
	simulate_seeds(400, 0);
}

UNIT_TEST(mangled_headers_break_no_bound_and_leak_nothing)
{
	simulate_seeds(400, 3);
}

/* The first buffers alone would allow 128 KiB in each round trip, and take 26 seconds. */
UNIT_TEST(buffers_grow_to_fill_a_long_path)
{
	start_from(1);
	weather = (struct weather){ .delay = 50 * MILLISECOND };
	ck_assert_int_lt(simulate(32 * MIB, 0), 3 * SECOND);
	ck_assert_uint_eq(ends[0].connection.totals.retransmissions, 0);
}

UNIT_TEST(light_loss_is_repaired_with_little_waste_and_few_timeouts)
{
	start_from(1);
	weather = (struct weather){ .loss = 3, .delay = 500 * MICROSECOND };
	ck_assert_int_lt(simulate(8 * MIB, 0), 4 * SECOND);
	ck_assert_uint_lt(ends[0].connection.totals.bytes_resent, 8 * MIB / 20);
}
