/* What the parts of the warden's network need of each other. */
#pragma once

#include <sys/socket.h>

#include "cli/warden/proxy.h"
#include "cli/warden/specs.h"
#include "cli/warden/warden.h"
#include "net/egress/protocol.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
/* What a guest is told of a denial, as by a prohibiting route. */
#define DENIED_ERROR EACCES

/* egress.c */

extern struct rules current_rules;
extern struct proxy upstream_proxy;

/* sockets.c */

struct host_address {
	socklen_t length;
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	};
};

struct host_address host_address_of(struct endpoint_address endpoint);
struct endpoint_address endpoint_address_of(const struct host_address *address);
/* A socket that is connected or on its way, or -errno. */
int socket_dial(struct endpoint_address to, int type);
void socket_switch_on(int fd, int level, int option);
/* Closes it so that a TCP peer gets a reset. */
void socket_abort(int fd);

/* link.c */

/* Takes the socket. */
void link_start(int socket);
/* Serves the requests that have come. It frees no stream. */
void link_catch_up(void);
/* Takes `socket`, which may be -1. It goes along, but after an EGRESS_RESET is closed instead. */
void link_send(const struct egress_message *message, int socket);
/* Drops it if there is no room. */
void link_send_datagram(const struct ip_flow *flow, struct cursor data, int error);
void link_tell_loopback(void);

/* resolve.c: it asks of any name, so check the rules first. */

#define MOST_ADDRESSES 8

struct addresses {
	uint32_t count;
	bool are_given; /* by --add-host */
	struct ip_address items[MOST_ADDRESSES];
};

/* `error` is 0, -ENOENT for a name that does not exist, or -EAGAIN. */
typedef void resolved(void *context, const struct addresses *addresses, int error);

void resolve_start(struct field plan);
/* None for a name that --add-host does not give. */
struct addresses resolve_given(const char *name);
/* Calls `done` once, perhaps before it returns. */
void resolve(const char *name, resolved *done, void *context);

/* admit.c: applies the rules to the sentry's requests, and reports denials. */

void admit_lookup(const struct egress_message *request);

struct admission {
	struct destination to;
	struct addresses addresses; /* those that are allowed; none if `by_proxy` */
	bool by_proxy;
	/* `error` is 0 or -errno, and then -DENIED_ERROR if the rules refused it. */
	void (*done)(struct admission *admission, int error);
};

/* Calls `done` once, perhaps before it returns. */
void admit(struct admission *admission, const struct egress_message *request, bool is_stream);
/* For one that was admitted, and whose `to.address` is the one in use. */
bool is_still_allowed(const struct admission *admission);

/* dial.c */

/* Answers an EGRESS_CONNECT, now or later. */
void dial(const struct egress_message *request);

/* stream.c */

void streams_start(void);
/* Room for a stream, which whoever reserves it gives to stream_start() or releases. */
MUST_USE bool stream_reserve(void);
void stream_release(void);
/* Takes `server`, and sends `message` to the sentry with the guest's end. `admission` is NULL for a connection to a
 * published port, which came from `peer`. */
void stream_start(int server, struct egress_message message, const struct admission *admission,
		  struct endpoint_address peer);
/* The guest has reset it. */
void stream_reset(uint64_t number);
void streams_apply_rules(void);
/* For the end: no guest will write any more. Then, whether some have yet to pass on what was written. */
void streams_wind_up(void);
bool streams_are_sending(void);
void streams_close(void);

/* datagrams.c */

void datagram_send(const struct egress_message *request, struct cursor data);
void datagrams_apply_rules(void);
void datagrams_close(void);

/* publish.c */

/* Listens, and returns the place as warden_published() words it. */
char *publish(const char *spec);
/* False if the datagram is not for a client of a published port. */
bool publish_answer(const struct ip_flow *flow, struct cursor data);
void publish_close(void);

/* throttle.c: --bandwidth, for each direction and for all connections together. */

enum direction {
	OUTWARD,
	INWARD,
	DIRECTIONS,
};

void throttle_start(uint64_t bytes_a_second);
/* The most to move in one step, up to `wanted`. */
size_t throttle_portion(size_t wanted);
/* Books the bytes, and returns when they may be delivered, or 0 for now. */
nanos throttle_book(enum direction direction, size_t length);
/* Books a datagram unless it would have to wait long. */
bool throttle_admits(enum direction direction, size_t length);

/* gate.c */

/* Takes a veth's packet socket, and the socket by which the sentry uses that veth. */
void gate_start(int veth, int sentry);
