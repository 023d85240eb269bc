/* --network host: each TCP, UDP, ping and route netlink socket of the guest is a non-blocking host
 * socket. The host sees only copies that the sentry has checked, and netlink can only read. */
#pragma once

#include "net/socket.h"

socket_creator host_socket_create;

/* Asks about the host's interfaces, for a socket that is not the host's. -ENOTTY for other commands. */
MUST_USE int host_interface_ioctl(uint32_t command, const struct ioctl_arg *arg);
