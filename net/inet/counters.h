/* What /proc/net/snmp and its kin show. Every packet that is dropped is counted here or on its interface. */
#pragma once

#include "platform/base/base.h"

struct ip_counters {
	uint64_t received, header_errors, address_errors, unknown_protocols, in_discards, delivered;
	uint64_t sent, out_discards, no_routes;
	uint64_t reassembly_timeouts, fragments_received, reassembled, reassembly_failures;
	uint64_t fragmented, fragmentation_failures, fragments_sent;
};

struct icmp_counters {
	uint64_t messages, errors, unreachables, times_exceeded, echoes, echo_replies;
};

struct udp_counters {
	uint64_t received, no_ports, errors, sent, buffer_errors, checksum_errors;
};

struct tcp_counters {
	uint64_t active_opens, passive_opens, attempt_failures, established_resets, established;
	uint64_t received, sent, retransmitted, errors, resets_sent, checksum_errors;
	uint64_t unacceptable, listen_overflows, cookies_sent;
	/* Sockets, for /proc/net/sockstat. */
	uint64_t orphans, time_waits;
};

struct version_counters {
	struct ip_counters ip;
	struct icmp_counters icmp_in, icmp_out;
	uint64_t icmp_checksum_errors, icmp_rate_limited;
	struct udp_counters udp;
};

struct net_counters {
	struct version_counters v4, v6;
	struct tcp_counters tcp;
};

extern struct net_counters net_counters;
