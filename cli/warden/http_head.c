/* Parses the heads of HTTP/1 requests (RFC 9112). */
#include "cli/warden/http_head.h"

#include <ctype.h>
#include <strings.h>

#define HEX_DIGIT_BITS 4
#define LONGEST_CHUNK_SIZE 15

static bool is_token_byte(uint8_t byte)
{
	return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t';
}

static bool is_visible(uint8_t byte)
{
	return byte > ' ';
}

static bool is_in_authority(uint8_t byte)
{
	return byte != '/' && byte != '?';
}

static bool is_hex_digit(uint8_t byte)
{
	return isxdigit(byte);
}

static struct cursor take_while(struct cursor *bytes, bool (*suits)(uint8_t byte))
{
	struct cursor run = { bytes->pos, 0 };
	while (run.left < bytes->left && suits(run.pos[run.left]))
		run.left++;
	*bytes = (struct cursor){ bytes->pos + run.left, bytes->left - run.left };
	return run;
}

static bool take_text(struct cursor *bytes, const char *text)
{
	size_t length = strlen(text);
	return bytes->left >= length && strncasecmp((const char *)bytes->pos, text, length) == 0 &&
	       cursor_skip(bytes, length);
}

static bool is_text(struct cursor bytes, const char *text)
{
	return take_text(&bytes, text) && !bytes.left;
}

static bool holds(struct cursor bytes, const char *text)
{
	for (; bytes.left; bytes.pos++, bytes.left--)
		if (take_text(&bytes, text))
			return true;
	return false;
}

bool http_take_line(struct cursor *bytes, struct cursor *line)
{
	const uint8_t *end = bytes->left ? memchr(bytes->pos, '\n', bytes->left) : NULL;
	if (!end || !cursor_take(bytes, (size_t)(end - bytes->pos) + 1, line))
		return false;
	line->left -= 1 + (line->left > 1 && end[-1] == '\r');
	return true;
}

bool http_ends_in_version(struct cursor line)
{
	while (line.left && isspace(line.pos[line.left - 1]))
		line.left--;
	size_t last_word = line.left;
	while (last_word && !isspace(line.pos[last_word - 1]))
		last_word--;
	return last_word && cursor_skip(&line, last_word) && take_text(&line, "HTTP/");
}

/* A server may refuse a method and go on to the next request, so any text counts as one. */
enum opening http_recognise(struct cursor bytes)
{
	struct cursor line;
	if (bytes.left && !isgraph(bytes.pos[0]))
		return OPENING_IS_OTHER;
	if (!http_take_line(&bytes, &line))
		return OPENING_IS_UNDECIDED;
	/* HTTP/2 without TLS has compressed headers, and HTTP/0.9 names a host only in its target. */
	if (is_text(line, "PRI * HTTP/2.0"))
		return OPENING_IS_OTHER;
	bool is_oldest = line.left > strlen("GET ") && memcmp(line.pos, "GET ", strlen("GET ")) == 0 &&
			 (holds(line, " http://") || holds(line, " https://"));
	return is_oldest || http_ends_in_version(line) ? OPENING_IS_REQUEST : OPENING_IS_OTHER;
}

static bool parse_authority(struct cursor text, struct cursor *host)
{
	struct cursor port;
	uint64_t number;
	return !host_split(text, host, &port) || !port.left || decimal_parse(port, UINT16_MAX, &number);
}

static bool parse_request_line(struct cursor line, struct http_request *request)
{
	struct cursor method = take_while(&line, is_token_byte);
	if (!method.left || !take_text(&line, " "))
		return false;
	struct cursor target = take_while(&line, is_visible);
	if (!target.left || !(is_text(line, " HTTP/1.1") || is_text(line, " HTTP/1.0")))
		return false;
	request->may_switch = is_text(method, "CONNECT");
	if (request->may_switch)
		return parse_authority(target, &request->host_in_target);
	if (target.pos[0] == '/' || is_text(target, "*"))
		return true;
	return take_while(&target, is_token_byte).left && take_text(&target, "://") &&
	       parse_authority(take_while(&target, is_in_authority), &request->host_in_target);
}

static bool parse_header(struct cursor line, struct http_request *request, bool *has_framing)
{
	struct cursor name = take_while(&line, is_token_byte);
	if (!name.left || !take_text(&line, ":") || memchr(line.pos, '\r', line.left) || memchr(line.pos, 0, line.left))
		return false;
	take_while(&line, is_blank);
	while (line.left && is_blank(line.pos[line.left - 1]))
		line.left--;
	request->may_switch |= is_text(name, "Upgrade");
	if (is_text(name, "Host"))
		return !request->host.pos && parse_authority(line, &request->host);
	bool is_length = is_text(name, "Content-Length");
	if (!is_length && !is_text(name, "Transfer-Encoding"))
		return true;
	if (*has_framing)
		return false;
	*has_framing = true;
	request->is_chunked = !is_length;
	return is_length ? decimal_parse(line, INT64_MAX, &request->body_length) : is_text(line, "chunked");
}

enum head_result http_take_head(struct cursor *bytes, struct http_request *request)
{
	struct cursor rest = *bytes, line;
	bool has_framing = false;
	*request = (struct http_request){ 0 };
	if (!http_take_line(&rest, &line))
		return HEAD_IS_INCOMPLETE;
	if (!parse_request_line(line, request))
		return HEAD_IS_MALFORMED;
	bool knows_chunks = line.pos[line.left - 1] != '0';
	while (http_take_line(&rest, &line)) {
		if (!line.left) {
			*bytes = rest;
			return request->is_chunked && !knows_chunks ? HEAD_IS_MALFORMED : HEAD_IS_WHOLE;
		}
		if (!parse_header(line, request, &has_framing))
			return HEAD_IS_MALFORMED;
	}
	return HEAD_IS_INCOMPLETE;
}

bool http_parse_chunk_size(struct cursor line, uint64_t *size)
{
	struct cursor digits = take_while(&line, is_hex_digit);
	*size = 0;
	for (size_t i = 0; i < digits.left; i++)
		*size = *size << HEX_DIGIT_BITS |
			(isdigit(digits.pos[i]) ? digits.pos[i] - '0' : tolower(digits.pos[i]) - 'a' + 10);
	take_while(&line, is_blank);
	return digits.left && digits.left <= LONGEST_CHUNK_SIZE &&
	       (!line.left || (line.pos[0] == ';' && !memchr(line.pos, '\r', line.left)));
}
