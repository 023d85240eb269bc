/* Scripted exchanges with one TCP connection. The test plays the peer and the clock. */
#include "net/tcp/secrets.h"
#include "platform/base/alloc.h"
#include "tests/unit/unit.h"

/* Both sides' numbers wrap soon after the handshake. The scripts count from the first byte of data. */
#define OURS (UINT32_MAX - 1500)
#define THEIRS (UINT32_MAX - 700)
#define MSS 1000
#define RTT (10 * MILLISECOND)

static struct tcp_connection c;
static struct socket_options options;
static nanos now = 1000 * SECOND;
static struct tcp_segment sent[256];
static int sent_count, seen_count;
static struct tcp_path path = { 1460, MSS, OURS - 1, 0 };
static uint8_t bytes[1 << 17];
static uint16_t peer_window = 60000;

static bool record(UNUSED struct tcp_connection *from, struct tcp_segment *segment, UNUSED const struct iovec data[2],
		   UNUSED uint32_t mss)
{
	ck_assert_int_lt(sent_count, ARRAY_SIZE(sent));
	sent[sent_count++] = *segment;
	return true;
}

static const struct tcp_segment *next_sent(void)
{
	ck_assert_int_lt(seen_count, sent_count);
	return &sent[seen_count++];
}

#define EXPECT_SILENCE() ck_assert_int_eq(sent_count, seen_count)
#define EXPECT_ACK(offset) ck_assert_uint_eq(next_sent()->ack - THEIRS, offset)

static void expect_data(uint32_t offset, uint32_t length)
{
	const struct tcp_segment *segment = next_sent();
	ck_assert_uint_eq(segment->seq - OURS, offset);
	ck_assert_uint_eq(segment->length, length);
}

static void pass_time(nanos duration)
{
	nanos end = now + duration;
	while (tcp_deadline(&c) <= end) {
		now = max(now, tcp_deadline(&c));
		tcp_expire(&c, now);
	}
	now = end;
}

static struct tcp_segment from_peer(uint32_t offset, uint32_t acked, uint32_t length, uint8_t flags)
{
	return (struct tcp_segment){ .seq = THEIRS + offset,
				     .ack = OURS + acked,
				     .flags = TH_ACK | flags,
				     .window = peer_window,
				     .has_timestamp = true,
				     .timestamp = (uint32_t)(now / MILLISECOND),
				     .echo = (uint32_t)(now / MILLISECOND),
				     .length = length,
				     .data = bytes + offset % 1024 };
}

static void feed(struct tcp_segment segment)
{
	tcp_input(&c, &segment, now);
}

static void acknowledge(uint32_t acked)
{
	feed(from_peer(0, acked, 0, 0));
}

static void sack(uint32_t acked, uint32_t start, uint32_t end)
{
	struct tcp_segment segment = from_peer(0, acked, 0, 0);
	segment.sacks[segment.sack_count++] = (struct seq_range){ OURS + start, OURS + end };
	feed(segment);
}

static void write_bytes(uint32_t length)
{
	struct iter data = iter_of_buffer(bytes, length);
	ck_assert_int_eq(byte_ring_append(&c.send.queue, &data, length), length);
	tcp_output(&c, now);
}

static void begin(void)
{
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)i;
	options.receive_buffer = TCP_RECEIVE_BUFFER_DEFAULT;
	tcp_init(&c, record, &options);
	tcp_open(&c, &path, now);
	ck_assert_int_eq(next_sent()->flags, TH_SYN);
}

static void establish_with(bool selective)
{
	begin();
	pass_time(RTT);
	struct tcp_segment answer = from_peer(-1, 0, 0, TH_SYN);
	answer.mss = MSS + TCP_TIMESTAMP_ROOM;
	answer.has_scale = true;
	answer.sack_permitted = selective;
	feed(answer);
	EXPECT_ACK(0);
	ck_assert_int_eq(c.state, TCP_ESTABLISHED);
}

static void establish(void)
{
	establish_with(true);
}

/* Leaves this many bytes sent a round trip ago. */
static void launch(uint32_t length)
{
	write_bytes(length);
	seen_count = sent_count;
	pass_time(RTT);
}

