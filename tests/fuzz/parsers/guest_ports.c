/* A target for the heads that kordon serve reads on the way to a guest's port and back. */
#include "cli/serve/ports.c" /* NOLINT(bugprone-suspicious-include) */
#include "tests/fuzz/parsers/api.h"

struct serve_settings serving = { .domain = "localhost:1", .patience = SECOND };
static struct box only_box = { SOME_ID, SOME_TOKEN };

void server_begin(void)
{
	put_file("/key", bytes_of(SOME_KEY));
	key_load("/key");
}

struct box *box_find(const char *id)
{
	return strcmp(id, only_box.id) == 0 ? &only_box : NULL;
}

struct box *box_ref(struct box *box)
{
	return box;
}

void box_unref(UNUSED struct box *box)
{
}

struct box_list boxes_all(void)
{
	static struct box *items[] = { &only_box };
	return (struct box_list){ items, ARRAY_SIZE(items) };
}

void box_list_free(UNUSED struct box_list *list)
{
}

struct json_object *box_record(UNUSED struct box *box)
{
	return json_tokener_parse(JSON({ "metadata" : { "a" : "b" }, "startedAt" : 2000000000000000000 }));
}

int box_enter(UNUSED struct request *request, UNUSED struct box *box)
{
	return file_of(bytes_of(""));
}

static void seed_exchange(const char *request, const char *response)
{
	seed_piece(request, strlen(request));
	seed_piece(response, strlen(response));
	seed_end();
}

static void seed_guest_ports(void)
{
	seed_exchange("POST / HTTP/1.1\r\nHost: 80-" SOME_ID ".localhost:1\r\nX-API-Key: " SOME_KEY
		      "\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\na",
		      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nbody");
	seed_exchange("GET / HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: " SOME_ID
		      "\r\nE2b-Sandbox-Port: 80\r\nUpgrade: a\r\nAuthorization: Bearer " SOME_KEY "\r\n\r\n",
		      "HTTP/1.1 101 Switching\r\nUpgrade: a\r\n\r\nbytes");
}

/* Returns the server's end of a connection on which the peer has sent all that it will. */
static int peer_that_sent(struct cursor bytes, int *peer)
{
	int ends[2];
	ASSERT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	ASSERT(send_all(ends[0], bytes.pos, bytes.left) && shutdown(ends[0], SHUT_WR) == 0);
	*peer = ends[0];
	return ends[1];
}

/* The head that a peer got must be one that the server itself would take, unless it has grown too large. */
static void check_head(int peer, bool is_request)
{
	AUTO_MEMORY struct head *head = zeroed(sizeof(*head));
	int err = head_read(head, peer, 0);
	ASSERT(err == 0 || err == -E2BIG);
	if (err < 0)
		return;
	AUTO_MEMORY char *key = head_value(head, "X-API-Key"), *connection = head_value(head, "Connection");
	ASSERT(is_request ? !is_key(key) : status_in(head) >= MHD_HTTP_CONTINUE);
	ASSERT(connection ? is_listed(connection, "close Upgrade") : !is_request && status_in(head) < MHD_HTTP_OK);
}

static void fuzz_guest_ports(struct cursor input)
{
	struct cursor request, response;
	int client, guest;
	if (!next_piece(&input, &request) || !next_piece(&input, &response))
		return;
	server_begin();
	AUTO_MEMORY struct visit *visit = zeroed(sizeof(*visit));
	visit->client = peer_that_sent(request, &client);
	visit->guest = peer_that_sent(response, &guest);
	if (admit(visit)) {
		pass_response_head(visit);
		pass_request(visit);
		check_head(guest, true);
	}
	check_head(client, false);
}
FUZZ_TARGET(guest_ports)
