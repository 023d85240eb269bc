/* TCP, as the rest of the network sees it. */
#pragma once

#include "fs/pseudo.h"
#include "net/inet/socket.h"

socket_creator tcp_create;
extern const struct ip_transport tcp_transport;
extern const struct pseudo_entry tcp_sysctls[];
/* The connections that no file leads to. There is one, known by its own address. */
extern const struct saved_type saved_tcp_table;
/* Woken with POLLIN when a socket starts or stops listening. */
extern struct waitq tcp_listener_changes;

/* For the sandbox's end, once. Runs `done` at once, or within seconds if data is on its way to remote peers. */
void tcp_say_farewell(void (*done)(void));

/* The warden's answers to the guest's socket that has this flow. `socket` is new, and becomes the other end. */
MUST_USE int tcp_stand_in(struct socket *socket, const struct ip_flow *flow);
void tcp_fail_dial(const struct ip_flow *flow, int error);

/* The answer to TCP_INFO. Times are in microseconds, but for those since an event, which are in milliseconds. */
struct abi_tcp_info {
	uint8_t state, ca_state, retransmits, probes, backoff, options;
	uint8_t scales; /* the sender's in the low half */
	uint8_t rate_flags;
	uint32_t rto, ato, snd_mss, rcv_mss;
	uint32_t unacked, sacked, lost, retrans, fackets;
	uint32_t last_data_sent, last_ack_sent, last_data_recv, last_ack_recv;
	uint32_t pmtu, rcv_ssthresh, rtt, rttvar, snd_ssthresh, snd_cwnd, advmss, reordering;
	uint32_t rcv_rtt, rcv_space, total_retrans;
	uint64_t pacing_rate, max_pacing_rate, bytes_acked, bytes_received;
	uint32_t segs_out, segs_in, notsent_bytes, min_rtt, data_segs_in, data_segs_out;
	uint64_t delivery_rate, busy_time, rwnd_limited, sndbuf_limited;
	uint32_t delivered, delivered_ce;
	uint64_t bytes_sent, bytes_retrans;
	uint32_t dsack_dups, reord_seen, rcv_ooopack, snd_wnd, rcv_wnd, rehash;
};
_Static_assert(sizeof(struct abi_tcp_info) == 240, "tcp_info");

#define TCP_CONGESTION_NAME "cubic"

/* A listener or a connection, as /proc/net/tcp and sock_diag show it. */
struct tcp_report {
	struct ip_socket *ip;
	uint8_t state; /* TCP_ESTABLISHED and so on */
	uint32_t unread, unacknowledged; /* for a listener: the connections that wait, and the backlog */
	uint8_t timer; /* 0 none, 1 retransmission, 2 keepalive, 3 TIME-WAIT, 4 window probe */
	nanos timer_left;
	struct abi_tcp_info info;
};

/* Listeners first. `visit` must change nothing. */
void tcp_for_each(void (*visit)(const struct tcp_report *report, void *data), void *data);

/* /proc/net/tcp or tcp6. */
void tcp_show_table(struct text *out, int family);
