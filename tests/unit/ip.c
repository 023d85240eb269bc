/* Scripted packets for the IP layer. The test plays the peer and the clock. */
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "net/inet/checksum.h"
#include "net/inet/icmp.h"
#include "net/inet/neighbour.h"
#include "net/inet/socket.h"
#include "platform/base/alloc.h"
#include "platform/base/lock.h"
#include "platform/base/worker.h"
#include "tests/unit/fake_link.h"
#include "tests/unit/unit.h"

#define SENT_MAX 128
#define for_each_family(family) for (int family = AF_INET; family; (family) = (family) == AF_INET ? AF_INET6 : 0)

static struct {
	size_t length;
	uint8_t bytes[ETH_HLEN + FAKE_MTU];
} sent[SENT_MAX];
static int sent_count;
static nanos now = SECOND;
static uint8_t scratch[2 * IP_PACKET_MAX];

static void record(struct cursor frame)
{
	sent[sent_count % SENT_MAX].length = frame.left;
	memcpy(sent[sent_count++ % SENT_MAX].bytes, frame.pos, frame.left);
}

static void start_with_known_peer(void)
{
	fake_link_init(record);
	for_each_family(family)
		ck_assert_int_eq(neighbour_set(fake_link, host_address(family, HOST_PEER), peer_mac, true), 0);
}

static struct packet_in sent_packet(int index, int family, struct fragment *fragment)
{
	struct packet_in packet = { 0 };
	struct cursor bytes = { sent[index].bytes + ETH_HLEN, sent[index].length - ETH_HLEN };
	ck_assert(ip_parse(family, bytes, false, &packet, fragment ?: &(struct fragment){ 0 }));
	return packet;
}

static struct envelope from_peer(int family, uint8_t protocol)
{
	return (struct envelope){ host_address(family, HOST_PEER), host_address(family, HOST_OURS),
				  .protocol = protocol };
}

static void feed(const struct envelope *envelope, const void *payload, size_t length)
{
	feed_frame(build_frame(envelope, (struct cursor){ payload, length }, scratch), false, now);
}

/* It lasts until the next call. */
static uint8_t *make_echo(const struct envelope *envelope, size_t length)
{
	static uint8_t echo[IP_PACKET_MAX];
	for (size_t i = 0; i < length; i++)
		echo[i] = (uint8_t)(i * 7);
	echo[0] = icmp_echo_request_type(ip_family(envelope->source));
	echo[1] = 0;
	fix_checksum(envelope, echo, length, offsetof(struct icmp_header, checksum));
	return echo;
}

static void feed_part(int family, uint32_t id, const uint8_t *whole, uint32_t offset, uint32_t length, bool more)
{
	struct envelope envelope = from_peer(family, icmp_protocol(family));
	envelope.fragment = (struct fragment){ id, offset, more };
	feed(&envelope, whole + offset, length);
}

static struct ip_path path_to(struct ip_address destination)
{
	struct ip_path path;
	ck_assert_int_eq(path_find(ip_any(AF_INET6), destination, 0, &path), 0);
	return path;
}

static void send_echo_to(struct ip_address destination)
{
	struct ip_path path = path_to(destination);
	struct icmp_header header = { .type = icmp_echo_request_type(ip_family(destination)) };
	ck_assert_int_eq(icmp_output(&path, header, NULL, 0, (struct ip_marks){ 0 }, now), 0);
}

static void feed_arp(uint8_t operation, uint8_t sender, uint8_t target)
{
	const uint8_t frame[] = {
		2, 0,	      0, 0, 0, HOST_OURS, 2,   0, 0, 0,	     0, sender, 0x08, 0x06, 0, 1, 0x08, 0, 6, 4,
		0, operation, /* headers */
		2, 0,	      0, 0, 0, sender,	  192, 0, 2, sender, 0, 0,	0,    0,    0, 0, 192,	0, 2, target,
	};
	feed_frame((struct cursor){ frame, sizeof(frame) }, false, now);
}

UNIT_TEST(the_checksum_is_that_of_rfc_1071_however_the_bytes_are_split)
{
	static const uint8_t bytes[] = { 0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7 };
	for (size_t cut = 0; cut <= sizeof(bytes); cut++) {
		struct checksum sum = { 0 };
		checksum_add(&sum, bytes, cut);
		checksum_add(&sum, bytes + cut, sizeof(bytes) - cut);
		ck_assert_uint_eq(ntohs(checksum_finish(sum)), 0x220d);
	}
}

