/* On Linux, what a program has written is still delivered after it exits. Here the kernel ends with the
 * sandbox, so it stays on for a little while if a remote peer has yet to take some. */
#include "net/tcp/socket.h"
#include "net/tunnel.h"

#define CHECK_INTERVAL (2 * MILLISECOND)
#define STALL_MAX (2 * SECOND)
#define WAIT_MAX (5 * SECOND)

static void (*when_done)(void);
static nanos deadline, stalled_at;
static uint64_t least_owed = UINT64_MAX;

/* Ends the sending side of every remote connection, and gives the bytes that are not yet acknowledged. */
static uint64_t finish_all(nanos now)
{
	uint64_t owed = tunnels_backlog();
	list_for_each(&tcp_connections, struct tcp_socket, self, node) {
		if (self->ip.path.kind != PATH_REMOTE)
			continue;
		owed += self->connection.send.queue.length;
		if (tcp_in_state(&self->connection, TCP_STATES_SENDING)) {
			tcp_finish(&self->connection, now);
			tcp_settle(self, now);
		}
	}
	return owed;
}

static void check(struct timer *timer)
{
	nanos now = clock_monotonic();
	uint64_t owed = finish_all(now);
	if (owed < least_owed) {
		least_owed = owed;
		stalled_at = now + STALL_MAX;
	}
	if (owed && now < min(deadline, stalled_at))
		timer_start(timer, now + CHECK_INTERVAL);
	else
		when_done();
}

void tcp_say_farewell(void (*done)(void))
{
	static struct timer timer = { .fire = check };
	when_done = done;
	deadline = deadline_after(WAIT_MAX);
	check(&timer);
}
