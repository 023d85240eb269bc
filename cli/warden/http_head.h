/* Reads HTTP/1 requests far enough to know whom each is for and where the next begins. What servers could read in
 * more than one way is malformed. */
#pragma once

#include "cli/warden/hosts.h"

/* Takes a line, and gives it without its LF or CRLF. False if it has not ended. */
MUST_USE bool http_take_line(struct cursor *bytes, struct cursor *line);

enum opening {
	OPENING_IS_OTHER,
	OPENING_IS_UNDECIDED,
	OPENING_IS_REQUEST, /* as the most lenient server would see it */
};

/* Looks at the first line, which need not have ended. */
enum opening http_recognise(struct cursor bytes);
/* Whether a line, or the end of one, is that of a request. */
bool http_ends_in_version(struct cursor line);

struct http_request {
	/* Without their ports. `pos` is NULL for one that is absent. */
	struct cursor host, host_in_target;
	uint64_t body_length;
	bool is_chunked;
	bool may_switch; /* to another protocol */
};

enum head_result {
	HEAD_IS_INCOMPLETE,
	HEAD_IS_MALFORMED,
	HEAD_IS_WHOLE, /* and taken */
};

enum head_result http_take_head(struct cursor *bytes, struct http_request *request);
MUST_USE bool http_parse_chunk_size(struct cursor line, uint64_t *size);
