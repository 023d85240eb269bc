/* A libFuzzer target for the packet path. An input is a series of steps, each a frame from the peer or
 * a call on our sockets. Most frames get sound outer headers, so that the deeper parsers are reached.
 * Beyond the sanitizers, it checks that all that we send is well formed and that memory stays bounded. */
#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "net/inet/icmp.h"
#include "net/inet/neighbour.h"
#include "net/inet/socket.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"
#include "tests/unit/fake_link.h"

#define OUR_PORT 2000
#define PEER_PORT 3000
#define MEMORY_BOUND (32 * MIB)
#define ACCEPTED_MAX 4
#define FIRST_FLIGHT_BYTES 3000

enum action {
	ANY_FRAME,
	ARP,
	ANY_IP,
	FRAGMENT,
	ECHO_MESSAGE,
	ERROR,
	NDP,
	UDP,
	TCP,
	TCP_SYN,
	TCP_ACK,
	CALLS,
	ACTIONS
};

struct step {
	uint8_t action;
	bool v6 : 1, more : 1;
	bool wild : 1; /* less is put right */
	uint8_t id : 2, pause : 3;
	uint8_t number; /* a protocol, an offset or a size */
	uint8_t length;
};

static const struct {
	int family, type, protocol;
} kinds[] = {
	{ AF_INET6, SOCK_STREAM, 0 },	       { AF_INET6, SOCK_DGRAM, 0 },
	{ AF_INET, SOCK_DGRAM, IPPROTO_ICMP }, { AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6 },
	{ AF_INET, SOCK_RAW, IPPROTO_ICMP },   { AF_INET6, SOCK_RAW, IPPROTO_ICMPV6 },
};

static struct socket *sockets[ARRAY_SIZE(kinds) + ACCEPTED_MAX];
static size_t socket_count;
static struct tcphdr last_segment; /* of ours */

static void check_sent(struct cursor frame)
{
	struct ethernet_header header;
	struct packet_in packet = { 0 };
	struct fragment fragment;
	ASSERT(cursor_read(&frame, &header, sizeof(header)));
	if (header.type == htons(ETH_P_ARP))
		return;
	ASSERT(ip_parse(header.type == htons(ETH_P_IP) ? AF_INET : AF_INET6, frame, false, &packet, &fragment));
	ASSERT(interface_find_address(fake_link, packet.source));
	if (is_fragment(&fragment))
		return;
	ASSERT(packet_checksum_ok(&packet));
	if (packet.protocol == IPPROTO_TCP)
		ASSERT(cursor_read(&packet.payload, &last_segment, sizeof(last_segment)));
}

static void switch_on(struct socket *socket, int level, int name)
{
	int32_t on = 1;
	struct socket_option option = { level, name, iter_of_buffer(&on, sizeof(on)), sizeof(on) };
	ASSERT(socket_set_option(socket, &option) == 0);
}

static void open_sockets(void)
{
	for (socket_count = 0; socket_count < ARRAY_SIZE(kinds); socket_count++) {
		int family = kinds[socket_count].family;
		struct socket *socket;
		ASSERT(inet_create(family, kinds[socket_count].type, kinds[socket_count].protocol, &socket) == 0);
		switch_on(socket, SOL_SOCKET, SO_REUSEADDR);
		switch_on(socket, SOL_IP, IP_RECVERR);
		switch_on(socket, SOL_IP, IP_RECVOPTS);
		switch_on(socket, SOL_IP, IP_PKTINFO);
		if (family == AF_INET6)
			switch_on(socket, SOL_IPV6, IPV6_RECVERR);
		struct socket_address address = { sizeof(address.in6),
						  .in6 = { .family = family, .port = htons(OUR_PORT) } };
		ASSERT(socket->ops->bind(socket, &address, NULL) == 0);
		sockets[socket_count] = socket;
	}
	ASSERT(sockets[0]->ops->listen(sockets[0], 1) == 0);
}

/* Lingering for no time resets a connection, so that none outlives its input. */
static void close_sockets(void)
{
	for (size_t i = 0; i < socket_count; i++) {
		sockets[i]->options.linger = true;
		sockets[i]->ops->release(sockets[i]);
	}
}

/* Each socket reads what it has, and sends `size` bytes back. */
static void make_calls(size_t size)
{
	static uint8_t data[IP_PACKET_MAX], control[256];
	struct socket_address peer = { 0 };
	if (socket_count < ARRAY_SIZE(sockets) &&
	    sockets[0]->ops->accept(sockets[0], &sockets[socket_count], &peer) == 0)
		socket_count++;
	for (size_t i = 1; i < socket_count * 2; i++) {
		struct socket *socket = sockets[i / 2];
		struct iter room = iter_of_buffer(data, sizeof(data)), reply = iter_of_buffer(data, size);
		peer = (struct socket_address){ 0 };
		struct message in = { &room, i % 2 ? MSG_ERRQUEUE : 0, .address = &peer,
				      .control_room = iter_of_buffer(control, sizeof(control)) };
		int64_t count = socket->ops->receive(socket, &in);
		if (count >= 0 || (socket->type == SOCK_STREAM && !socket->listening))
			socket->ops->send(socket, &(struct message){ &reply, .address = peer.length ? &peer : NULL });
	}
}