UNIT_TEST(syn_is_repeated_with_backoff_and_then_given_up)
{
	begin();
	for (int wait = 1; wait <= 32; wait *= 2) {
		pass_time(wait * SECOND - 1);
		EXPECT_SILENCE();
		pass_time(1);
		ck_assert_int_eq(next_sent()->flags, TH_SYN);
	}
	pass_time(64 * SECOND);
	ck_assert_int_eq(c.error, -ETIMEDOUT);
}

UNIT_TEST(only_a_reset_that_acknowledges_the_syn_refuses)
{
	begin();
	feed(from_peer(0, 5, 0, TH_RST));
	ck_assert_int_eq(c.state, TCP_SYN_SENT);
	feed(from_peer(0, 0, 0, TH_RST));
	ck_assert_int_eq(c.error, -ECONNREFUSED);
}

UNIT_TEST(an_idle_connection_has_no_timer_and_no_memory)
{
	uint64_t before = charge_used();
	establish();
	launch(3 * MSS);
	feed(from_peer(0, 3 * MSS, 100, TH_PUSH));
	tcp_consume(&c, 100);
	pass_time(TCP_DELAYED_ACK);
	ck_assert_int_eq(tcp_deadline(&c), FOREVER);
	reclaim();
	ck_assert_uint_eq(charge_used(), before);
}

UNIT_TEST(every_second_segment_is_acknowledged_and_a_lone_one_later)
{
	establish();
	feed(from_peer(0, 0, MSS, 0));
	EXPECT_SILENCE();
	feed(from_peer(MSS, 0, MSS, 0));
	EXPECT_ACK(2 * MSS);
	feed(from_peer(2 * MSS, 0, MSS, 0));
	EXPECT_SILENCE();
	pass_time(TCP_DELAYED_ACK);
	EXPECT_ACK(3 * MSS);
}

UNIT_TEST(gaps_and_duplicates_are_reported_and_data_is_put_in_order)
{
	establish();
	feed(from_peer(100, 0, 100, 0));
	next_sent();
	feed(from_peer(300, 0, 100, TH_FIN));
	const struct tcp_segment *report = next_sent();
	ck_assert_int_eq(report->sack_count, 2);
	ck_assert_uint_eq(report->sacks[0].start - THEIRS, 300);
	ck_assert_uint_eq(report->sacks[1].end - THEIRS, 200);
	feed(from_peer(0, 0, 150, 0));
	EXPECT_ACK(200);
	feed(from_peer(180, 0, 120, 0));
	report = next_sent();
	ck_assert_uint_eq(report->ack - THEIRS, 401);
	ck_assert_uint_eq(report->sacks[0].start - THEIRS, 180);
	ck_assert_int_eq(c.state, TCP_CLOSE_WAIT);
	ck_assert_uint_eq(c.receive.queue.length, 400);
	struct iovec pieces[2];
	byte_ring_view(&c.receive.queue, 0, 400, pieces);
	ck_assert_mem_eq(pieces[0].iov_base, bytes, 400);
}

UNIT_TEST(a_peer_cannot_overfill_the_buffer)
{
	establish();
	for (uint32_t offset = 0; offset < 2 * TCP_RECEIVE_BUFFER_DEFAULT; offset += 4001)
		feed(from_peer(offset, 0, 4001, 0));
	ck_assert_uint_le(c.receive.queue.extent, TCP_RECEIVE_BUFFER_DEFAULT);
	ck_assert_int_eq(sent[sent_count - 1].window, 0);
	seen_count = sent_count;
	tcp_consume(&c, 10);
	tcp_reopen_window(&c, now);
	EXPECT_SILENCE();
	tcp_consume(&c, c.receive.queue.length);
	tcp_reopen_window(&c, now);
	ck_assert_uint_eq(next_sent()->window << c.receive.scale, TCP_RECEIVE_BUFFER_DEFAULT);
}

UNIT_TEST(blind_resets_syns_and_data_draw_only_a_challenge)
{
	const struct tcp_segment guesses[] = { from_peer(1, 0, 0, TH_RST), from_peer(0, 0, 0, TH_SYN),
					       from_peer(0, 1, 10, 0), from_peer(0, -100000, 10, 0) };
	establish();
	for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
		feed(guesses[i]);
		feed(guesses[i]);
		EXPECT_ACK(0);
		pass_time(SECOND);
	}
	feed(from_peer(1 << 30, 0, 0, TH_RST));
	ck_assert_int_eq(c.state, TCP_ESTABLISHED);
	ck_assert_uint_eq(c.receive.queue.length, 0);
	feed(from_peer(0, 0, 0, TH_RST));
	ck_assert_int_eq(c.error, -ECONNRESET);
}

