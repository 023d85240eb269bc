/* Gathers what llhttp finds into whole heads, and checks them more strictly than its older versions do. */
#include "cli/warden/http.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define LONGEST_HEAD (128 * KIB)
#define MOST_HEADERS 1000
#define SKIP_BODY 1

static const char ambiguous[] = "its length is ambiguous";

static struct http_reader *reader_of(llhttp_t *parser)
{
	return container_of(parser, struct http_reader, parser);
}

static int verdict(struct http_reader *reader, const char *fault)
{
	reader->fault = fault;
	return fault ? -1 : 0;
}

bool header_is(const char *name, const char *words)
{
	for (size_t length; (length = strcspn(words, " ")) > 0; words += length + (words[length] != '\0'))
		if (strncasecmp(name, words, length) == 0 && !name[length])
			return true;
	return false;
}

static int on_begin(llhttp_t *parser)
{
	struct http_reader *reader = reader_of(parser);
	reader->in_message = reader->in_head = true;
	reader->in_name = reader->skips_body = false;
	return 0;
}

/* Trailers come this way too, and are dropped. */
static int on_text(llhttp_t *parser, const char *text, size_t length)
{
	struct http_reader *reader = reader_of(parser);
	if (!reader->in_head)
		return 0;
	for (size_t i = 0; i < length; i++)
		if (iscntrl((unsigned char)text[i]) && text[i] != '\t')
			return verdict(reader, "its head holds a control character");
	buffer_add(reader->texts, text, length);
	return verdict(reader, evbuffer_get_length(reader->texts) > LONGEST_HEAD ? "its head is too long" : NULL);
}

static void end_text(struct http_reader *reader, bool starts_name)
{
	if (reader->in_head)
		buffer_add(reader->texts, "", 1);
	reader->in_name = starts_name;
}

static int on_name(llhttp_t *parser, const char *text, size_t length)
{
	if (!reader_of(parser)->in_name)
		end_text(reader_of(parser), true);
	return on_text(parser, text, length);
}

static int on_name_end(llhttp_t *parser)
{
	end_text(reader_of(parser), false);
	return 0;
}

static bool is_token(const char *name)
{
	size_t length = 0;
	while (isalnum((unsigned char)name[length]) || (name[length] && strchr("!#$%&'*+-.^_`|~", name[length])))
		length++;
	return length > 0 && !name[length];
}

static const char *take_framing(struct http_head *head, const llhttp_t *parser, struct http_header header)
{
	bool is_length = header_is(header.name, "content-length");
	if (head->framing != FRAMING_NONE)
		return ambiguous;
	if (!is_length && (strcasecmp(header.value, "chunked") != 0 || head->is_old))
		return "it has a transfer coding other than HTTP/1.1's chunked";
	head->framing = is_length ? FRAMING_LENGTH : FRAMING_CHUNKS;
	head->length = parser->content_length;
	return NULL;
}

static const char *take_header(struct http_head *head, const llhttp_t *parser, struct http_header header)
{
	for (size_t length = strlen(header.value); length > 0 && isblank((unsigned char)header.value[length - 1]);)
		header.value[--length] = '\0';
	if (!is_token(header.name))
		return "a header's name is malformed";
	if (header_is(header.name, "content-length transfer-encoding"))
		return take_framing(head, parser, header);
	if (head->header_count == MOST_HEADERS)
		return "it has too many headers";
	if (!header_is(header.name, "connection proxy-connection keep-alive upgrade http2-settings te trailer"))
		APPEND(head->headers, head->header_count) = header;
	return NULL;
}

static const char *gather_head(struct http_reader *reader, struct http_head *head)
{
	const llhttp_t *parser = &reader->parser;
	if (parser->http_major != 1 || parser->http_minor > 1)
		return "it is not HTTP/1";
	char *text = (char *)evbuffer_pullup(reader->texts, -1), *end = text + evbuffer_get_length(reader->texts);
	head->subject = text;
	for (text += strlen(text) + 1; text < end;) {
		struct http_header header = { text, text + strlen(text) + 1 };
		if (header.value == end)
			return "a header is malformed";
		text = header.value + strlen(header.value) + 1;
		const char *fault = take_header(head, parser, header);
		if (fault)
			return fault;
	}
	bool agrees = (head->framing == FRAMING_CHUNKS) == ((parser->flags & F_CHUNKED) != 0) &&
		      (head->framing == FRAMING_LENGTH) == ((parser->flags & F_CONTENT_LENGTH) != 0);
	return agrees ? NULL : ambiguous;
}