UNIT_TEST(a_packet_that_is_cut_anywhere_is_dropped_and_counted)
{
	start_with_known_peer();
	for_each_family(family) {
		struct envelope envelope = from_peer(family, icmp_protocol(family));
		struct cursor frame = build_frame(&envelope, (struct cursor){ make_echo(&envelope, 20), 20 }, scratch);
		sent_count = 0;
		for (size_t length = 0; length < frame.left; length++)
			feed_frame((struct cursor){ frame.pos, length }, false, now);
		ck_assert_int_eq(sent_count, 0);
		ck_assert_uint_eq(counters_for(envelope.source)->ip.header_errors, frame.left - ETH_HLEN);
		feed_frame(frame, false, now);
		ck_assert_int_eq(sent_count, 1);
	}
	ck_assert_uint_eq(fake_link->received.errors, 2 * (size_t)ETH_HLEN);
}

UNIT_TEST(any_flipped_bit_of_an_ipv4_echo_is_noticed)
{
	start_with_known_peer();
	struct envelope envelope = from_peer(AF_INET, IPPROTO_ICMP);
	struct cursor frame = build_frame(&envelope, (struct cursor){ make_echo(&envelope, 21), 21 }, scratch);
	for (size_t bit = (size_t)ETH_HLEN * 8; bit < frame.left * 8; bit++) {
		scratch[bit / 8] ^= 1 << bit % 8;
		feed_frame(frame, true, now);
		scratch[bit / 8] ^= 1 << bit % 8;
	}
	ck_assert_int_eq(sent_count, 0);
	ck_assert_uint_eq(net_counters.v4.icmp_checksum_errors, (size_t)21 * 8);
}

UNIT_TEST(a_link_can_neither_reach_nor_claim_our_loopback_addresses)
{
	start_with_known_peer();
	for_each_family(family) {
		struct ip_address peer = host_address(family, HOST_PEER), ours = host_address(family, HOST_OURS);
		const struct ip_address ends[][2] = {
			{ peer, ip_loopback(family) }, { ip_loopback(family), ours },	   { ours, ours },
			{ ip_any(family), ours },      { peer, host_address(family, 99) },
		};
		for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
			struct envelope envelope = { ends[i][0], ends[i][1], .protocol = icmp_protocol(family) };
			feed(&envelope, make_echo(&envelope, 8), 8);
		}
		ck_assert_uint_eq(counters_for(peer)->ip.address_errors, ARRAY_SIZE(ends));
		ck_assert_uint_eq(counters_for(peer)->ip.delivered, 0);
	}
}

UNIT_TEST(an_ipv6_packet_cannot_pass_for_ipv4)
{
	start_with_known_peer();
	struct envelope envelope = from_peer(AF_INET6, IPPROTO_ICMPV6);
	envelope.source = ip_loopback(AF_INET);
	feed(&envelope, scratch + IP_PACKET_MAX, 8);
	ck_assert_uint_eq(net_counters.v6.ip.header_errors, 1);
}

UNIT_TEST(extension_headers_are_passed_over_unless_they_route)
{
	start_with_known_peer();
	struct envelope inner = from_peer(AF_INET6, IPPROTO_ICMPV6), options = from_peer(AF_INET6, IPPROTO_DSTOPTS),
			routing = from_peer(AF_INET6, IPPROTO_ROUTING);
	uint8_t payload[16] = { IPPROTO_ICMPV6, 0, 1, 4 };
	memcpy(payload + 8, make_echo(&inner, 8), 8);
	feed(&options, payload, sizeof(payload));
	ck_assert_int_eq(sent_count, 1);
	feed(&routing, payload, sizeof(payload));
	ck_assert_int_eq(sent_count, 1);
	ck_assert_uint_eq(net_counters.v6.ip.header_errors, 1);
}

UNIT_TEST(fragments_in_any_order_and_repeated_are_joined_and_the_answer_is_cut_again)
{
	start_with_known_peer();
	for_each_family(family) {
		struct envelope envelope = from_peer(family, icmp_protocol(family));
		const uint8_t *echo = make_echo(&envelope, 3001);
		sent_count = 0;
		feed_part(family, 5, echo, 2000, 1001, false);
		feed_part(family, 5, echo, 0, 1000, true);
		feed_part(family, 5, echo, 0, 1000, true);
		ck_assert_int_eq(sent_count, 0);
		feed_part(family, 5, echo, 1000, 1000, true);
		ck_assert_int_eq(sent_count, 3);
		size_t length = 0;
		for (int i = 0; i < sent_count; i++) {
			struct fragment fragment;
			struct packet_in packet = sent_packet(i, family, &fragment);
			ck_assert(fragment.offset == length && fragment.more == (i < 2));
			memcpy(scratch + length, packet.payload.pos, packet.payload.left);
			length += packet.payload.left;
		}
		ck_assert_uint_eq(length, 3001);
		ck_assert_mem_eq(scratch + 4, echo + 4, length - 4);
		ck_assert_uint_eq(reassembly_bytes(), 0);
	}
}