UNIT_TEST(data_with_an_old_timestamp_is_turned_away)
{
	establish();
	struct tcp_segment old = from_peer(0, 0, 10, 0);
	old.timestamp -= 1000;
	feed(old);
	EXPECT_ACK(0);
	ck_assert_uint_eq(c.receive.queue.length, 0);
}

UNIT_TEST(nagle_holds_a_second_short_segment)
{
	establish();
	write_bytes(10);
	expect_data(0, 10);
	write_bytes(10);
	write_bytes(10);
	EXPECT_SILENCE();
	acknowledge(10);
	expect_data(10, 20);
	c.settings.no_delay = true;
	write_bytes(5);
	expect_data(30, 5);
}

UNIT_TEST(slow_start_begins_with_ten_segments_in_one_burst_and_doubles)
{
	path.burst = 64 * MSS;
	establish();
	write_bytes(100 * MSS);
	expect_data(0, 10 * MSS);
	EXPECT_SILENCE();
	acknowledge(10 * MSS);
	expect_data(10 * MSS, 20 * MSS);
}

UNIT_TEST(only_the_hole_is_sent_again)
{
	establish();
	launch(10 * MSS);
	sack(0, MSS, 10 * MSS);
	expect_data(0, MSS);
	EXPECT_SILENCE();
	ck_assert_uint_eq(c.recovery.cubic.window, 7 * MSS);
	pass_time(RTT);
	acknowledge(10 * MSS);
	ck_assert_int_eq(c.recovery.phase, TCP_CA_Open);
}

UNIT_TEST(slight_reordering_is_waited_out)
{
	establish();
	launch(2 * MSS);
	sack(0, MSS, 2 * MSS);
	pass_time(RTT / 4 - 1);
	EXPECT_SILENCE();
	pass_time(1);
	expect_data(0, MSS);
}

UNIT_TEST(a_needless_retransmission_gives_the_window_back)
{
	establish();
	struct tcp_segment late = from_peer(0, 10 * MSS, 0, 0);
	launch(10 * MSS);
	sack(0, MSS, 10 * MSS);
	late.timestamp = c.recent_stamp;
	feed(late);
	ck_assert_uint_eq(c.recovery.cubic.window, 10 * MSS);
}

UNIT_TEST(three_duplicates_stand_in_for_sack)
{
	establish_with(false);
	launch(6 * MSS);
	acknowledge(0);
	acknowledge(0);
	EXPECT_SILENCE();
	acknowledge(0);
	expect_data(0, MSS);
	acknowledge(2 * MSS);
	expect_data(2 * MSS, MSS);
}

UNIT_TEST(a_lost_tail_is_probed_before_the_timeout)
{
	establish();
	launch(3 * MSS);
	pass_time(2 * RTT);
	expect_data(2 * MSS, MSS);
	EXPECT_SILENCE();
	pass_time(250 * MILLISECOND);
	expect_data(0, MSS);
	ck_assert_uint_eq(c.recovery.cubic.window, MSS);
	pass_time(1200 * SECOND);
	ck_assert_int_eq(c.error, -ETIMEDOUT);
}

UNIT_TEST(a_closed_window_is_probed_for_as_long_as_the_peer_answers)
{
	peer_window = 0;
	establish();
	write_bytes(MSS);
	for (int i = 0; i < 40; i++) {
		pass_time(tcp_deadline(&c) - now);
		expect_data(-1, 0);
		acknowledge(0);
	}
	peer_window = MSS;
	acknowledge(0);
	expect_data(0, MSS);
}

UNIT_TEST(a_smaller_path_gets_smaller_segments_at_once)
{
	establish();
	launch(MSS);
	ck_assert(tcp_is_outstanding(&c, OURS) && !tcp_is_outstanding(&c, OURS - 1));
	tcp_lower_path_mss(&c, 600 + TCP_TIMESTAMP_ROOM, now);
	expect_data(0, 600);
	expect_data(600, 400);
}

