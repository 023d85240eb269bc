/* Saves the counts of /proc/net/snmp, so that none runs backwards. Those of sockets follow from the sockets. */
#include "net/inet/saved.h"

#define COUNT(name, member) SAVED_NUMBER(name, struct version_counters, member)

static const struct saved_member version_members[] = {
	COUNT("received", ip.received),
	COUNT("header-errors", ip.header_errors),
	COUNT("address-errors", ip.address_errors),
	COUNT("unknown-protocols", ip.unknown_protocols),
	COUNT("in-discards", ip.in_discards),
	COUNT("delivered", ip.delivered),
	COUNT("sent", ip.sent),
	COUNT("out-discards", ip.out_discards),
	COUNT("no-routes", ip.no_routes),
	COUNT("reassembly-timeouts", ip.reassembly_timeouts),
	COUNT("fragments-received", ip.fragments_received),
	COUNT("reassembled", ip.reassembled),
	COUNT("reassembly-failures", ip.reassembly_failures),
	COUNT("fragmented", ip.fragmented),
	COUNT("fragmentation-failures", ip.fragmentation_failures),
	COUNT("fragments-sent", ip.fragments_sent),
	COUNT("icmp-in-messages", icmp_in.messages),
	COUNT("icmp-in-errors", icmp_in.errors),
	COUNT("icmp-in-unreachables", icmp_in.unreachables),
	COUNT("icmp-in-times-exceeded", icmp_in.times_exceeded),
	COUNT("icmp-in-echoes", icmp_in.echoes),
	COUNT("icmp-in-echo-replies", icmp_in.echo_replies),
	COUNT("icmp-out-messages", icmp_out.messages),
	COUNT("icmp-out-errors", icmp_out.errors),
	COUNT("icmp-out-unreachables", icmp_out.unreachables),
	COUNT("icmp-out-times-exceeded", icmp_out.times_exceeded),
	COUNT("icmp-out-echoes", icmp_out.echoes),
	COUNT("icmp-out-echo-replies", icmp_out.echo_replies),
	COUNT("icmp-checksum-errors", icmp_checksum_errors),
	COUNT("icmp-rate-limited", icmp_rate_limited),
	COUNT("udp-received", udp.received),
	COUNT("udp-no-ports", udp.no_ports),
	COUNT("udp-errors", udp.errors),
	COUNT("udp-sent", udp.sent),
	COUNT("udp-buffer-errors", udp.buffer_errors),
	COUNT("udp-checksum-errors", udp.checksum_errors),
	{ 0 },
};

#define TCP_COUNT(name, member) SAVED_NUMBER(name, struct tcp_counters, member)

static const struct saved_member tcp_members[] = {
	TCP_COUNT("active-opens", active_opens),
	TCP_COUNT("passive-opens", passive_opens),
	TCP_COUNT("attempt-failures", attempt_failures),
	TCP_COUNT("established-resets", established_resets),
	TCP_COUNT("received", received),
	TCP_COUNT("sent", sent),
	TCP_COUNT("retransmitted", retransmitted),
	TCP_COUNT("errors", errors),
	TCP_COUNT("resets-sent", resets_sent),
	TCP_COUNT("checksum-errors", checksum_errors),
	TCP_COUNT("unacceptable", unacceptable),
	TCP_COUNT("listen-overflows", listen_overflows),
	TCP_COUNT("cookies-sent", cookies_sent),
	{ 0 },
};

static const struct counter_group {
	const char *name;
	const struct saved_member *members;
	void *counters;
} groups[] = {
	{ "ipv4-counts", version_members, &net_counters.v4 },
	{ "ipv6-counts", version_members, &net_counters.v6 },
	{ "tcp-counts", tcp_members, &net_counters.tcp },
};

void save_counters(void)
{
	for (const struct counter_group *group = groups; group < groups + ARRAY_SIZE(groups); group++) {
		save_begin(group->name);
		save_members(group->members, group->counters);
		save_end();
	}
}

void load_counters(const struct record *record)
{
	for (const struct counter_group *group = groups; group < groups + ARRAY_SIZE(groups); group++)
		load_members(load_field(record, group->name), group->members, group->counters);
}