UNIT_TEST(fragments_that_overlap_or_overrun_spoil_their_packet)
{
	static const struct {
		uint32_t offset, length;
		bool more;
	} spoilers[] = { { 8, 16, true }, { 24, 16, true },	{ 8, 8, false },
			 { 32, 7, true }, { 65528, 16, false }, { 32, 0, true } };
	static const uint8_t zeroes[2 * IP_PACKET_MAX];
	start_with_known_peer();
	for_each_family(family) {
		for (size_t i = 0; i < ARRAY_SIZE(spoilers); i++) {
			feed_part(family, 1, zeroes, 16, 16, true);
			feed_part(family, 1, zeroes, spoilers[i].offset, spoilers[i].length, spoilers[i].more);
			ck_assert_uint_eq(counters_for(ip_any(family))->ip.reassembly_failures, i + 1);
			ck_assert_uint_eq(reassembly_bytes(), 0);
		}
	}
}

UNIT_TEST(a_flood_of_fragments_is_bounded_and_lets_a_new_packet_through)
{
	start_with_known_peer();
	struct envelope envelope = from_peer(AF_INET, IPPROTO_ICMP);
	const uint8_t *echo = make_echo(&envelope, 1408);
	for (uint32_t id = 1; id <= 10000; id++)
		feed_part(AF_INET, id, echo, 0, 1400, true);
	ck_assert_uint_lt(reassembly_bytes(), REASSEMBLY_BYTES_MAX + IP_PACKET_MAX);
	feed_part(AF_INET, 10000, echo, 1400, 8, false);
	ck_assert_int_eq(sent_count, 1);
}

static void run_events(UNUSED void *argument)
{
	events_run();
}

UNIT_TEST(a_packet_that_stays_incomplete_is_forgotten)
{
	ck_assert_int_eq(events_init(), 0);
	start_with_known_peer();
	now = clock_monotonic() - REASSEMBLY_TIME;
	feed_part(AF_INET, 1, scratch + IP_PACKET_MAX, 0, 8, true);
	ck_assert_int_eq(worker_start(run_events, NULL), 0);
	while (reassembly_count())
		UNLOCKED(usleep(1000));
	ck_assert_uint_eq(net_counters.v4.ip.reassembly_timeouts, 1);
}

UNIT_TEST(packets_wait_for_arp_and_an_old_answer_is_checked_again)
{
	fake_link_init(record);
	struct ip_address peer = host_address(AF_INET, HOST_PEER);
	send_echo_to(peer);
	send_echo_to(peer);
	ck_assert_int_eq(sent_count, 1);
	ck_assert_mem_eq(sent[0].bytes, &mac_broadcast, sizeof(mac_broadcast));
	feed_arp(ARPOP_REPLY, HOST_PEER, HOST_OURS);
	ck_assert_int_eq(sent_count, 3);
	ck_assert_mem_eq(sent[2].bytes, &peer_mac, sizeof(peer_mac));
	ck_assert(!timer_started(&neighbour_find(fake_link, peer)->timer));

	now += 60 * SECOND;
	send_echo_to(peer);
	ck_assert_int_eq(sent_count, 5);
	ck_assert_uint_eq(neighbour_find(fake_link, peer)->state, NUD_PROBE);
}

UNIT_TEST(arp_answers_only_for_our_address_and_learns_only_from_those_who_ask_for_it)
{
	fake_link_init(record);
	feed_arp(ARPOP_REQUEST, 7, 8);
	feed_arp(ARPOP_REPLY, 7, HOST_OURS);
	ck_assert(!sent_count && list_empty(&neighbours));
	feed_arp(ARPOP_REQUEST, 7, HOST_OURS);
	ck_assert_int_eq(sent_count, 1);
	ck_assert_uint_eq(neighbour_find(fake_link, host_address(AF_INET, 7))->mac.bytes[5], 7);
}

