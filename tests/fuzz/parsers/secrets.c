/* Targets for the connection to a secret's host. Whatever the guest and the server say, no value may reach the guest.
 * The rest of the warden is left out, so this file stands in for what the exchange calls there. */
#include <stdlib.h>

#include "cli/audit/audit.h"
#include "cli/warden/authority.h"
#include "cli/warden/exchange.h"
#include "cli/warden/warden.h"
#include "tests/fuzz/parsers/fuzz.h"

#define VALUE "value/of-the-secret"
#define PLACEHOLDER "kordon-secret-KEY-placeholder"
#define PORT 443

static void check_clean(const void *bytes, size_t length)
{
	ASSERT(length == 0 || !memmem(bytes, length, VALUE, strlen(VALUE)));
}

void *warden_alloc(size_t size)
{
	return calloc(1, size);
}

void warden_deny(UNUSED enum denial_kind kind, UNUSED const char *target, const char *why)
{
	check_clean(why, strlen(why));
}

void audit_secret_use(struct strings names, UNUSED const char *host, UNUSED uint16_t port, UNUSED const char *method,
		      UNUSED const char *path)
{
	ASSERT(names.count == 1);
}

const char *authority_start(UNUSED struct rule_list hosts, UNUSED const char *id, UNUSED int seed_fd)
{
	return "";
}

void trust_start(UNUSED const char *roots, UNUSED struct strings ca_files)
{
}

static void start_secrets(void)
{
	static const char plan[] = "{\"secrets\":{\"specs\":[\"KEY@api.test\"],\"values\":{\"KEY\":\"" VALUE "\"}}}";
	static struct json_object *answer;
	if (!answer)
		secrets_start(field_parse(plan, strlen(plan), "the plan"), &(struct descriptors){ 0 },
			      answer = json_object_new_object());
}

enum turn {
	GUEST_SENDS,
	SERVER_SENDS,
	SERVER_ECHOES, /* what it has been sent */
	SERVER_PAUSES,
	GUEST_ENDS,
	SERVER_ENDS,
	TURNS
};

static void seed_turn(uint8_t turn, const char *text)
{
	seed_put(&turn, 1);
	seed_piece(text, strlen(text));
}

static void seed_compressed(void)
{
	uint8_t bytes[KIB];
	uLongf length = sizeof(bytes);
	ASSERT(compress(bytes, &length, (const uint8_t *)VALUE, strlen(VALUE)) == Z_OK);
	seed_turn(SERVER_SENDS, "HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n");
	seed_put(&(uint8_t){ SERVER_SENDS }, 1);
	seed_piece(bytes, length);
	seed_turn(SERVER_ENDS, "");
}

static void seed_exchange(void)
{
	static const char *const requests[] = {
		"GET /?q HTTP/1.1\r\nHost: api.test\r\nAuthorization: Bearer " PLACEHOLDER "\r\nRange: 1-\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: api.test:443\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nA: "
		"b\r\n\r\n",
		"PUT / HTTP/1.0\r\nHost: api.test\r\nAuthorization: Basic dTpw\r\nContent-Length: 1\r\n\r\nx",
		"HEAD / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n",
	};
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		seed_turn(GUEST_SENDS, requests[i]);
		seed_turn(GUEST_SENDS, requests[0]);
		seed_turn(SERVER_SENDS, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 " VALUE "\r\nA: " VALUE
					"\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nval\r\n");
		seed_turn(SERVER_PAUSES, "");
		seed_turn(SERVER_SENDS, "10\r\nue/of-the-secret\r\n0\r\nA: " VALUE "\r\n\r\n");
		seed_compressed();
		seed_end();
	}
	seed_turn(GUEST_SENDS, requests[0]);
	seed_turn(SERVER_SENDS, "HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\n");
	seed_turn(SERVER_ECHOES, "");
	seed_end();
}

static void take_turn(struct exchange *exchange, enum turn turn, struct cursor piece)
{
	uint8_t echo[EXCHANGE_PIECE_BYTES];
	if (turn == SERVER_ECHOES)
		piece = (struct cursor){ echo, (size_t)evbuffer_remove(exchange->to_server, echo, sizeof(echo)) };
	if (turn == GUEST_SENDS && piece.left && exchange_wants_requests(exchange))
		exchange_from_guest(exchange, piece);
	else if ((turn == SERVER_SENDS || turn == SERVER_ECHOES) && piece.left)
		exchange_from_server(exchange, piece);
	else if (turn == SERVER_PAUSES)
		exchange_server_paused(exchange);
	else if (turn == GUEST_ENDS)
		exchange_guest_ended(exchange);
	else if (turn == SERVER_ENDS)
		exchange_server_ended(exchange);
}

static void fuzz_exchange(struct cursor input)
{
	struct exchange exchange;
	uint8_t turn;
	start_secrets();
	exchange_init(&exchange, (struct secret_route){ "api.test", PORT });
	for (struct cursor piece;
	     cursor_read(&input, &turn, 1) && next_piece(&input, &piece) && piece.left <= EXCHANGE_PIECE_BYTES;)
		take_turn(&exchange, turn % TURNS, piece);
	check_clean(evbuffer_pullup(exchange.to_guest, -1), evbuffer_get_length(exchange.to_guest));
	exchange_free(&exchange);
}
FUZZ_TARGET(exchange)

/* An empty piece is a pause. */
static void seed_scrubber(void)
{
	static const char *const pieces[] = { VALUE " va", "", "lue/of-the-secret\nvalue", "%2Fof-the-secret val" };
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		seed_piece(pieces[i], strlen(pieces[i]));
	seed_end();
}

static void fuzz_scrubber(struct cursor input)
{
	struct scrubber scrubber = { 0 };
	struct evbuffer *out = buffer_new();
	struct cursor piece, given;
	size_t length = 0;
	start_secrets();
	for (; next_piece(&input, &piece); length += piece.left) {
		given = piece.left ? scrub_more(&scrubber, piece.pos, piece.left) : scrub_pause(&scrubber);
		buffer_add(out, given.pos, given.left);
	}
	given = scrub_rest(&scrubber);
	buffer_add(out, given.pos, given.left);
	ASSERT(evbuffer_get_length(out) == length);
	check_clean(evbuffer_pullup(out, -1), length);
	evbuffer_free(out);
	scrubber_free(&scrubber);
}
FUZZ_TARGET(scrubber)
