/* Reads a stream of HTTP/1 messages with llhttp, and refuses any whose framing two programs could read differently.
 * The warden passes on none of their bytes as they came: it writes each message anew. */
#pragma once

#include <llhttp.h>

#include "cli/warden/buffers.h"

struct http_header {
	char *name, *value;
};

enum http_framing {
	FRAMING_NONE, /* no body; or for a response, one that ends with the connection */
	FRAMING_LENGTH,
	FRAMING_CHUNKS,
};

struct http_head {
	const char *method; /* of a request */
	unsigned status; /* of a response */
	char *subject; /* the target, or the reason phrase */
	bool is_old; /* HTTP/1.0 */
	bool keeps_alive;
	enum http_framing framing;
	uint64_t length;
	struct http_header *headers; /* without those of framing and of the connection */
	uint32_t header_count;
};

struct http_reader;

/* Each returns why the stream has to end, or NULL. The head lasts for the call, which may change its texts. */
struct http_ops {
	const char *(*head)(struct http_reader *reader, const struct http_head *head);
	const char *(*body)(struct http_reader *reader, struct cursor bytes);
	const char *(*end)(struct http_reader *reader);
};

struct http_reader {
	bool skips_body; /* for the head op to set, as for a response to HEAD */
	bool in_message;
	/* Private. */
	llhttp_t parser;
	const struct http_ops *ops;
	struct evbuffer *texts; /* the subject, then names and values in turn, each terminated */
	bool in_name, in_head;
	const char *fault;
};

void http_reader_init(struct http_reader *reader, llhttp_type_t type, const struct http_ops *ops);
void http_reader_free(struct http_reader *reader);
/* These return why the stream has to end, or NULL. The second is for the end of the connection. */
const char *http_read(struct http_reader *reader, struct cursor bytes);
const char *http_read_end(struct http_reader *reader);

/* Whether `name`, in any case, is one of the lower-case `words`, which spaces part. */
bool header_is(const char *name, const char *words);
/* Writes the last headers of a head, which say how it is framed, and the empty line. */
void http_write_framing(struct evbuffer *out, const struct http_head *head);
void http_write_body(struct evbuffer *out, enum http_framing framing, struct cursor bytes);
void http_write_end(struct evbuffer *out, enum http_framing framing);
