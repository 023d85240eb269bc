/* The states of an inspection. Each step gives VERDICT_PASS if the next may go on. */
#include "cli/warden/inspect.h"

#include <ctype.h>

#include "cli/warden/http_head.h"
#include "cli/warden/tls_hello.h"

#define KEPT_OF_LONG_LINE 256
#define QUIC_SHORTEST_OPENING 1200
#define QUIC_LONG_HEADER 0x80
#define QUIC_VERSION_1 1
#define QUIC_VERSION_2 0x6b3343cf
#define QUIC_DRAFTS 0xff000000

bool is_quic_opening(struct cursor datagram)
{
	uint8_t first;
	uint32_t version;
	if (datagram.left < QUIC_SHORTEST_OPENING || !cursor_read(&datagram, &first, sizeof(first)) ||
	    !cursor_read(&datagram, &version, sizeof(version)) || !(first & QUIC_LONG_HEADER))
		return false;
	version = ntohl(version);
	return version == QUIC_VERSION_1 || version == QUIC_VERSION_2 ||
	       (version & ~(uint32_t)UINT8_MAX) == QUIC_DRAFTS;
}

static enum verdict enter(struct inspector *self, enum inspection_state state)
{
	self->state = state;
	return VERDICT_PASS;
}

static enum verdict skip(struct cursor *bytes, size_t length)
{
	return cursor_skip(bytes, length) ? VERDICT_PASS : VERDICT_HOLD;
}

static enum verdict take_opening(struct inspector *self, struct cursor *bytes)
{
	struct server_name name;
	/* Servers pass over these before a request. */
	if (isspace(bytes->pos[0]))
		return skip(bytes, 1);
	switch (tls_hello_parse(*bytes, &name)) {
	case HELLO_IS_INCOMPLETE:
		return VERDICT_HOLD;
	case HELLO_IS_MALFORMED:
		return VERDICT_MALFORMED;
	case HELLO_IS_WHOLE:
		return self->judge(self, (struct cursor){ name.bytes, name.length }) ? enter(self, INSPECT_DONE)
										     : VERDICT_REFUSED;
	default:
		break;
	}
	enum opening opening = http_recognise(*bytes);
	if (opening == OPENING_IS_UNDECIDED && bytes->left >= INSPECTION_WINDOW)
		return enter(self, INSPECT_LONG_OPENING);
	return enter(self, opening == OPENING_IS_REQUEST ? INSPECT_HEAD
			   : opening == OPENING_IS_OTHER ? INSPECT_DONE
							 : INSPECT_OPENING);
}

static enum verdict take_long_opening(struct inspector *self, struct cursor *bytes)
{
	struct cursor rest = *bytes, line;
	if (!http_take_line(&rest, &line))
		return skip(bytes, bytes->left - min(bytes->left, (size_t)KEPT_OF_LONG_LINE));
	return http_ends_in_version(line) ? VERDICT_MALFORMED : enter(self, INSPECT_DONE);
}

static enum verdict take_head(struct inspector *self, struct cursor *bytes)
{
	struct http_request request;
	struct cursor rest = *bytes;
	if (isspace(bytes->pos[0]))
		return skip(bytes, 1);
	enum head_result result = http_take_head(&rest, &request);
	if (result != HEAD_IS_WHOLE)
		return result == HEAD_IS_INCOMPLETE ? VERDICT_HOLD : VERDICT_MALFORMED;
	if ((request.host.pos && !self->judge(self, request.host)) ||
	    (request.host_in_target.pos && !self->judge(self, request.host_in_target)))
		return VERDICT_REFUSED;
	*bytes = rest;
	/* The server may decline to switch, so a request that follows is still read. */
	self->after_body = request.may_switch ? INSPECT_OPENING : INSPECT_HEAD;
	self->left = request.body_length;
	return enter(self, request.is_chunked ? INSPECT_CHUNK_SIZE : INSPECT_BODY);
}

static enum verdict take_data(struct inspector *self, struct cursor *bytes, enum inspection_state next)
{
	size_t length = min(self->left, (uint64_t)bytes->left);
	self->left -= length;
	if (!self->left)
		self->state = next;
	return skip(bytes, length);
}

/* Servers disagree on a bare LF between chunks. */
static enum verdict take_chunk_line(struct inspector *self, struct cursor *bytes)
{
	struct cursor rest = *bytes, line;
	if (!http_take_line(&rest, &line))
		return VERDICT_HOLD;
	if (line.pos[line.left] != '\r' || (self->state == INSPECT_CHUNK_END && line.left) ||
	    (self->state == INSPECT_CHUNK_SIZE && !http_parse_chunk_size(line, &self->left)))
		return VERDICT_MALFORMED;
	*bytes = rest;
	if (self->state == INSPECT_TRAILER)
		return enter(self, line.left ? INSPECT_TRAILER : self->after_body);
	return enter(self, self->state == INSPECT_CHUNK_END ? INSPECT_CHUNK_SIZE
			   : self->left			    ? INSPECT_CHUNK
							    : INSPECT_TRAILER);
}

static enum verdict step(struct inspector *self, struct cursor *bytes)
{
	switch (self->state) {
	case INSPECT_OPENING:
		return take_opening(self, bytes);
	case INSPECT_LONG_OPENING:
		return take_long_opening(self, bytes);
	case INSPECT_HEAD:
		return take_head(self, bytes);
	case INSPECT_BODY:
		return take_data(self, bytes, self->after_body);
	case INSPECT_CHUNK:
		return take_data(self, bytes, INSPECT_CHUNK_END);
	case INSPECT_DONE:
		return skip(bytes, bytes->left);
	default:
		return take_chunk_line(self, bytes);
	}
}

enum verdict inspect(struct inspector *inspector, struct cursor *bytes)
{
	enum verdict verdict = VERDICT_PASS;
	for (bool has_moved = true; has_moved && bytes->left && verdict == VERDICT_PASS;) {
		enum inspection_state state = inspector->state;
		size_t left = bytes->left;
		verdict = step(inspector, bytes);
		has_moved = inspector->state != state || bytes->left != left;
	}
	return verdict == VERDICT_HOLD && bytes->left >= INSPECTION_WINDOW ? VERDICT_MALFORMED : verdict;
}
