/* Finds the server name in the first bytes that a TLS client sends. */
#pragma once

#include "cli/warden/hosts.h"

enum hello_result {
	HELLO_IS_NOT_TLS,
	HELLO_IS_INCOMPLETE,
	HELLO_IS_MALFORMED, /* or so odd that a server might read another name in it */
	HELLO_IS_WHOLE,
};

struct server_name {
	size_t length; /* 0 if there is none */
	uint8_t bytes[HOST_SIZE];
};

/* The hello may be cut into any number of records. */
enum hello_result tls_hello_parse(struct cursor bytes, struct server_name *name);
