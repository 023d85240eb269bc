/* Guest ports. They have a listener of their own, with no API behind it, so a guest's page never shares an origin with
 * that. A connection carries one request, or one upgrade, since the next might be meant for another sandbox. */
#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/serve/boxes.h"
#include "cli/serve/head.h"
#include "cli/warden/hosts.h"
#include "platform/base/host.h"

#define MOST_VISITS 4096
#define MOST_VISITS_EACH 256
#define PAUSE_AFTER_ERROR_MS 100
/* For the client to close first. If we did, with its bytes unread, the reset could overtake the answer. */
#define LINGER_SECONDS 2
#define TRAFFIC_HEADER "E2B-Traffic-Access-Token"
#define CLOSE "Connection: close\r\n"

struct visit {
	int client, guest;
	struct box *box;
	uint16_t port;
	bool asks_upgrade;
	struct head request, response;
};

static unsigned visit_count;

static bool turn_away(const struct visit *visit, unsigned status, const char *cause)
{
	AUTO_MEMORY char *body = format_string("{\"code\":%u,\"message\":\"%s\"}", status, cause);
	AUTO_MEMORY char *answer = format_string("HTTP/1.1 %u %s\r\n" CLOSE
						 "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
						 status, MHD_get_reason_phrase_for(status), strlen(body), body);
	UNUSED bool is_sent = send_all(visit->client, answer, strlen(answer));
	return false;
}

static bool has_our_domain(const char *rest)
{
	size_t length = strcspn(serving.domain, ":");
	return strncasecmp(rest, serving.domain, length) == 0 && (!rest[length] || rest[length] == ':');
}

/* From a Host like PORT-ID.DOMAIN or, where no such name resolves, from two headers. */
static bool find_destination(struct visit *visit)
{
	AUTO_MEMORY char *host = head_value(&visit->request, "Host") ?: zeroed(1);
	AUTO_MEMORY char *given_id = head_value(&visit->request, "E2b-Sandbox-Id");
	AUTO_MEMORY char *given_port = head_value(&visit->request, "E2b-Sandbox-Port");
	char *port = given_port, *id = given_id, *rest = host;
	if (!id || !port || !is_own_host(host)) {
		port = strsep(&rest, "-");
		id = strsep(&rest, ".");
		if (!rest || !has_our_domain(rest))
			return turn_away(visit, MHD_HTTP_FORBIDDEN,
					 "the Host must be PORT-ID and the server's --domain");
	}
	uint64_t number;
	if (!parse_number(port, UINT16_MAX, &number) || number == 0)
		return turn_away(visit, MHD_HTTP_BAD_REQUEST, "the port must be a number from 1 to 65535");
	visit->port = (uint16_t)number;
	visit->box = box_find(id);
	return visit->box || turn_away(visit, MHD_HTTP_BAD_GATEWAY, "there is no such sandbox");
}

