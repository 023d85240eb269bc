/* A libFuzzer target for the packet path. An input is a series of steps, each a frame from the peer or
 * a call on our sockets. Most frames get sound outer headers, so that the deeper parsers are reached.
 * Beyond the sanitizers, it checks that all that we send is well formed and that memory stays bounded. */
#include <netinet/tcp.h>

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

enum action {
	ANY_FRAME,
	ARP,
	ANY_IP,
	FRAGMENT,
	ICMP,
	ICMP_QUOTE,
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
	uint8_t id : 2, pause : 4;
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

/* Sequence numbers count from where our last segment left them. */
static void aim_segment(uint8_t *bytes, enum action action)
{
	struct tcphdr header;
	memcpy(&header, bytes, sizeof(header));
	header.th_sport = htons(PEER_PORT);
	header.th_dport = htons(OUR_PORT);
	header.th_seq = htonl(ntohl(last_segment.th_ack) + (action == TCP ? (int16_t)header.th_seq : 0));
	header.th_ack = htonl(ntohl(last_segment.th_seq) + (action == TCP ? (int16_t)header.th_ack : 1));
	if (action != TCP) {
		header.th_flags = action == TCP_SYN ? TH_SYN : TH_ACK;
		header.th_off = max((int)header.th_off, (int)sizeof(header) / 4);
	}
	memcpy(bytes, &header, sizeof(header));
}

/* Puts the header of a packet of ours after that of an ICMP message. */
static size_t add_quote(const struct envelope *outer, uint8_t protocol, uint8_t *bytes, size_t length)
{
	uint8_t *body = bytes + sizeof(struct icmp_header);
	length -= sizeof(struct icmp_header);
	struct envelope ours = { outer->destination, outer->source, .protocol = protocol };
	struct frame header = { 0 };
	ip_prepend_header(&header, &ours, length);
	memcpy(body, (uint16_t[]){ htons(OUR_PORT), htons(PEER_PORT) }, 2 * sizeof(uint16_t));
	memmove(body + header.head_bytes, body, length);
	frame_flatten(&header, body);
	return header.head_bytes;
}

/* Makes `bytes`, which has room to grow, the payload that the action calls for. Returns its length. */
static size_t shape(const struct step *step, struct envelope *envelope, uint8_t *bytes, size_t length)
{
	enum action action = step->action % ACTIONS;
	if (action == FRAGMENT)
		envelope->fragment = (struct fragment){ step->id, step->number / 16 * FRAGMENT_UNIT, step->more };
	if (action == FRAGMENT || action == UDP)
		envelope->protocol = IPPROTO_UDP;
	if (action == UDP)
		memcpy(bytes + offsetof(struct tcphdr, th_dport), &(uint16_t){ htons(OUR_PORT + step->more) },
		       sizeof(uint16_t));
	if (action >= TCP) {
		envelope->protocol = IPPROTO_TCP;
		aim_segment(bytes, action);
		return action == TCP ? length : max(length, sizeof(struct tcphdr));
	}
	if (action < ICMP || action > NDP)
		return length;
	length = max(length, sizeof(struct icmp_header));
	if (action == ICMP_QUOTE)
		length += add_quote(envelope, step->number, bytes, length);
	if (action == NDP)
		memcpy(bytes + sizeof(struct icmp_header), step->more ? &envelope->source : &envelope->destination,
		       sizeof(struct ip_address));
	envelope->protocol = icmp_protocol(ip_family(envelope->source));
	fix_checksum(envelope, bytes, length, offsetof(struct icmp_header, checksum));
	return length;
}

static void take_step(const struct step *step, struct cursor data, nanos now)
{
	uint8_t payload[2 * (UINT8_MAX + 1)] = { 0 }, frame[sizeof(payload) + FRAME_HEAD_MAX];
	int family = step->v6 ? AF_INET6 : AF_INET;
	struct envelope envelope = { host_address(family, HOST_PEER), host_address(family, HOST_OURS), step->number,
				     .marks.hop_limit = UINT8_MAX };
	struct ethernet_header header = { mac_broadcast, peer_mac, htons(ETH_P_ARP) };
	memcpy(payload, data.pos, data.left);
	switch (step->action % ACTIONS) {
	case ANY_FRAME:
		feed_frame(data, step->more, now);
		break;
	case ARP:
		memcpy(mempcpy(frame, &header, sizeof(header)), payload, data.left);
		feed_frame((struct cursor){ frame, sizeof(header) + data.left }, false, now);
		break;
	case CALLS:
		make_calls((size_t)step->number * step->number);
		break;
	default:
		data = (struct cursor){ payload, shape(step, &envelope, payload, data.left) };
		feed_frame(build_frame(&envelope, data, frame), true, now);
	}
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
	open_sockets();
	ASSERT(neighbour_set(fake_link, host_address(AF_INET, HOST_PEER), peer_mac, false) == 0);
	ASSERT(neighbour_set(fake_link, host_address(AF_INET6, HOST_PEER), peer_mac, false) == 0);
	struct cursor input = { bytes, length }, data;
	nanos now = clock_monotonic();
	for (struct step step; cursor_read(&input, &step, sizeof(step)) &&
			       cursor_take(&input, min((size_t)step.length, input.left), &data);) {
		now += step.pause * MICROSECOND;
		take_step(&step, data, now);
	}
	close_sockets();
	neighbours_forget(fake_link);
	ASSERT(charge_used() < MEMORY_BOUND);
	return 0;
}