UNIT_TEST(a_silent_neighbour_is_asked_three_times_and_then_reported)
{
	fake_link_init(record);
	for_each_family(family) {
		struct ip_address peer = host_address(family, HOST_PEER);
		sent_count = 0;
		send_echo_to(peer);
		for (struct neighbour *neighbour; (neighbour = neighbour_find(fake_link, peer));)
			neighbour->timer.fire(&neighbour->timer);
		ck_assert_int_eq(sent_count, 3);
		ck_assert_uint_eq(counters_for(peer)->icmp_in.unreachables, 1);
		ck_assert_uint_eq(counters_for(peer)->icmp_in.errors, 0);
	}
}

UNIT_TEST(the_neighbour_table_is_bounded_and_keeps_those_who_answer)
{
	fake_link_init(record);
	send_echo_to(host_address(AF_INET, HOST_PEER));
	feed_arp(ARPOP_REPLY, HOST_PEER, HOST_OURS);
	struct ip_address stranger = host_address(AF_INET6, 0);
	for (stranger.words[2] = 1; stranger.words[2] < 2 * NEIGHBOURS_MAX; stranger.words[2]++)
		neighbour_learn(fake_link, stranger, peer_mac, NEIGHBOUR_ASKED, now);
	int count = 0;
	for_each_neighbour(neighbour)
		count++;
	ck_assert_int_eq(count, NEIGHBOURS_MAX);
	ck_assert_ptr_nonnull(neighbour_find(fake_link, host_address(AF_INET, HOST_PEER)));
}

UNIT_TEST(a_solicitation_is_answered_unless_it_has_passed_a_router)
{
	start_with_known_peer();
	struct envelope envelope = from_peer(AF_INET6, IPPROTO_ICMPV6);
	uint8_t message[32] = { ND_NEIGHBOR_SOLICIT, [24] = ND_OPT_SOURCE_LINKADDR, 1, 2, [31] = HOST_PEER };
	memcpy(message + 8, &envelope.destination, sizeof(envelope.destination));
	envelope.destination = ndp_group_of(envelope.destination);
	fix_checksum(&envelope, message, sizeof(message), offsetof(struct icmp_header, checksum));
	for (int hops = 254; hops <= 255; hops++) {
		envelope.marks.hop_limit = hops;
		feed(&envelope, message, sizeof(message));
		ck_assert_int_eq(sent_count, hops == 255);
	}
	ck_assert_uint_eq(sent_packet(0, AF_INET6, NULL).payload.pos[0], ND_NEIGHBOR_ADVERT);
}

UNIT_TEST(errors_are_limited_in_rate_and_never_answer_a_broadcast)
{
	static const uint8_t datagram[] = { 0, 9, 0, 9, 0, 8, 0, 0 };
	start_with_known_peer();
	struct envelope envelope = from_peer(AF_INET, IPPROTO_UDP), to_all = envelope;
	to_all.destination = host_address(AF_INET, 255);
	feed(&to_all, datagram, sizeof(datagram));
	ck_assert_int_eq(sent_count, 0);
	for (int i = 0; i < 100; i++)
		feed(&envelope, datagram, sizeof(datagram));
	ck_assert_int_eq(sent_count, 50);
	now += 2 * MILLISECOND;
	feed(&envelope, datagram, sizeof(datagram));
	ck_assert_int_eq(sent_count, 51);
}

static void feed_too_big(uint16_t port, uint16_t mtu)
{
	struct envelope envelope = from_peer(AF_INET, IPPROTO_ICMP);
	struct envelope ours = { envelope.destination, envelope.source, .protocol = IPPROTO_UDP };
	uint16_t header[4] = { htons(port), htons(9) };
	struct cursor quote = build_frame(&ours, (struct cursor){ (uint8_t *)header, sizeof(header) }, scratch);
	uint8_t message[36] = { ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, [6] = mtu >> 8, (uint8_t)mtu };
	memcpy(message + 8, quote.pos + ETH_HLEN, sizeof(message) - 8);
	fix_checksum(&envelope, message, sizeof(message), offsetof(struct icmp_header, checksum));
	feed(&envelope, message, sizeof(message));
}

UNIT_TEST(the_path_mtu_falls_only_for_a_socket_of_ours_and_only_so_far)
{
	start_with_known_peer();
	struct socket *socket;
	struct socket_address address = { sizeof(address.in), .in = { .family = AF_INET, .port = htons(2000) } };
	ck_assert_int_eq(inet_create(AF_INET, SOCK_DGRAM, 0, &socket), 0);
	ck_assert_int_eq(socket->ops->bind(socket, &address, NULL), 0);
	static const uint16_t steps[][3] = {
		{ 2001, 1000, FAKE_MTU }, { 2000, 1000, 1000 }, { 2000, 1200, 1000 }, { 2000, 0, 552 }
	};
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		feed_too_big(steps[i][0], steps[i][1]);
		ck_assert_uint_eq(path_to(host_address(AF_INET, HOST_PEER)).mtu, steps[i][2]);
	}
	socket->ops->release(socket);
}

