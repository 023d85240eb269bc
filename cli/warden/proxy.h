/* An upstream proxy, from the caller's HTTPS_PROXY and NO_PROXY. It does no I/O. */
#pragma once

#include "cli/warden/rules.h"

#define PROXY_ANSWER_MAX (16 * KIB)

/* Zeroed is none. */
struct proxy {
	struct destination place;
	char *authorization; /* the header's line, or empty */
	struct rule_list exceptions;
};

/* Returns what is wrong with the URL, in words that do not repeat it; or NULL. */
const char *proxy_parse(const char *url, const char *no_proxy, struct proxy *proxy);
/* Port 0 asks whether it is used for the name at some port. */
bool proxy_is_for(const struct proxy *proxy, const struct destination *to);
/* The caller frees it. */
char *proxy_request(const struct proxy *proxy, const struct destination *to);
/* The status of an answer's whole head, or 0 if it is not HTTP. */
unsigned proxy_status(struct cursor head);
