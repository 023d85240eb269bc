/* The values of --add-host, --dns and -p. Each of these dies on one that makes no sense. */
#pragma once

#include "cli/warden/hosts.h"

struct given_host {
	char name[HOST_SIZE];
	struct ip_address address;
};

struct published_port {
	struct endpoint_address host; /* port 0 asks for a free one */
	uint16_t guest_port;
	bool is_udp;
};

struct given_host given_host_parse(const char *spec);
struct endpoint_address resolver_parse(const char *spec);
struct published_port published_port_parse(const char *spec);
