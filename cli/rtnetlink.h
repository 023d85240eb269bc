/* Questions and orders for the host's routing netlink. */
#pragma once

#include "cli/util.h"
#include "net/netlink/parse.h"

/* Copies of the kernel's messages, which can be sent back to it. */
struct host_records {
	struct netlink_request *items;
	uint32_t count;
};

/* It stays with the network namespace in which it was opened. */
int rtnetlink_open(void);
/* All objects of one kind, such as RTM_GETLINK, of every family. Dies on failure. */
struct host_records rtnetlink_dump(int socket, uint16_t type);
/* Sends a record's body as a request of this type. Returns the kernel's answer: 0 or -errno. */
MUST_USE int rtnetlink_order(int socket, uint16_t type, uint16_t flags, const struct netlink_request *record);
