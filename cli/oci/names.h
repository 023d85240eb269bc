/* The host's side of net/resolver.h. */
#pragma once

#include "cli/util.h"

/* If the container's resolv.conf names Docker's server, returns a socket to it in this network namespace,
 * and finds the server that Docker would forward to. Otherwise -1. */
int names_open_resolver(const struct boot_message *message, uint32_t *upstream);
