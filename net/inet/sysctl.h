/* The settings of the IP layer. The guest can only read them; a container's configuration can set some. */
#pragma once

#include "fs/pseudo.h"

struct ip_settings {
	uint32_t unprivileged_port_start;
	uint32_t ping_groups[2]; /* the first and the last that may make a ping socket */
};

extern struct ip_settings ip_settings;

/* `name` is dotted, as "net.ipv4.ping_group_range". -ENOENT if it cannot be set, or -EINVAL. */
MUST_USE int net_sysctl_set(const char *name, const char *value);

/* What /proc/sys/net/ipv4 and ipv6 hold. */
extern const struct pseudo_entry proc_sys_ipv4[], proc_sys_ipv6[];
