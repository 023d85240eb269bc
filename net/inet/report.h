/* The IP layer's files in /proc/net and /sys/class/net, in Linux's formats. */
#pragma once

#include "fs/pseudo.h"
#include "net/inet/interface.h"

extern const struct pseudo_entry proc_net_inet[];
/* It grows with sysfs_add_interface(). */
extern struct pseudo_entry sys_class_net[INTERFACES_MAX + 1];

void sysfs_add_interface(struct interface *interface);
void show_mac(struct text *out, struct mac_address mac);

/* In statistics.c, for /proc/net. */
int show_devices(const struct pseudo_subject *subject, struct text *out);
int show_snmp(const struct pseudo_subject *subject, struct text *out);
int show_snmp6(const struct pseudo_subject *subject, struct text *out);
int show_sockstat(const struct pseudo_subject *subject, struct text *out);
int show_sockstat6(const struct pseudo_subject *subject, struct text *out);
