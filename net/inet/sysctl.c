/* /proc/sys/net/ipv4 and ipv6. A fixed value states how the stack always behaves. */
#include "net/inet/sysctl.h"

#include <stdlib.h>

#include "net/inet/internal.h"
#include "net/inet/ports.h"

struct ip_settings ip_settings = { .unprivileged_port_start = 1024, .ping_groups = { 0, INT32_MAX } };

static int parse_numbers(const char *text, uint32_t most, uint32_t *out, size_t count)
{
	uint32_t numbers[2];
	for (size_t i = 0; i < count; i++) {
		char *end;
		unsigned long number = strtoul(text, &end, 10);
		if (end == text || number > most)
			return -EINVAL;
		numbers[i] = number;
		text = end;
	}
	if (text[strspn(text, " \t\n")])
		return -EINVAL;
	memcpy(out, numbers, count * sizeof(*out));
	return 0;
}

int net_sysctl_set(const char *name, const char *value)
{
	if (!strcmp(name, "net.ipv4.ip_unprivileged_port_start"))
		return parse_numbers(value, EPHEMERAL_PORT_FIRST, &ip_settings.unprivileged_port_start, 1);
	if (!strcmp(name, "net.ipv4.ping_group_range"))
		return parse_numbers(value, UINT32_MAX - 1, ip_settings.ping_groups,
				     ARRAY_SIZE(ip_settings.ping_groups));
	return -ENOENT;
}

PSEUDO_LINE(show_hop_limit, "%d", IP_DEFAULT_HOP_LIMIT)
PSEUDO_LINE(show_port_range, "%d\t%d", EPHEMERAL_PORT_FIRST, EPHEMERAL_PORT_LAST)
PSEUDO_LINE(show_unprivileged_start, "%u", ip_settings.unprivileged_port_start)
PSEUDO_LINE(show_ping_groups, "%u\t%u", ip_settings.ping_groups[0], ip_settings.ping_groups[1])
PSEUDO_LINE(show_reassembly_bytes, "%lu", REASSEMBLY_BYTES_MAX)
PSEUDO_LINE(show_reassembly_seconds, "%ld", REASSEMBLY_TIME / SECOND)

#define OFF(name) PSEUDO_FILE(name, .fixed = "0\n")
/* One table serves every interface. */
#define FOR_INTERFACES(table)                                                                             \
	{                                                                                                 \
		PSEUDO_FOLDER("all", .children = (table)), PSEUDO_FOLDER("default", .children = (table)), \
			PSEUDO_FOLDER("lo", .children = (table)),                                         \
		{                                                                                         \
			0                                                                                 \
		}                                                                                         \
	}

static const struct pseudo_entry interface_v4[] = {
	OFF("accept_redirects"),
	OFF("accept_source_route"),
	OFF("forwarding"),
	OFF("route_localnet"),
	OFF("rp_filter"),
	OFF("send_redirects"),
	{ 0 },
};

static const struct pseudo_entry interface_v6[] = {
	OFF("accept_dad"),
	OFF("accept_ra"),
	OFF("accept_redirects"),
	OFF("autoconf"),
	OFF("disable_ipv6"),
	OFF("forwarding"),
	PSEUDO_FILE("hop_limit", .show = show_hop_limit),
	{ 0 },
};

static const struct pseudo_entry interfaces_v4[] = FOR_INTERFACES(interface_v4);
static const struct pseudo_entry interfaces_v6[] = FOR_INTERFACES(interface_v6);

const struct pseudo_entry proc_sys_ipv4[] = {
	PSEUDO_FOLDER("conf", .children = interfaces_v4),
	OFF("icmp_echo_ignore_all"),
	PSEUDO_FILE("icmp_echo_ignore_broadcasts", .fixed = "1\n"),
	PSEUDO_FILE("ip_default_ttl", .show = show_hop_limit),
	OFF("ip_forward"),
	PSEUDO_FILE("ip_local_port_range", .show = show_port_range),
	PSEUDO_FILE("ip_local_reserved_ports", .fixed = "\n"),
	OFF("ip_no_pmtu_disc"),
	OFF("ip_nonlocal_bind"),
	PSEUDO_FILE("ip_unprivileged_port_start", .show = show_unprivileged_start),
	PSEUDO_FILE("ipfrag_high_thresh", .show = show_reassembly_bytes),
	PSEUDO_FILE("ipfrag_time", .show = show_reassembly_seconds),
	PSEUDO_FILE("ping_group_range", .show = show_ping_groups),
	{ 0 },
};

const struct pseudo_entry proc_sys_ipv6[] = {
	OFF("bindv6only"),
	PSEUDO_FOLDER("conf", .children = interfaces_v6),
	PSEUDO_FILE("ip6frag_high_thresh", .show = show_reassembly_bytes),
	PSEUDO_FILE("ip6frag_time", .show = show_reassembly_seconds),
	OFF("ip_nonlocal_bind"),
	{ 0 },
};
