/* The counters of /proc/net. Programs find columns by position, so those for what never happens here are kept. */
#include "net/inet/endpoint.h"
#include "net/inet/internal.h"
#include "net/inet/report.h"
#include "net/tcp/tcp.h"

/* The MIB's words for a host that does not forward, and for a timeout that is none of its kinds. */
#define NOT_FORWARDING 2
#define RTO_OTHER 1
#define RTO_MIN_MS 200
#define RTO_MAX_MS 120000

struct statistic {
	const char *name;
	int64_t value;
};

int show_devices(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	text_puts(out, "Inter-|   Receive                                                |  Transmit\n"
		       " face |bytes    packets errs drop fifo frame compressed multicast|"
		       "bytes    packets errs drop fifo colls carrier compressed\n");
	for_each_interface(interface) {
		const struct interface_counts *in = &interface->received, *sent = &interface->sent;
		text_printf(out, "%6s: %7lu %7lu %4lu %4lu    0     0          0         0 ", interface->name,
			    in->bytes, in->packets, in->errors, in->dropped);
		text_printf(out, "%8lu %7lu %4lu %4lu    0     0       0          0\n", sent->bytes, sent->packets,
			    sent->errors, sent->dropped);
	}
	return 0;
}

/* IPv4 has a line of names and a line of values; IPv6 has a line for each. */
static void show_group(struct text *out, int family, const char *group, const struct statistic *statistics)
{
	if (family == AF_INET6) {
		for (const struct statistic *each = statistics; each->name; each++)
			text_printf(out, "%s6%-28s\t%ld\n", group, each->name, each->value);
		return;
	}
	text_printf(out, "%s:", group);
	for (const struct statistic *each = statistics; each->name; each++)
		text_printf(out, " %s", each->name);
	text_printf(out, "\n%s:", group);
	for (const struct statistic *each = statistics; each->name; each++)
		text_printf(out, " %ld", each->value);
	text_puts(out, "\n");
}

static void show_ip(struct text *out, int family, const struct ip_counters *ip)
{
	enum {
		IPV4_ONLY = 2
	};
	const struct statistic statistics[] = {
		{ "Forwarding", NOT_FORWARDING },
		{ "DefaultTTL", IP_DEFAULT_HOP_LIMIT },
		{ "InReceives", ip->received },
		{ "InHdrErrors", ip->header_errors },
		{ "InAddrErrors", ip->address_errors },
		{ "ForwDatagrams", 0 },
		{ "InUnknownProtos", ip->unknown_protocols },
		{ "InDiscards", ip->in_discards },
		{ "InDelivers", ip->delivered },
		{ "OutRequests", ip->sent },
		{ "OutDiscards", ip->out_discards },
		{ "OutNoRoutes", ip->no_routes },
		{ "ReasmTimeout", ip->reassembly_timeouts },
		{ "ReasmReqds", ip->fragments_received },
		{ "ReasmOKs", ip->reassembled },
		{ "ReasmFails", ip->reassembly_failures },
		{ "FragOKs", ip->fragmented },
		{ "FragFails", ip->fragmentation_failures },
		{ "FragCreates", ip->fragments_sent },
		{ 0 },
	};
	show_group(out, family, "Ip", statistics + (family == AF_INET ? 0 : IPV4_ONLY));
}

static void show_icmp(struct text *out, int family, const struct version_counters *counters)
{
	const struct icmp_counters *in = &counters->icmp_in, *sent = &counters->icmp_out;
	const struct statistic statistics[] = {
		{ "InMsgs", in->messages },
		{ "InErrors", in->errors },
		{ "InCsumErrors", counters->icmp_checksum_errors },
		{ "InDestUnreachs", in->unreachables },
		{ "InTimeExcds", in->times_exceeded },
		{ "InEchos", in->echoes },
		{ family == AF_INET ? "InEchoReps" : "InEchoReplies", in->echo_replies },
		{ "OutMsgs", sent->messages },
		{ "OutErrors", sent->errors },
		{ "OutRateLimitGlobal", counters->icmp_rate_limited },
		{ "OutDestUnreachs", sent->unreachables },
		{ "OutTimeExcds", sent->times_exceeded },
		{ "OutEchos", sent->echoes },
		{ family == AF_INET ? "OutEchoReps" : "OutEchoReplies", sent->echo_replies },
		{ 0 },
	};
	show_group(out, family, "Icmp", statistics);
}