UNIT_TEST(keepalives_end_a_connection_whose_peer_is_gone)
{
	options.keep_alive = true;
	establish();
	pass_time(7200 * SECOND);
	expect_data(-1, 0);
	acknowledge(0);
	pass_time(7199 * SECOND);
	EXPECT_SILENCE();
	pass_time(SECOND * 75 * 10);
	ck_assert_int_eq(sent_count - seen_count, 9 + 1);
	ck_assert(sent[sent_count - 1].flags & TH_RST);
	ck_assert_int_eq(c.error, -ETIMEDOUT);
}

UNIT_TEST(time_wait_answers_a_repeated_fin_and_then_ends)
{
	establish();
	tcp_abandon(&c, now);
	ck_assert(next_sent()->flags & TH_FIN);
	for (int i = 0; i < 2; i++) {
		feed(from_peer(0, 1, 0, TH_FIN));
		EXPECT_ACK(1);
		ck_assert_int_eq(c.state, TCP_TIME_WAIT);
	}
	ck_assert(tcp_supersedes(&c, &(struct tcp_segment){ .seq = THEIRS + 5000, .flags = TH_SYN }));
	ck_assert(!tcp_supersedes(&c, &(struct tcp_segment){ .seq = THEIRS - 5000, .flags = TH_SYN }));
	pass_time(60 * SECOND);
	ck_assert_int_eq(c.state, TCP_CLOSE);
	ck_assert_int_eq(c.error, 0);
}

/* From 1000 segments, K is the cube root of 300 / 0.4: just over nine seconds. */
UNIT_TEST(cubic_levels_off_at_the_window_of_the_last_loss)
{
	struct cubic cubic = { .window = 1000 * MSS };
	const nanos round = 100 * MILLISECOND;
	uint32_t windows[150];
	cubic_shrink(&cubic, MSS);
	for (size_t i = 0; i < ARRAY_SIZE(windows); i++, now += round) {
		cubic_grow(&cubic, cubic.window, MSS, round, now);
		windows[i] = (cubic.window + MSS / 2) / MSS;
	}
	ck_assert(windows[0] < 720 && windows[45] > 950);
	ck_assert(windows[85] == 1000 && windows[95] == 1000 && windows[149] > 1070);
}

UNIT_TEST(siphash_matches_its_reference)
{
	static const uint64_t key[] = { 0x0706050403020100, 0x0f0e0d0c0b0a0908 };
	ck_assert_uint_eq(siphash(key, NULL, 0), 0x726fdb47dd0e0e31);
	ck_assert_uint_eq(siphash(key, key, 1), 0x93f5f5799a932462);
}

UNIT_TEST(a_cookie_keeps_the_options_and_fits_one_flow_for_a_while)
{
	struct ip_flow flow = { .local_port = 80, .remote_port = 4000 }, other = { .local_port = 80 };
	struct tcp_segment syn = { .seq = 5, .mss = 1450, .has_scale = true, .scale = 9, .sack_permitted = true };
	struct tcp_segment answer = { .has_timestamp = true, .timestamp = 1000 }, found;
	tcp_cookie_bake(&flow, &syn, &answer, now);
	struct tcp_segment ack = { .seq = 6, .ack = answer.seq + 1, .has_timestamp = true, .echo = answer.timestamp };
	ck_assert(tcp_cookie_open(&flow, &ack, &found, now + 60 * SECOND));
	ck_assert(found.mss == 1440 && found.has_scale && found.scale == 9 && found.sack_permitted);
	ck_assert(!tcp_cookie_open(&flow, &ack, &found, now + TCP_COOKIE_LIFETIME));
	ck_assert(!tcp_cookie_open(&other, &ack, &found, now));
	ack.ack ^= 1;
	ck_assert(!tcp_cookie_open(&flow, &ack, &found, now));
}

UNIT_TEST(a_header_that_is_cut_short_is_malformed)
{
	struct tcp_segment segment = { .has_timestamp = true, .sack_count = 3, .sacks[2] = { 7, 9 } }, parsed;
	uint8_t header[TCP_HEADER_MAX];
	ck_assert_uint_eq(tcp_segment_format(&segment, header), sizeof(header));
	for (size_t length = 0; length <= sizeof(header); length++)
		ck_assert_int_eq(tcp_segment_parse((struct cursor){ header, length }, &parsed),
				 length == sizeof(header));
	ck_assert_uint_eq(parsed.sacks[2].end, 9);
}
