/* Carries one connection to a secret's host: the guest's side is a socket pair, on which the warden plays the server.
 * The guest's first byte says whether it is TLS. The real server proves itself before the guest hears anything. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/warden/authority.h"
#include "cli/warden/exchange.h"

#define MOST_INTERCEPTS 512
#define FULL_BYTES (128 * KIB)
#define RECORD_BYTES (16 * KIB)
#define STEPS_IN_TURN 64
#define LINGER (5 * SECOND)
#define TLS_HANDSHAKE_RECORD 0x16

struct side {
	int fd;
	SSL *tls;
	struct event *event;
	uint8_t input[RECORD_BYTES];
	struct cursor unread; /* of `input` */
	size_t retried; /* OpenSSL wants a write that had to wait made again as it was */
	bool has_ended, is_ragged, is_deaf;
};

enum stage {
	STAGE_GUESSING,
	STAGE_CONNECTING,
	STAGE_ACCEPTING,
	STAGE_EXCHANGING,
	STAGE_CLOSING, /* all is sent, and what the guest still says is thrown away */
	STAGE_DONE,
};

struct intercept {
	enum stage stage;
	struct side guest, server;
	struct exchange exchange;
	struct event *resume, *linger;
	char host[HOST_SIZE];
};

static uint32_t intercept_count;

static bool has_to_wait(const struct side *side, int result)
{
	int error = side->tls ? SSL_get_error(side->tls, result) : SSL_ERROR_NONE;
	return side->tls ? error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE
			 : result < 0 && errno == EAGAIN;
}

/* The steps return whether they got anywhere. */

static bool receive(struct side *side)
{
	if (side->has_ended || side->unread.left)
		return false;
	ERR_clear_error();
	int count = side->tls ? SSL_read(side->tls, side->input, sizeof(side->input))
			      : (int)read(side->fd, side->input, sizeof(side->input));
	if (count > 0) {
		side->unread = (struct cursor){ side->input, (size_t)count };
	} else if (!has_to_wait(side, count)) {
		side->has_ended = true;
		side->is_ragged = side->tls && !(SSL_get_shutdown(side->tls) & SSL_RECEIVED_SHUTDOWN);
	}
	return count > 0 || side->has_ended;
}

/* A server that has stopped listening may still have answered, so a failure only drops the output. */
static bool transmit(struct side *side, struct evbuffer *output)
{
	size_t length = side->retried ?: min(evbuffer_get_length(output), RECORD_BYTES);
	if (length == 0)
		return false;
	if (side->is_deaf) {
		buffer_clear(output);
		return true;
	}
	const void *bytes = evbuffer_pullup(output, (ssize_t)length);
	ERR_clear_error();
	int count = side->tls ? SSL_write(side->tls, bytes, (int)length) : (int)write(side->fd, bytes, length);
	side->retried = count <= 0 && has_to_wait(side, count) ? length : 0;
	if (count > 0)
		evbuffer_drain(output, (size_t)count);
	side->is_deaf = count <= 0 && !side->retried;
	return !side->retried;
}

static struct cursor take_piece(struct side *side)
{
	struct cursor piece;
	return cursor_take(&side->unread, min(side->unread.left, EXCHANGE_PIECE_BYTES), &piece) ? piece : side->unread;
}

static bool carry_requests(struct intercept *self)
{
	struct exchange *exchange = &self->exchange;
	bool moved = receive(&self->guest);
	while (self->guest.unread.left && exchange_wants_requests(exchange) &&
	       evbuffer_get_length(exchange->to_server) < FULL_BYTES) {
		exchange_from_guest(exchange, take_piece(&self->guest));
		moved = true;
	}
	if (self->guest.has_ended)
		exchange_guest_ended(exchange);
	return transmit(&self->server, exchange->to_server) || moved;
}

static bool carry_responses(struct intercept *self)
{
	struct exchange *exchange = &self->exchange;
	bool moved = !exchange->is_over && receive(&self->server);
	while (self->server.unread.left && evbuffer_get_length(exchange->to_guest) < FULL_BYTES) {
		exchange_from_server(exchange, take_piece(&self->server));
		moved = true;
	}
	if (self->server.has_ended)
		exchange_server_ended(exchange);
	else if (!moved && !self->server.unread.left)
		exchange_server_paused(exchange);
	return transmit(&self->guest, exchange->to_guest) || moved;
}

static void say_goodbye(struct side *side, bool cleanly)
{
	if (side->tls && cleanly && SSL_is_init_finished(side->tls) && !side->is_ragged && !side->is_deaf)
		SSL_shutdown(side->tls);
	SSL_free(TAKE(side->tls));
	shutdown(side->fd, SHUT_WR);
}

/* To close at once with the guest's bytes unread would reset the connection, and lose the end of the response. */
static bool begin_closing(struct intercept *self)
{
	say_goodbye(&self->guest, !self->exchange.is_cut && !self->server.is_ragged);
	say_goodbye(&self->server, true);
	self->stage = STAGE_CLOSING;
	return true;
}

static bool refuse(struct intercept *self, const char *what, const char *why)
{
	exchange_deny(&self->exchange, what, why);
	return begin_closing(self);
}

