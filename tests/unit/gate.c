/* What a taken-over sentry may send on a container's veth. */
#include <linux/virtio_net.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "cli/warden/gate_filter.h"
#include "net/link/ethernet.h"
#include "tests/unit/unit.h"

#define OURS 0xc0000202
#define PEER 0xc0000201
#define OUR_PORT 80
#define PEER_PORT 40000

struct __attribute__((packed, aligned(4))) test_frame {
	struct virtio_net_hdr offloads;
	struct ethernet_header ethernet;
	struct ip ip;
	struct tcphdr tcp;
};

static struct gate_filter filter;

static struct test_frame frame_of(bool is_inward, uint8_t protocol, uint8_t flags)
{
	return (struct test_frame){
		.ethernet.type = htons(ETH_P_IP),
		.ip = { .ip_v = IPVERSION,
			.ip_hl = sizeof(struct ip) / sizeof(uint32_t),
			.ip_len = htons(sizeof(struct ip) + sizeof(struct tcphdr)),
			.ip_p = protocol,
			.ip_src = { htonl(is_inward ? PEER : OURS) },
			.ip_dst = { htonl(is_inward ? OURS : PEER) } },
		.tcp = { .th_sport = htons(is_inward ? PEER_PORT : OUR_PORT),
			 .th_dport = htons(is_inward ? OUR_PORT : PEER_PORT),
			 .th_flags = flags },
	};
}

static struct cursor sealed(struct test_frame *frame)
{
	uint16_t words[sizeof(frame->ip) / sizeof(uint16_t)];
	uint32_t sum = 0;
	memcpy(words, &frame->ip, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	frame->ip.ip_sum = (uint16_t) ~(sum % UINT16_MAX);
	return (struct cursor){ (const uint8_t *)frame, sizeof(*frame) };
}

static void hear(uint8_t protocol)
{
	struct test_frame frame = frame_of(true, protocol, TH_SYN);
	gate_filter_note(&filter, sealed(&frame));
}

static bool passes(struct test_frame frame)
{
	return gate_filter_passes(&filter, sealed(&frame));
}

UNIT_TEST(only_a_peer_that_has_spoken_is_answered)
{
	struct test_frame answer = frame_of(false, IPPROTO_TCP, TH_ACK), other_port = answer, other_host = answer;
	other_port.tcp.th_dport++;
	other_host.ip.ip_dst.s_addr++;
	ck_assert(!passes(answer));
	hear(IPPROTO_TCP);
	ck_assert(passes(answer));
	ck_assert(!passes(other_port) && !passes(other_host) && !passes(frame_of(false, IPPROTO_TCP, TH_SYN)));
	ck_assert(!passes(frame_of(false, IPPROTO_UDP, 0)) && !passes(frame_of(false, IPPROTO_ICMP, 0)));
	hear(IPPROTO_UDP);
	ck_assert(passes(frame_of(false, IPPROTO_UDP, 0)));
}

UNIT_TEST(the_host_is_not_made_to_change_a_frame_that_was_checked)
{
	hear(IPPROTO_TCP);
	struct test_frame answer = frame_of(false, IPPROTO_TCP, TH_ACK), piece = answer, tagged = answer;
	answer.offloads =
		(struct virtio_net_hdr){ VIRTIO_NET_HDR_F_NEEDS_CSUM, .csum_start = ETH_HLEN + sizeof(struct ip),
					 .csum_offset = offsetof(struct tcphdr, th_sum) };
	ck_assert(passes(answer));
	answer.offloads.csum_start = ETH_HLEN;
	ck_assert(!passes(answer));
	piece.ip.ip_off = htons(3);
	tagged.ethernet.type = htons(ETH_P_8021Q);
	ck_assert(!passes(piece) && !passes(tagged));
}
