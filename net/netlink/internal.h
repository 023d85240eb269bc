/* The parts of netlink. */
#pragma once

#include "net/inet/neighbour.h"
#include "net/netlink/netlink.h"
#include "net/netlink/parse.h"

/* As on Linux, a reader with a buffer of one page gets whole datagrams. */
#define REPLY_BYTES 3776

/* Gathers messages into datagrams, for one socket or for the members of a group. */
struct reply {
	struct socket *to; /* NULL for `group` */
	uint32_t group;
	struct abi_nlmsghdr model; /* gives each message its flags, sequence and port */
	size_t used, start; /* of `bytes`, and of the last message */
	uint8_t bytes[REPLY_BYTES];
};

/* A handler adds its answer to the reply. An error is sent for it, and so is the end of a dump. */
typedef int netlink_handler(const struct netlink_request *request, struct reply *reply);

/* socket.c: both report a datagram that is lost as ENOBUFS. */
void netlink_deliver(struct socket *socket, uint32_t group, const void *bytes, size_t length);
void netlink_broadcast(uint32_t group, const void *bytes, size_t length);

extern const struct saved_type saved_netlink_socket;

/* reply.c */
/* Starts a message with its fixed part. Attributes may follow. */
void reply_begin(struct reply *reply, uint16_t type, const void *fixed, size_t size);
void reply_add(struct reply *reply, uint16_t type, const void *value, size_t length);
void reply_add_u8(struct reply *reply, uint16_t type, uint8_t value);
void reply_add_u32(struct reply *reply, uint16_t type, uint32_t value);
void reply_add_string(struct reply *reply, uint16_t type, const char *value);
void reply_add_address(struct reply *reply, uint16_t type, struct ip_address address);
void reply_flush(struct reply *reply);
/* Runs a request from the socket bound to `port`, and sends all that is due. */
void reply_to(struct socket *socket, uint32_t port, const struct netlink_request *request);

/* dispatch.c */
/* Gives the reply NLM_F_MULTI if it is a dump. */
MUST_USE int netlink_serve(int protocol, const struct netlink_request *request, struct reply *reply);
/* Passes changes to the network on to the groups, from now on. */
void rtnetlink_observe(void);
/* Whether a dump asks for this family, or for all. */
bool dump_includes(const struct netlink_request *request, int family);
/* Leaves `out` alone if the attribute is absent. */
MUST_USE int attribute_read_address(const struct attributes *attributes, int type, int family, struct ip_address *out);

static inline bool address_is_set(struct ip_address address)
{
	return !ip_equal(address, (struct ip_address){ 0 });
}

/* links.c */
/* Nothing is queued on a link. This is the length that Linux shows for such a link too. */
#define LINK_QUEUE_LENGTH 1000
netlink_handler links_dump, link_get, link_change;
void link_announce(const struct interface *interface);
uint32_t link_flags(const struct interface *interface);
uint16_t link_hardware_type(const struct interface *interface);

/* addresses.c */
netlink_handler addresses_dump, address_change;
void address_announce(const struct interface *interface, const struct interface_address *address, bool added);

/* routes.c */
netlink_handler routes_dump, route_get, route_change;
void route_announce(const struct route *route, bool added);

/* neighbours.c */
netlink_handler neighbours_dump, neighbour_change;

/* inet_diag.c and unix_diag.c */
netlink_handler inet_diag_serve, unix_diag_serve;
