/* --network host: each TCP, UDP, ping and route netlink socket of the guest is a non-blocking host
 * socket. The host sees only copies that the sentry has checked, and netlink can only read. */
#pragma once

#include "net/socket.h"

socket_creator host_socket_create;