static bool admit(struct visit *visit)
{
	int err = head_read(&visit->request, visit->client, host_monotonic() + serving.patience);
	if (err == -ETIMEDOUT)
		return turn_away(visit, MHD_HTTP_REQUEST_TIMEOUT, "the request did not arrive in time");
	if (err == -E2BIG)
		return turn_away(visit, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are too large");
	if (err < 0)
		return turn_away(visit, MHD_HTTP_BAD_REQUEST, "that is not an HTTP/1 request");
	if (!find_destination(visit))
		return false;
	AUTO_MEMORY char *token = head_value(&visit->request, TRAFFIC_HEADER);
	AUTO_MEMORY char *upgrade = head_value(&visit->request, "Upgrade");
	visit->asks_upgrade = upgrade != NULL;
	return !visit->box->traffic_token[0] || secrets_match(token, visit->box->traffic_token) ||
	       turn_away(visit, MHD_HTTP_FORBIDDEN, "the sandbox's " TRAFFIC_HEADER " is missing or wrong");
}

static bool is_about_connection(const char *name, UNUSED const char *value)
{
	return strcasecmp(name, "Connection") == 0 || strcasecmp(name, "Keep-Alive") == 0;
}

/* A client that is set up for the API may send the key everywhere. */
static bool is_not_for_guest(const char *name, const char *value)
{
	const char *last_word = strrchr(value, ' ');
	return is_about_connection(name, value) || strcasecmp(name, TRAFFIC_HEADER) == 0 ||
	       is_key(last_word ? last_word + 1 : value);
}

/* What came after the head, and then all the rest, in the head's buffer. Once `to` takes no more, it is dropped. */
static void pass_rest(struct head *head, int from, int to, bool drains)
{
	bool is_open = send_all(to, head->bytes + head->length, head->filled - head->length);
	for (ssize_t length; (is_open || drains) && (length = recv(from, head->bytes, sizeof(head->bytes), 0)) > 0;)
		is_open = is_open && send_all(to, head->bytes, (size_t)length);
}

static void *pass_request(void *argument)
{
	struct visit *visit = argument;
	if (head_send(&visit->request, visit->guest, is_not_for_guest,
		      visit->asks_upgrade ? "Connection: Upgrade\r\n" : CLOSE))
		pass_rest(&visit->request, visit->client, visit->guest, true);
	shutdown(visit->guest, SHUT_RDWR);
	return NULL;
}

/* 0 if it is no response. */
static uint64_t status_in(const struct head *head)
{
	size_t start = strlen("HTTP/1.1 "), digits = strlen("200");
	uint64_t status;
	bool is_valid =
		head->length > start + digits && starts_with(head->bytes, "HTTP/1.") && head->bytes[start - 1] == ' ' &&
		strchr(" \r", head->bytes[start + digits]) &&
		decimal_parse((struct cursor){ (const uint8_t *)head->bytes + start, digits }, UINT16_MAX, &status);
	return is_valid ? status : 0;
}

static bool pass_response_head(struct visit *visit)
{
	for (;;) {
		int err = head_read(&visit->response, visit->guest, FOREVER);
		if (err == -EPIPE)
			return turn_away(visit, MHD_HTTP_BAD_GATEWAY, "nothing answers at that port of the sandbox");
		uint64_t status = err < 0 ? 0 : status_in(&visit->response);
		bool switches = status == MHD_HTTP_SWITCHING_PROTOCOLS, is_interim = status < MHD_HTTP_OK && !switches;
		if (status < MHD_HTTP_CONTINUE || (switches && !visit->asks_upgrade))
			return turn_away(visit, MHD_HTTP_BAD_GATEWAY, "the sandbox's answer is not HTTP/1");
		if (!head_send(&visit->response, visit->client, is_about_connection,
			       switches	    ? "Connection: Upgrade\r\n"
			       : is_interim ? ""
					    : CLOSE))
			return false;
		if (!is_interim)
			return true;
	}
}

static void relay(struct visit *visit)
{
	pthread_t inward;
	if (pthread_create(&inward, NULL, pass_request, visit) != 0) {
		turn_away(visit, MHD_HTTP_SERVICE_UNAVAILABLE, "the server cannot start a thread");
		return;
	}
	if (pass_response_head(visit))
		pass_rest(&visit->response, visit->guest, visit->client, false);
	shutdown(visit->guest, SHUT_RDWR);
	shutdown(visit->client, SHUT_WR);
	struct timespec soon = { .tv_sec = wall_clock() / SECOND + LINGER_SECONDS };
	if (pthread_timedjoin_np(inward, NULL, &soon) == 0)
		return;
	shutdown(visit->client, SHUT_RDWR);
	pthread_join(inward, NULL);
}

static bool dial(struct visit *visit, int keeper)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return false;
	visit->guest = ends[0];
	struct descriptors fds = descriptors_of(BOOT_FD_CONTROL, ends[1]);
	bool is_sent = fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0 &&
		       command_send(keeper, (struct control_command){ .kind = COMMAND_TUNNEL, .port = visit->port },
				    &fds) == 0;
	descriptors_close(&fds);
	return is_sent;
}

static void enter(struct visit *visit)
{
	/* It takes the refusal, which is not in this listener's form. */
	struct request unheard = { 0 };
	AUTO_CLOSE int keeper = box_enter(&unheard, visit->box);
	if (unheard.response)
		MHD_destroy_response(unheard.response);
	if (keeper >= 0 && dial(visit, keeper))
		relay(visit);
	else
		turn_away(visit, MHD_HTTP_BAD_GATEWAY, "the sandbox is not running");
}

static void visit_free(struct visit *visit)
{
	close(visit->client);
	host_close(visit->guest);
	box_unref(visit->box);
	free(visit);
	__atomic_sub_fetch(&visit_count, 1, __ATOMIC_RELAXED);
}

static void *serve_visit(void *argument)
{
	struct visit *visit = argument;
	if (admit(visit)) {
		if (__atomic_add_fetch(&visit->box->tunnels, 1, __ATOMIC_RELAXED) <= MOST_VISITS_EACH)
			enter(visit);
		else
			turn_away(visit, MHD_HTTP_TOO_MANY_REQUESTS, "the sandbox has too many connections");
		__atomic_sub_fetch(&visit->box->tunnels, 1, __ATOMIC_RELAXED);
	}
	visit_free(visit);
	return NULL;
}

static void *accept_visits(void *argument)
{
	for (int listener = (int)(intptr_t)argument;;) {
		int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (client < 0) {
			poll(NULL, 0, errno == ECONNABORTED ? 0 : PAUSE_AFTER_ERROR_MS);
			continue;
		}
		struct visit *visit = zeroed(sizeof(*visit));
		visit->client = client;
		visit->guest = -1;
		if (__atomic_add_fetch(&visit_count, 1, __ATOMIC_RELAXED) > MOST_VISITS ||
		    !thread_start(serve_visit, visit)) {
			turn_away(visit, MHD_HTTP_SERVICE_UNAVAILABLE, "the server has too many connections");
			visit_free(visit);
		}
	}
	return NULL;
}

void ports_start(int listener)
{
	if (!thread_start(accept_visits, (void *)(intptr_t)listener))
		die("cannot start a thread");
}
