/* HTTP requests, over connections that are kept for the next. */
#pragma once

#include "cli/image/helper/manifest.h"

enum {
	HTTP_OK = 200,
	HTTP_PARTIAL = 206,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_BAD_RANGE = 416,
	HTTP_TOO_MANY = 429,
	HTTP_FIRST_SERVER_ERROR = 500,
};

/* A file that a body is added to. What it has already is not asked for again. */
struct download {
	int fd;
	uint64_t length, expected;
	uint64_t progress; /* of the whole pull, before this file */
};

struct request {
	const char *url;
	const char *accept, *authorization, *form; /* each may be NULL; a form makes it a POST */
	struct download *download; /* NULL to have the body in the response */
};

enum http_fault {
	FAULT_NONE,
	FAULT_NOT_TLS, /* the server does not speak it */
	FAULT_CUT, /* worth another try */
	FAULT_LASTING,
};

struct response {
	enum http_fault fault;
	const char *cause; /* of a fault */
	long status;
	struct document body;
	const char *challenge, *digest, *location; /* headers, or NULL */
	bool is_foreign; /* it came from another server, by a redirect */
};

/* Only a registry on loopback may use plain HTTP, or send Kordon to loopback. */
void http_init(bool is_loopback);
/* Follows redirects. The authorization and the form go only to the server that `url` names. */
struct response http_send(const struct request *request);

char *http_escape(const char *text);
char *http_basic(const char *user, const char *password);