/* A frame's payload while it is made plausible. */
struct draft {
	struct envelope envelope;
	size_t length;
	uint8_t bytes[2 * (UINT8_MAX + 1)]; /* with room to grow */
};

static void put_ports(uint8_t *to, uint16_t source, uint16_t destination)
{
	memcpy(to, (uint16_t[]){ htons(source), htons(destination) }, 2 * sizeof(uint16_t));
}

/* Sequence numbers count from where our last segment left them. */
static void shape_tcp(const struct step *step, struct draft *draft)
{
	struct tcphdr header;
	enum action action = step->action % ACTIONS;
	put_ports(draft->bytes, PEER_PORT, OUR_PORT);
	memcpy(&header, draft->bytes, sizeof(header));
	header.th_seq = htonl(ntohl(last_segment.th_ack) + (action == TCP ? (int8_t)header.th_seq : 0));
	header.th_ack = htonl(ntohl(last_segment.th_seq) + (action == TCP ? (int16_t)header.th_ack : 1));
	if (action != TCP)
		header.th_flags = action == TCP_SYN ? TH_SYN : TH_ACK;
	if (!step->wild) {
		header.th_off = sizeof(header) / sizeof(uint32_t) + step->id * step->id;
		draft->length = max(draft->length, header.th_off * sizeof(uint32_t));
	}
	memcpy(draft->bytes, &header, sizeof(header));
	draft->envelope.protocol = IPPROTO_TCP;
}

static void shape_udp(const struct step *step, struct draft *draft)
{
	put_ports(draft->bytes, PEER_PORT, OUR_PORT + step->more);
	if (!step->wild)
		memcpy(draft->bytes + offsetof(struct udphdr, uh_ulen), &(uint16_t){ htons(draft->length) },
		       sizeof(uint16_t));
	if (!step->id)
		draft->envelope.destination = step->v6 ? ip_all_nodes() : ip_from_v4(INADDR_BROADCAST);
	draft->envelope.protocol = IPPROTO_UDP;
}

static void shape_fragment(const struct step *step, struct draft *draft)
{
	uint32_t unit = step->wild ? step->number * step->number / FRAGMENT_UNIT : step->number % 3;
	draft->envelope.fragment = (struct fragment){ step->id, unit * FRAGMENT_UNIT, step->more };
	draft->envelope.protocol = step->id ? IPPROTO_UDP : IPPROTO_DSTOPTS;
	if (!step->wild)
		draft->length = FRAGMENT_UNIT;
}

static void seal_icmp(struct draft *draft)
{
	draft->length = max(draft->length, sizeof(struct icmp_header));
	draft->envelope.protocol = icmp_protocol(ip_family(draft->envelope.source));
	fix_checksum(&draft->envelope, draft->bytes, draft->length, offsetof(struct icmp_header, checksum));
}

static void shape_echo(const struct step *step, struct draft *draft)
{
	static const uint8_t types[2][2] = { { ICMP_ECHO, ICMP_ECHOREPLY }, { ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY } };
	struct icmp_header header = { types[step->v6][step->more], .id = htons(OUR_PORT) };
	if (!step->wild)
		memcpy(draft->bytes, &header, sizeof(header));
	seal_icmp(draft);
}

/* An error that quotes a packet of ours. */
static void shape_error(const struct step *step, struct draft *draft)
{
	const uint8_t protocols[] = { IPPROTO_TCP, IPPROTO_UDP, step->v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
				      step->number };
	struct envelope ours = { draft->envelope.destination, draft->envelope.source, .protocol = protocols[step->id] };
	uint8_t *quote = draft->bytes + sizeof(struct icmp_header);
	struct frame header = { 0 };
	ip_prepend_header(&header, &ours, draft->length);
	put_ports(quote, OUR_PORT, PEER_PORT);
	if (ours.protocol == IPPROTO_TCP)
		memcpy(quote + offsetof(struct tcphdr, th_seq), &last_segment.th_seq, sizeof(last_segment.th_seq));
	memmove(quote + header.head_bytes, quote, draft->length);
	if (!step->wild)
		frame_flatten(&header, quote);
	draft->length += sizeof(struct icmp_header) + header.head_bytes;
	draft->bytes[0] = step->v6 ? ICMP6_DST_UNREACH + step->more : ICMP_DEST_UNREACH;
	draft->bytes[1] = step->more ? ICMP_FRAG_NEEDED : step->number % (NR_ICMP_UNREACH + 2);
	seal_icmp(draft);
}

