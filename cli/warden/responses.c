/* Writes the responses of a secret's host anew without the values, and withholds any that it cannot search. */
#include <stdlib.h>

#include "cli/warden/exchange.h"

#define WITHHELD "withheld a response that could hide a secret"
#define INFLATED_PIECE_BYTES (16 * KIB)
/* zlib's number for the largest window, after a header of either gzip or zlib. */
#define ANY_HEADER (32 + MAX_WBITS)

static const char unasked[] = "nobody asked for it", damaged[] = "its compressed body is damaged";

static struct exchange *exchange_of(struct http_reader *reader)
{
	return container_of(reader, struct exchange, responses);
}

void exchange_stop_inflating(struct exchange *exchange)
{
	if (exchange->inflater)
		inflateEnd(exchange->inflater);
	free(TAKE(exchange->inflater));
}

/* Some servers compress although they were asked not to. */
static const char *prepare_to_decode(struct exchange *exchange, const struct http_head *head)
{
	for (const struct http_header *header = head->headers; header && header < head->headers + head->header_count;
	     header++) {
		if (!header_is(header->name, "content-encoding") || !*header->value ||
		    header_is(header->value, "identity"))
			continue;
		if (exchange->inflater || !header_is(header->value, "gzip x-gzip deflate"))
			return "it is compressed with something other than gzip or deflate";
		exchange->inflater = warden_alloc(sizeof(*exchange->inflater));
		exchange->inflater_is_whole = true;
		if (inflateInit2(exchange->inflater, ANY_HEADER) != Z_OK)
			die("the warden is out of memory");
	}
	return NULL;
}

static void write_head(struct exchange *exchange, const struct http_head *head)
{
	struct evbuffer *out = exchange->to_guest;
	scrub_text(head->subject);
	evbuffer_add_printf(out, "HTTP/1.%d %03u %s\r\n", !head->is_old, head->status, head->subject);
	for (const struct http_header *header = head->headers; header && header < head->headers + head->header_count;
	     header++) {
		/* The warden can give neither ranges nor other protocols. */
		if (header_is(header->name, "accept-ranges alt-svc") ||
		    (exchange->inflater && header_is(header->name, "content-encoding")))
			continue;
		scrub_text(header->name);
		scrub_text(header->value);
		evbuffer_add_printf(out, "%s: %s\r\n", header->name, header->value);
	}
	http_write_framing(out, head);
}

static const char *on_head(struct http_reader *reader, const struct http_head *head)
{
	struct exchange *exchange = exchange_of(reader);
	uint8_t awaited;
	if (exchange->is_over || evbuffer_copyout(exchange->awaited, &awaited, 1) != 1)
		return unasked;
	if (head->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
		return "it leaves HTTP";
	if (head->status == HTTP_STATUS_PARTIAL_CONTENT || head->status == HTTP_STATUS_IM_USED)
		return "it is only a part of the whole";
	exchange->is_interim = head->status < HTTP_STATUS_OK;
	reader->skips_body = exchange->is_interim || (awaited & AWAITED_HEAD) ||
			     head->status == HTTP_STATUS_NO_CONTENT || head->status == HTTP_STATUS_NOT_MODIFIED;
	const char *fault = reader->skips_body ? NULL : prepare_to_decode(exchange, head);
	if (fault)
		return fault;

	struct http_head sent = *head;
	if (exchange->inflater)
		sent.framing = head->is_old || (awaited & AWAITED_OLD) ? FRAMING_NONE : FRAMING_CHUNKS;
	bool ends_with_connection =
		!reader->skips_body && (sent.framing == FRAMING_NONE || head->framing == FRAMING_NONE);
	bool answers_last = exchange->is_last_request && evbuffer_get_length(exchange->awaited) == 1;
	if (!exchange->is_interim)
		sent.keeps_alive &= !ends_with_connection && !answers_last;
	exchange->is_last_response = !exchange->is_interim && !sent.keeps_alive;
	exchange->response_framing = reader->skips_body ? FRAMING_NONE : sent.framing;
	exchange->has_sent_head = true;
	write_head(exchange, &sent);
	return NULL;
}

static void pass_on(struct exchange *exchange, struct cursor bytes)
{
	http_write_body(exchange->to_guest, exchange->response_framing,
			scrub_more(&exchange->scrubber, bytes.pos, bytes.left));
}

/* One gzip stream may follow another. */
static const char *inflate_and_pass_on(struct exchange *exchange, struct cursor bytes)
{
	z_stream *stream = exchange->inflater;
	uint8_t inflated[INFLATED_PIECE_BYTES];
	stream->next_in = (uint8_t *)bytes.pos;
	stream->avail_in = (unsigned)bytes.left;
	for (bool has_more = bytes.left > 0; has_more;) {
		stream->next_out = inflated;
		stream->avail_out = sizeof(inflated);
		int result = inflate(stream, Z_SYNC_FLUSH);
		if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
			return damaged;
		pass_on(exchange, (struct cursor){ inflated, sizeof(inflated) - stream->avail_out });
		exchange->inflater_is_whole = result == Z_STREAM_END;
		has_more = stream->avail_in > 0 || (stream->avail_out == 0 && result != Z_STREAM_END);
		if (result == Z_STREAM_END)
			inflateReset(stream);
	}
	return NULL;
}

static const char *on_body(struct http_reader *reader, struct cursor bytes)
{
	struct exchange *exchange = exchange_of(reader);
	if (exchange->inflater)
		return inflate_and_pass_on(exchange, bytes);
	pass_on(exchange, bytes);
	return NULL;
}

static const char *on_end(struct http_reader *reader)
{
	struct exchange *exchange = exchange_of(reader);
	if (exchange->inflater && !exchange->inflater_is_whole)
		return damaged;
	exchange_stop_inflating(exchange);
	http_write_body(exchange->to_guest, exchange->response_framing, scrub_rest(&exchange->scrubber));
	http_write_end(exchange->to_guest, exchange->response_framing);
	exchange->has_sent_head = false;
	if (!exchange->is_interim)
		evbuffer_drain(exchange->awaited, 1);
	if (exchange->is_last_response)
		exchange->is_over = exchange->takes_no_more = true;
	exchange_settle(exchange);
	return NULL;
}

const struct http_ops response_ops = { on_head, on_body, on_end };

void exchange_from_server(struct exchange *exchange, struct cursor bytes)
{
	const char *fault = exchange->is_over ? NULL : http_read(&exchange->responses, bytes);
	if (!fault || exchange->is_over)
		return;
	/* Such as the 408 with which some servers close an idle connection. */
	if (fault == unasked) {
		exchange->is_over = exchange->takes_no_more = true;
		return;
	}
	exchange_deny(exchange, WITHHELD, fault);
	exchange_answer(exchange, "502 Bad Gateway", WITHHELD, fault);
}

void exchange_server_paused(struct exchange *exchange)
{
	if (!exchange->is_over)
		http_write_body(exchange->to_guest, exchange->response_framing, scrub_pause(&exchange->scrubber));
}

void exchange_server_ended(struct exchange *exchange)
{
	if (exchange->is_over)
		return;
	exchange->is_cut = http_read_end(&exchange->responses) != NULL;
	exchange->is_over = exchange->takes_no_more = true;
}