UNIT_TEST(a_large_segment_is_cut_for_a_link_without_offloads)
{
	start_with_known_peer();
	struct tcphdr header = { .th_seq = htonl(UINT32_MAX - 10), .th_off = 5, .th_flags = TH_ACK | TH_FIN };
	struct envelope envelope = from_peer(AF_INET6, IPPROTO_TCP);
	uint8_t *data = make_echo(&envelope, 2500);
	struct iovec pieces[] = { { data, 333 }, { data + 333, 0 }, { data + 333, 2167 } };
	struct packet_out packet = {
		IPPROTO_TCP, { 0 }, &header, sizeof(header), offsetof(struct tcphdr, th_sum), pieces, 3, 2500, 1000
	};
	struct ip_path path = path_to(envelope.source);
	ck_assert_int_eq(ip_output(&path, &packet, now), 0);
	ck_assert_int_eq(sent_count, 3);
	for (uint32_t i = 0, offset = 0; i < 3; i++, offset += 1000) {
		struct packet_in segment = sent_packet((int)i, AF_INET6, NULL);
		ck_assert(packet_checksum_ok(&segment) && cursor_read(&segment.payload, &header, sizeof(header)));
		ck_assert_uint_eq(ntohl(header.th_seq), (uint32_t)(UINT32_MAX - 10 + offset));
		ck_assert_uint_eq(header.th_flags, i == 2 ? TH_ACK | TH_FIN : TH_ACK);
		ck_assert_uint_eq(segment.payload.left, i == 2 ? 500 : 1000);
		ck_assert_mem_eq(segment.payload.pos, data + offset, segment.payload.left);
	}
}

UNIT_TEST(the_longest_prefix_wins_and_routes_go_with_their_address)
{
	fake_link_init(record);
	struct ip_address far = ip_from_wire(AF_INET, (uint8_t[]){ 198, 51, 100, 7 });
	struct ip_path path = path_to(far);
	ck_assert(ip_equal(path.next_hop, host_address(AF_INET, HOST_PEER)));
	ck_assert(ip_equal(path.source, host_address(AF_INET, HOST_OURS)));

	struct route route = {
		.destination = ip_mask(far, 25), .prefix_length = 25, .gateway = far, .type = RTN_UNICAST
	};
	ck_assert_int_eq(route_add(&route, ROUTE_EXCLUSIVE), -ENETUNREACH);
	route.gateway = host_address(AF_INET, 9);
	ck_assert_int_eq(route_add(&route, ROUTE_EXCLUSIVE), 0);
	ck_assert_int_eq(route_add(&route, ROUTE_EXCLUSIVE), -EEXIST);
	ck_assert(!path_is_current(&path) && ip_equal(path_to(far).next_hop, route.gateway));
	route.type = RTN_PROHIBIT;
	ck_assert_int_eq(route_add(&route, ROUTE_REPLACE), 0);
	ck_assert_int_eq(path_find(ip_any(AF_INET), far, 0, &path), -EACCES);
	ck_assert_int_eq(route_remove(&route), 0);

	ck_assert_int_eq(interface_remove_address(fake_link, host_address(AF_INET, HOST_OURS)), 0);
	ck_assert_int_eq(path_find(ip_any(AF_INET), far, 0, &path), -ENETUNREACH);
	ck_assert_int_eq(path_to(host_address(AF_INET6, HOST_PEER)).kind, PATH_REMOTE);
}

UNIT_TEST(input_survives_the_memory_limit)
{
	start_with_known_peer();
	struct envelope envelope = from_peer(AF_INET, IPPROTO_ICMP);
	const uint8_t *echo = make_echo(&envelope, 2000);
	for (uint64_t room = 0, before = charge_used(); !sent_count; room += 64) {
		charge_set_limit(before + room);
		feed_part(AF_INET, 1, echo, 0, 1000, true);
		feed_part(AF_INET, 1, echo, 1000, 1000, false);
		ck_assert_uint_lt(room, 64 * KIB);
	}
	ck_assert_uint_gt(net_counters.v4.ip.reassembly_failures, 0);
}
