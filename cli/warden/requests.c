/* Checks the guest's requests to a secret's host, and writes them anew with the values in their headers. */
#include <stdlib.h>

#include "cli/audit/audit.h"
#include "cli/warden/exchange.h"
#include "cli/warden/hosts.h"

#define MOST_AWAITED 64
#define REFUSED_REQUEST "refused a request to a secret's host"

/* With these the server would send a value compressed, in pieces or in another encoding, where no search finds it. */
static const char dropped_headers[] = "accept-encoding accept-charset a-im range if-range request-range";

static struct exchange *exchange_of(struct http_reader *reader)
{
	return container_of(reader, struct exchange, requests);
}

static bool is_route_host(const struct secret_route *route, const char *claim)
{
	struct cursor host, port;
	uint64_t number;
	if (host_split(cursor_of_text(claim), &host, &port) &&
	    !(decimal_parse(port, UINT16_MAX, &number) && number == route->port))
		return false;
	char name[HOST_SIZE];
	struct ip_address address;
	if (address_parse(host, &address))
		return strcmp(address_text(address).text, route->host) == 0;
	return name_parse(host, name) && strcmp(name, route->host) == 0;
}

static const char *check(const struct secret_route *route, const struct http_head *head)
{
	uint32_t hosts = 0;
	for (const struct http_header *header = head->headers; header && header < head->headers + head->header_count;
	     header++)
		if (header_is(header->name, "host") && (hosts++ || !is_route_host(route, header->value)))
			return "its Host header is not the secret's host";
	if (hosts == 0)
		return "it has no Host header";
	if (is_listed(head->method, "CONNECT TRACE"))
		return "CONNECT and TRACE could give a value away";
	if ((head->subject[0] != '/' && strcmp(head->subject, "*") != 0) || strchr(head->subject, '\t'))
		return "its target is not a path";
	return NULL;
}

static void write_headers(struct exchange *exchange, const struct http_head *head, struct evbuffer *out)
{
	struct strings used = { 0 };
	for (const struct http_header *header = head->headers; header && header < head->headers + head->header_count;
	     header++) {
		if (header_is(header->name, dropped_headers))
			continue;
		buffer_add_text(out, header->name);
		buffer_add_text(out, ": ");
		if (header_is(header->name, "host"))
			buffer_add_text(out, header->value);
		else
			secrets_fill_header(&exchange->route, header->name, header->value, out, &used);
		buffer_add_text(out, "\r\n");
	}
	buffer_add_text(out, "Accept-Encoding: identity\r\n");
	/* A query may hold credentials of another kind. */
	*strchrnul(head->subject, '?') = '\0';
	if (used.count)
		audit_secret_use(used, exchange->route.host, exchange->route.port, head->method, head->subject);
	free(used.items);
}

static const char *on_head(struct http_reader *reader, const struct http_head *head)
{
	struct exchange *exchange = exchange_of(reader);
	const char *fault = exchange->takes_no_more ? "it follows the last" : check(&exchange->route, head);
	if (fault)
		return fault;
	/* A server that ignores such a body would take it for a request, and the next one's headers for its body. */
	bool has_odd_body = is_listed(head->method, "GET HEAD") && (head->framing == FRAMING_CHUNKS || head->length);
	struct http_head sent = *head;
	sent.keeps_alive &= !has_odd_body;
	exchange->is_last_request = !sent.keeps_alive;
	exchange->request_framing = head->framing;

	struct evbuffer *out = buffer_new();
	buffer_add_text(out, head->method);
	buffer_add_text(out, " ");
	buffer_add_text(out, head->subject);
	buffer_add_text(out, head->is_old ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n");
	write_headers(exchange, head, out);
	http_write_framing(out, &sent);
	evbuffer_add_buffer(exchange->to_server, out);
	evbuffer_free(out);

	uint8_t awaited = (strcmp(head->method, "HEAD") == 0 ? AWAITED_HEAD : 0) | (head->is_old ? AWAITED_OLD : 0);
	buffer_add(exchange->awaited, &awaited, 1);
	exchange->in_request_body = true;
	return NULL;
}

static const char *on_body(struct http_reader *reader, struct cursor bytes)
{
	http_write_body(exchange_of(reader)->to_server, exchange_of(reader)->request_framing, bytes);
	return NULL;
}

static const char *on_end(struct http_reader *reader)
{
	struct exchange *exchange = exchange_of(reader);
	http_write_end(exchange->to_server, exchange->request_framing);
	exchange->in_request_body = false;
	exchange->takes_no_more = exchange->is_last_request;
	return NULL;
}

void exchange_init(struct exchange *exchange, struct secret_route route)
{
	static const struct http_ops request_ops = { on_head, on_body, on_end };
	*exchange = (struct exchange){ route, buffer_new(), buffer_new(), .awaited = buffer_new() };
	http_reader_init(&exchange->requests, HTTP_REQUEST, &request_ops);
	http_reader_init(&exchange->responses, HTTP_RESPONSE, &response_ops);
}

void exchange_free(struct exchange *exchange)
{
	http_reader_free(&exchange->requests);
	http_reader_free(&exchange->responses);
	evbuffer_free(exchange->to_server);
	evbuffer_free(exchange->to_guest);
	evbuffer_free(exchange->awaited);
	scrubber_free(&exchange->scrubber);
	exchange_stop_inflating(exchange);
}

void exchange_deny(const struct exchange *exchange, const char *what, const char *why)
{
	char *text = format_string("%s: %s", what, why);
	warden_deny(DENIED_REQUEST, host_port_text(exchange->route.host, exchange->route.port).text, text);
	free(text);
}

void exchange_answer(struct exchange *exchange, const char *status, const char *what, const char *why)
{
	exchange->is_over = exchange->takes_no_more = true;
	exchange->is_cut = exchange->has_sent_head;
	if (exchange->is_cut)
		return;
	char *body = format_string("kordon: %s: %s\n", what, why);
	evbuffer_add_printf(exchange->to_guest, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\n", status);
	http_write_framing(exchange->to_guest,
			   &(struct http_head){ .framing = FRAMING_LENGTH, .length = strlen(body) });
	buffer_add_text(exchange->to_guest, body);
	free(body);
}

void exchange_settle(struct exchange *exchange)
{
	/* No response can be expected to a request that broke off in its body. */
	size_t unanswerable = exchange->refusal && exchange->in_request_body;
	if (exchange->is_over || !exchange->takes_no_more || evbuffer_get_length(exchange->awaited) > unanswerable)
		return;
	if (exchange->refusal)
		exchange_answer(exchange, "403 Forbidden", REFUSED_REQUEST, exchange->refusal);
	exchange->is_over = true;
}

bool exchange_wants_requests(const struct exchange *exchange)
{
	return !exchange->takes_no_more &&
	       (exchange->in_request_body || evbuffer_get_length(exchange->awaited) < MOST_AWAITED);
}

void exchange_from_guest(struct exchange *exchange, struct cursor bytes)
{
	const char *fault = exchange->takes_no_more ? NULL : http_read(&exchange->requests, bytes);
	if (fault && !exchange->takes_no_more) {
		exchange_deny(exchange, REFUSED_REQUEST, fault);
		exchange->refusal = fault;
		exchange->takes_no_more = true;
	}
	exchange_settle(exchange);
}

void exchange_guest_ended(struct exchange *exchange)
{
	if (!exchange->takes_no_more && exchange->in_request_body)
		exchange->refusal = "its body was cut short";
	exchange->takes_no_more = true;
	exchange_settle(exchange);
}
