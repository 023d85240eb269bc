/* Netlink sockets, of the route and sock_diag protocols, and the older ioctls on interfaces.
 * A socket talks only to the kernel. Each request is answered in full before its send returns. */
#pragma once

#include "net/socket.h"

socket_creator netlink_create;

/* SIOCGIFCONF and its kin, on a socket of this family. -ENOTTY for other commands. */
MUST_USE int interface_ioctl(int family, uint32_t command, const struct ioctl_arg *arg);

/* Queues a datagram from the kernel as it is, or reports its loss if the receive buffer is full. */
void netlink_notify(struct socket *socket, const void *bytes, size_t length);