static int on_head(llhttp_t *parser)
{
	struct http_reader *reader = reader_of(parser);
	end_text(reader, false);
	reader->in_head = false;
	struct http_head head = {
		.method = parser->type == HTTP_REQUEST ? llhttp_method_name(parser->method) : NULL,
		.status = parser->status_code,
		.is_old = parser->http_minor == 0,
		.keeps_alive = parser->http_minor == 0 ? parser->flags & F_CONNECTION_KEEP_ALIVE
						       : !(parser->flags & F_CONNECTION_CLOSE),
	};
	/* The header that asks for another protocol is dropped, so HTTP goes on. */
	parser->upgrade = 0;
	const char *fault = gather_head(reader, &head) ?: reader->ops->head(reader, &head);
	free(head.headers);
	buffer_clear(reader->texts);
	return verdict(reader, fault) ?: reader->skips_body ? SKIP_BODY : 0;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t length)
{
	struct http_reader *reader = reader_of(parser);
	return verdict(reader, reader->ops->body(reader, (struct cursor){ (const uint8_t *)bytes, length }));
}

static int on_end(llhttp_t *parser)
{
	struct http_reader *reader = reader_of(parser);
	reader->in_message = false;
	return verdict(reader, reader->ops->end(reader));
}

void http_reader_init(struct http_reader *reader, llhttp_type_t type, const struct http_ops *ops)
{
	static const llhttp_settings_t settings = {
		.on_message_begin = on_begin,
		.on_url = on_text,
		.on_status = on_text,
		.on_header_field = on_name,
		.on_header_field_complete = on_name_end,
		.on_header_value = on_text,
		.on_headers_complete = on_head,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	*reader = (struct http_reader){ .ops = ops, .texts = buffer_new() };
	llhttp_init(&reader->parser, type, &settings);
}

void http_reader_free(struct http_reader *reader)
{
	evbuffer_free(reader->texts);
}

static const char *fault_of(struct http_reader *reader, llhttp_errno_t error)
{
	return error == HPE_OK ? NULL : reader->fault ?: llhttp_get_error_reason(&reader->parser) ?: "it is malformed";
}

const char *http_read(struct http_reader *reader, struct cursor bytes)
{
	return fault_of(reader, llhttp_execute(&reader->parser, (const char *)bytes.pos, bytes.left));
}

const char *http_read_end(struct http_reader *reader)
{
	return fault_of(reader, llhttp_finish(&reader->parser));
}

void http_write_framing(struct evbuffer *out, const struct http_head *head)
{
	char length[sizeof("Content-Length: 18446744073709551615\r\n")];
	snprintf(length, sizeof(length), "Content-Length: %" PRIu64 "\r\n", head->length);
	if (head->framing != FRAMING_NONE)
		buffer_add_text(out, head->framing == FRAMING_LENGTH ? length : "Transfer-Encoding: chunked\r\n");
	if (head->keeps_alive == head->is_old)
		buffer_add_text(out, head->keeps_alive ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
	buffer_add_text(out, "\r\n");
}

void http_write_body(struct evbuffer *out, enum http_framing framing, struct cursor bytes)
{
	char size[sizeof("ffffffffffffffff\r\n")];
	bool is_chunk = framing == FRAMING_CHUNKS && bytes.left > 0;
	if (is_chunk)
		buffer_add(out, size, (size_t)snprintf(size, sizeof(size), "%zx\r\n", bytes.left));
	buffer_add(out, bytes.pos, bytes.left);
	if (is_chunk)
		buffer_add_text(out, "\r\n");
}

void http_write_end(struct evbuffer *out, enum http_framing framing)
{
	if (framing == FRAMING_CHUNKS)
		buffer_add_text(out, "0\r\n\r\n");
}