static void shape_ndp(const struct step *step, struct draft *draft)
{
	struct envelope *envelope = &draft->envelope;
	envelope->source = host_address(AF_INET6, HOST_PEER);
	envelope->destination = host_address(AF_INET6, HOST_OURS);
	draft->bytes[0] = step->more ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT;
	draft->bytes[1] = 0;
	uint8_t *option = mempcpy(draft->bytes + sizeof(struct icmp_header),
				  step->more ? &envelope->source : &envelope->destination, sizeof(struct ip_address));
	if (!step->wild) {
		option = mempcpy(option, (uint8_t[]){ step->id, 1 }, 2);
		draft->length = option + sizeof(struct mac_address) - draft->bytes;
	}
	seal_icmp(draft);
}

static void feed_arp(const struct step *step, struct draft *draft, nanos now)
{
	const struct ethernet_header header = { mac_broadcast, peer_mac, htons(ETH_P_ARP) };
	const struct arphdr start = { htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN, sizeof(uint32_t),
				      htons(step->id) };
	uint8_t *body = mempcpy(draft->bytes, &header, sizeof(header));
	if (!step->wild)
		memcpy(body, &start, sizeof(start));
	if (step->more)
		memcpy(body + offsetof(struct ether_arp, arp_tpa),
		       &(uint32_t){ ip_to_v4(host_address(AF_INET, HOST_OURS)) }, sizeof(uint32_t));
	feed_frame((struct cursor){ draft->bytes, max(draft->length, sizeof(header)) }, false, now);
}

static void take_step(const struct step *step, struct cursor data, nanos now)
{
	static void (*const shapers[ACTIONS])(const struct step *step, struct draft *draft) = {
		[FRAGMENT] = shape_fragment, [ECHO_MESSAGE] = shape_echo, [ERROR] = shape_error, [NDP] = shape_ndp,
		[UDP] = shape_udp,	     [TCP] = shape_tcp,		  [TCP_SYN] = shape_tcp, [TCP_ACK] = shape_tcp,
	};
	enum action action = step->action % ACTIONS;
	int family = step->v6 ? AF_INET6 : AF_INET;
	struct draft draft = {
		{ host_address(family, HOST_PEER), host_address(family, HOST_OURS), step->number,
		  .marks.hop_limit = UINT8_MAX },
		.length = data.left,
	};
	uint8_t frame[sizeof(draft.bytes) + FRAME_HEAD_MAX];
	memcpy(draft.bytes, data.pos, data.left);
	if (shapers[action])
		shapers[action](step, &draft);
	if (action == ANY_FRAME)
		feed_frame(data, step->more, now);
	else if (action == ARP)
		feed_arp(step, &draft, now);
	else if (action == CALLS)
		make_calls((size_t)step->number * step->number);
	else
		feed_frame(build_frame(&draft.envelope, (struct cursor){ draft.bytes, draft.length }, frame), true,
			   now);
}

/* Chance would seldom get as far as a connection with data in flight. */
static void open_connection(bool v6, nanos now)
{
	const struct {
		struct tcphdr header;
		uint8_t options[4];
	} segment = { { .th_win = UINT16_MAX }, { TCPOPT_SACK_PERMITTED, TCPOLEN_SACK_PERMITTED } };
	struct cursor bytes = { (const uint8_t *)&segment, sizeof(segment) };
	take_step(&(struct step){ TCP_SYN, v6, .id = 1 }, bytes, now);
	take_step(&(struct step){ TCP_ACK, v6, .id = 1 }, bytes, now);
	make_calls(FIRST_FLIGHT_BYTES);
	ASSERT(socket_count > ARRAY_SIZE(kinds));
}

static void start_kernel(void)
{
	static struct caller root;
	kernel_lock();
	charge_set_limit(GIB);
	root.cred = cred_new(NULL, NULL, 0);
	ASSERT(root.cred);
	root.cred->effective = CAPS_ALL;
	current = &root;
	fake_link_init(check_sent);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	if (!fake_link)
		start_kernel();
	last_segment = (struct tcphdr){ 0 };
	open_sockets();
	ASSERT(neighbour_set(fake_link, host_address(AF_INET, HOST_PEER), peer_mac, false) == 0);
	ASSERT(neighbour_set(fake_link, host_address(AF_INET6, HOST_PEER), peer_mac, false) == 0);
	struct cursor input = { bytes, length }, data;
	nanos now = clock_monotonic();
	open_connection(length % 2, now);
	for (struct step step;
	     cursor_read(&input, &step, sizeof(step)) &&
	     cursor_take(&input, min((size_t)step.length / (step.wild ? 1 : 4), input.left), &data);) {
		now += step.pause * MICROSECOND;
		take_step(&step, data, now);
	}
	close_sockets();
	neighbours_forget(fake_link);
	ASSERT(charge_used() < MEMORY_BOUND);
	return 0;
}