static bool start_tls(struct intercept *self, struct side *side, SSL *session, enum stage stage)
{
	side->tls = session;
	if (!session || !SSL_set_fd(session, side->fd))
		return begin_closing(self);
	self->stage = stage;
	return true;
}

static bool guess_protocol(struct intercept *self)
{
	uint8_t first;
	ssize_t count = recv(self->guest.fd, &first, 1, MSG_PEEK);
	if (count < 0 && errno == EAGAIN) {
		count = recv(self->server.fd, &first, 1, MSG_PEEK);
		if (count > 0)
			return refuse(self, "a secret's host must speak HTTP",
				      "give the secret a :PORT to free the others");
		return count < 0 && errno == EAGAIN ? false : begin_closing(self);
	}
	if (count <= 0)
		return begin_closing(self);
	if (first == TLS_HANDSHAKE_RECORD)
		return start_tls(self, &self->server, trust_connect(self->host), STAGE_CONNECTING);
	self->exchange.route.is_plain = true;
	self->stage = STAGE_EXCHANGING;
	return true;
}

static const char *tls_failure(void)
{
	return ERR_reason_error_string(ERR_peek_error()) ?: "the connection ended";
}

static bool connect_to_server(struct intercept *self)
{
	ERR_clear_error();
	int result = SSL_do_handshake(self->server.tls);
	if (result == 1)
		return start_tls(self, &self->guest, authority_accept(self->host), STAGE_ACCEPTING);
	if (has_to_wait(&self->server, result))
		return false;
	long verdict = SSL_get_verify_result(self->server.tls);
	if (verdict == X509_V_OK)
		return refuse(self, "TLS with the secret's host failed", tls_failure());
	return refuse(self, "the server's certificate is not trusted (--ca-file adds an authority)",
		      X509_verify_cert_error_string(verdict));
}

static bool accept_guest(struct intercept *self)
{
	ERR_clear_error();
	int result = SSL_do_handshake(self->guest.tls);
	if (result == 1)
		self->stage = STAGE_EXCHANGING;
	return result == 1 || (!has_to_wait(&self->guest, result) && begin_closing(self));
}

static bool carry(struct intercept *self)
{
	bool moved = carry_requests(self);
	moved |= carry_responses(self);
	if (self->guest.is_deaf || (self->exchange.is_over && evbuffer_get_length(self->exchange.to_guest) == 0))
		return begin_closing(self);
	return moved;
}

static bool await_guest(struct intercept *self)
{
	self->guest.unread.left = 0;
	bool moved = receive(&self->guest);
	if (self->guest.has_ended)
		self->stage = STAGE_DONE;
	return moved;
}

static void side_free(struct side *side)
{
	SSL_free(side->tls);
	event_free(side->event);
	close(side->fd);
}

static void intercept_free(struct intercept *self)
{
	side_free(&self->guest);
	side_free(&self->server);
	event_free(self->resume);
	event_free(self->linger);
	exchange_free(&self->exchange);
	free(self);
	intercept_count--;
}

static bool guest_is_gone(const struct intercept *self)
{
	struct pollfd entry = { .fd = self->guest.fd };
	return poll(&entry, 1, 0) > 0;
}

static void on_ready(UNUSED int fd, UNUSED short events, void *argument)
{
	static bool (*const steps[])(struct intercept *) = {
		[STAGE_GUESSING] = guess_protocol, [STAGE_CONNECTING] = connect_to_server,
		[STAGE_ACCEPTING] = accept_guest,  [STAGE_EXCHANGING] = carry,
		[STAGE_CLOSING] = await_guest,
	};
	struct intercept *self = argument;
	int taken = 0;
	while (taken < STEPS_IN_TURN && self->stage != STAGE_DONE && steps[self->stage](self))
		taken++;
	if (self->stage == STAGE_DONE) {
		intercept_free(self);
		return;
	}
	/* Events come only on a change, and to be made active would run ahead of the other connections. */
	struct timeval linger = timeval_of(LINGER);
	if (taken == STEPS_IN_TURN)
		event_add(self->resume, &(struct timeval){ 0 });
	else if (!evtimer_pending(self->linger, NULL) && guest_is_gone(self))
		event_add(self->linger, &linger);
}

/* What the guest sent before it went has had its time to reach the server. */
static void on_linger_over(UNUSED int fd, UNUSED short events, void *self)
{
	intercept_free(self);
}

static void watch(struct intercept *self, struct side *side, int fd)
{
	side->fd = fd;
	side->event = warden_event(fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_ready, self);
	event_add(side->event, NULL);
}

int secrets_intercept(int server, const char *host, uint16_t port)
{
	int ends[2];
	if (!secrets_cover(&(struct secret_route){ host, port, false }))
		return server;
	if (intercept_count == MOST_INTERCEPTS ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
		close(server);
		return -1;
	}
	struct intercept *self = warden_alloc(sizeof(*self));
	intercept_count++;
	strncat(self->host, host, sizeof(self->host) - 1);
	exchange_init(&self->exchange, (struct secret_route){ self->host, port, false });
	setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	self->linger = warden_event(-1, 0, on_linger_over, self);
	self->resume = warden_event(-1, 0, on_ready, self);
	watch(self, &self->server, server);
	watch(self, &self->guest, ends[0]);
	return ends[1];
}