static void show_tcp(struct text *out, const struct tcp_counters *tcp)
{
	const struct statistic statistics[] = {
		{ "RtoAlgorithm", RTO_OTHER },
		{ "RtoMin", RTO_MIN_MS },
		{ "RtoMax", RTO_MAX_MS },
		{ "MaxConn", -1 },
		{ "ActiveOpens", tcp->active_opens },
		{ "PassiveOpens", tcp->passive_opens },
		{ "AttemptFails", tcp->attempt_failures },
		{ "EstabResets", tcp->established_resets },
		{ "CurrEstab", tcp->established },
		{ "InSegs", tcp->received },
		{ "OutSegs", tcp->sent },
		{ "RetransSegs", tcp->retransmitted },
		{ "InErrs", tcp->errors },
		{ "OutRsts", tcp->resets_sent },
		{ "InCsumErrors", tcp->checksum_errors },
		{ 0 },
	};
	show_group(out, AF_INET, "Tcp", statistics);
}

static void show_udp(struct text *out, int family, const struct udp_counters *udp)
{
	const struct statistic statistics[] = {
		{ "InDatagrams", udp->received },
		{ "NoPorts", udp->no_ports },
		{ "InErrors", udp->errors },
		{ "OutDatagrams", udp->sent },
		{ "RcvbufErrors", udp->buffer_errors },
		{ "SndbufErrors", 0 },
		{ "InCsumErrors", udp->checksum_errors },
		{ 0 },
	};
	show_group(out, family, "Udp", statistics);
}

static int show_version(struct text *out, int family)
{
	const struct version_counters *counters = counters_for(ip_any(family));
	show_ip(out, family, &counters->ip);
	show_icmp(out, family, counters);
	if (family == AF_INET)
		show_tcp(out, &net_counters.tcp);
	show_udp(out, family, &counters->udp);
	return 0;
}

int show_snmp(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	return show_version(out, AF_INET);
}

int show_snmp6(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	return show_version(out, AF_INET6);
}

/* Of each kind, for IPv4 and for IPv6. */
struct census {
	uint32_t tcp[2], udp[2], raw[2];
};

static void count_socket(struct ip_socket *ip, void *data)
{
	uint32_t *counts = data;
	counts[ip->socket.family == AF_INET6]++;
}

static void count_stream(const struct tcp_report *report, void *data)
{
	count_socket(report->ip, data);
}

static struct census take_census(void)
{
	struct census census = { 0 };
	tcp_for_each(count_stream, census.tcp);
	port_for_each(&udp_ports, count_socket, census.udp);
	raw_for_each(count_socket, census.raw);
	return census;
}

int show_sockstat(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	struct census census = take_census();
	uint32_t streams = census.tcp[0] + census.tcp[1];
	text_printf(out, "sockets: used %u\n", streams + census.udp[0] + census.udp[1] + census.raw[0] + census.raw[1]);
	text_printf(out, "TCP: inuse %u orphan %lu tw %lu alloc %u mem 0\n", census.tcp[0], net_counters.tcp.orphans,
		    net_counters.tcp.time_waits, streams);
	text_printf(out, "UDP: inuse %u mem 0\nRAW: inuse %u\n", census.udp[0], census.raw[0]);
	text_printf(out, "FRAG: inuse %zu memory %zu\n", reassembly_count(), reassembly_bytes());
	return 0;
}

int show_sockstat6(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	struct census census = take_census();
	text_printf(out, "TCP6: inuse %u\nUDP6: inuse %u\nRAW6: inuse %u\n", census.tcp[1], census.udp[1],
		    census.raw[1]);
	return 0;
}
