/* /sys/class/net: a folder for each interface. */
#include <net/if.h>
#include <net/if_arp.h>

#include "net/inet/report.h"

static const struct interface *of(const struct pseudo_subject *subject)
{
	return subject->object;
}

static int show_address(const struct pseudo_subject *subject, struct text *out)
{
	show_mac(out, of(subject)->mac);
	text_puts(out, "\n");
	return 0;
}

static const char *state_of(const struct interface *interface)
{
	return !interface_is_up(interface) ? "down" : interface_is_loopback(interface) ? "unknown" : "up";
}

PSEUDO_LINE(show_carrier, "%d", interface_is_up(of(subject)))
PSEUDO_LINE(show_flags, "0x%x", of(subject)->flags & ~IFF_RUNNING)
PSEUDO_LINE(show_index, "%u", of(subject)->index)
PSEUDO_LINE(show_mtu, "%u", of(subject)->mtu)
PSEUDO_LINE(show_state, "%s", state_of(of(subject)))
PSEUDO_LINE(show_type, "%d", interface_is_loopback(of(subject)) ? ARPHRD_LOOPBACK : ARPHRD_ETHER)
PSEUDO_LINE(show_bytes_in, "%lu", of(subject)->received.bytes)
PSEUDO_LINE(show_dropped_in, "%lu", of(subject)->received.dropped)
PSEUDO_LINE(show_errors_in, "%lu", of(subject)->received.errors)
PSEUDO_LINE(show_packets_in, "%lu", of(subject)->received.packets)
PSEUDO_LINE(show_bytes_out, "%lu", of(subject)->sent.bytes)
PSEUDO_LINE(show_dropped_out, "%lu", of(subject)->sent.dropped)
PSEUDO_LINE(show_errors_out, "%lu", of(subject)->sent.errors)
PSEUDO_LINE(show_packets_out, "%lu", of(subject)->sent.packets)

static const struct pseudo_entry statistics_entries[] = {
	PSEUDO_FILE("rx_bytes", .show = show_bytes_in),
	PSEUDO_FILE("rx_dropped", .show = show_dropped_in),
	PSEUDO_FILE("rx_errors", .show = show_errors_in),
	PSEUDO_FILE("rx_packets", .show = show_packets_in),
	PSEUDO_FILE("tx_bytes", .show = show_bytes_out),
	PSEUDO_FILE("tx_dropped", .show = show_dropped_out),
	PSEUDO_FILE("tx_errors", .show = show_errors_out),
	PSEUDO_FILE("tx_packets", .show = show_packets_out),
	{ 0 },
};

static const struct pseudo_entry interface_entries[] = {
	PSEUDO_FILE("addr_len", .fixed = "6\n"),      PSEUDO_FILE("address", .show = show_address),
	PSEUDO_FILE("carrier", .show = show_carrier), PSEUDO_FILE("flags", .show = show_flags),
	PSEUDO_FILE("ifindex", .show = show_index),   PSEUDO_FILE("mtu", .show = show_mtu),
	PSEUDO_FILE("operstate", .show = show_state), PSEUDO_FOLDER("statistics", .children = statistics_entries),
	PSEUDO_FILE("type", .show = show_type),	      { 0 },
};

struct pseudo_entry sys_class_net[INTERFACES_MAX + 1];

void sysfs_add_interface(struct interface *interface)
{
	static size_t count;
	sys_class_net[count++] =
		(struct pseudo_entry)PSEUDO_FOLDER(interface->name, .children = interface_entries, .object = interface);
}
