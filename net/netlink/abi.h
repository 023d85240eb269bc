/* The guest's structures for netlink and the interface ioctls. */
#pragma once

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include "platform/base/base.h"

#define NETLINK_ALIGNMENT 4
#define INTERFACE_NAME_SIZE 16

struct abi_nlmsghdr {
	uint32_t length; /* with this header, without padding */
	uint16_t type, flags;
	uint32_t sequence, port;
};
_Static_assert(sizeof(struct abi_nlmsghdr) == 16, "nlmsghdr");

struct abi_nlattr {
	uint16_t length, type;
};
_Static_assert(sizeof(struct abi_nlattr) == 4, "nlattr");

/* A sockaddr: an IPv4 address from its fifth byte on, or a hardware type and address. */
struct abi_interface_address {
	uint16_t family;
	uint8_t bytes[14];
};

struct abi_ifreq {
	char name[INTERFACE_NAME_SIZE];
	union {
		uint8_t bytes[24];
		struct abi_interface_address address;
		uint16_t flags;
		int32_t number;
	};
};
_Static_assert(sizeof(struct abi_ifreq) == 40, "ifreq");

struct abi_ifconf {
	int32_t length, padding;
	uint64_t buffer;
};
_Static_assert(sizeof(struct abi_ifconf) == 16, "ifconf");

struct abi_ifinfomsg {
	uint8_t family, padding;
	uint16_t hardware_type;
	uint32_t index, flags, changed_flags;
};
_Static_assert(sizeof(struct abi_ifinfomsg) == 16, "ifinfomsg");

struct abi_ifaddrmsg {
	uint8_t family, prefix_length, flags, scope;
	uint32_t index;
};
_Static_assert(sizeof(struct abi_ifaddrmsg) == 8, "ifaddrmsg");

struct abi_rtmsg {
	uint8_t family, destination_length, source_length, tos;
	uint8_t table, protocol, scope, type;
	uint32_t flags;
};
_Static_assert(sizeof(struct abi_rtmsg) == 12, "rtmsg");

struct abi_ndmsg {
	uint8_t family, padding[3];
	uint32_t index;
	uint16_t state;
	uint8_t flags, type;
};
_Static_assert(sizeof(struct abi_ndmsg) == 12, "ndmsg");

struct abi_unix_diag_req {
	uint8_t family, protocol, padding[2];
	uint32_t states, number, show, cookie[2];
};
_Static_assert(sizeof(struct abi_unix_diag_req) == 24, "unix_diag_req");

struct abi_unix_diag_msg {
	uint8_t family, type, state, padding;
	uint32_t number, cookie[2];
};
_Static_assert(sizeof(struct abi_unix_diag_msg) == 16, "unix_diag_msg");

/* Ports and addresses are in network order. An IPv4 address takes the first four bytes. */
struct abi_inet_diag_id {
	uint16_t local_port, remote_port;
	uint8_t local[16], remote[16];
	uint32_t interface, cookie[2];
};

struct abi_inet_diag_req {
	uint8_t family, protocol, extensions, padding;
	uint32_t states;
	struct abi_inet_diag_id id;
};
_Static_assert(sizeof(struct abi_inet_diag_req) == 56, "inet_diag_req_v2");

struct abi_inet_diag_msg {
	uint8_t family, state, timer, retransmits;
	struct abi_inet_diag_id id;
	uint32_t timer_milliseconds, unread, unsent, uid, number;
};
_Static_assert(sizeof(struct abi_inet_diag_msg) == 72, "inet_diag_msg");
