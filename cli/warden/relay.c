/* The two ways in which a relay holds its portion: a buffer, and a pipe. Each step gives RELAY_PAUSES to go on. */
#include "cli/warden/relay.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/host.h"

#define STEPS_AT_ONCE 32
#define LONGEST_SPLICE (256 * KIB)
/* Pipes count against the user's own limit, so past this many a buffer has to do. */
#define MOST_PIPES 32

struct relay_pipe {
	struct relay_pipe *next;
	int ends[2];
};

static struct relay_pipe *spare_pipes;
static unsigned pipe_count;

static struct relay_pipe *take_pipe(void)
{
	struct relay_pipe *pipe = spare_pipes;
	if (pipe) {
		spare_pipes = pipe->next;
		return pipe;
	}
	int ends[2];
	if (pipe_count == MOST_PIPES || pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
		return NULL;
	fcntl(ends[0], F_SETPIPE_SZ, LONGEST_SPLICE);
	pipe_count++;
	pipe = warden_alloc(sizeof(*pipe));
	memcpy(pipe->ends, ends, sizeof(ends));
	return pipe;
}

static void let_go_of_pipe(struct relay *relay)
{
	struct relay_pipe *pipe = TAKE(relay->pipe);
	if (pipe && relay->piped) {
		close(pipe->ends[0]);
		close(pipe->ends[1]);
		pipe_count--;
		free(pipe);
	} else if (pipe) {
		pipe->next = spare_pipes;
		spare_pipes = pipe;
	}
	relay->piped = 0;
}

void relay_clear(struct relay *relay)
{
	let_go_of_pipe(relay);
	free(TAKE(relay->buffer));
	relay->seen = relay->sent = relay->cleared = relay->end = 0;
}

static enum relay_result deliver(struct relay *relay)
{
	if (!relay->may_write)
		return RELAY_WAITS;
	ssize_t count = relay->piped
				? splice(relay->pipe->ends[0], NULL, relay->to, NULL, relay->piped, SPLICE_F_NONBLOCK)
				: write(relay->to, relay->buffer + relay->sent, relay->cleared - relay->sent);
	if (count <= 0) {
		relay->may_write = false;
		return count < 0 && errno == EAGAIN ? RELAY_WAITS : RELAY_SINK_FAILED;
	}
	relay->total += (size_t)count;
	if (relay->piped)
		relay->piped -= (size_t)count;
	else
		relay->sent += (size_t)count;
	return RELAY_PAUSES;
}

static enum relay_result look_through(struct relay *relay)
{
	struct cursor rest = { relay->buffer + relay->seen, relay->end - relay->seen };
	enum verdict verdict = VERDICT_PASS;
	if (relay->inspector)
		verdict = inspect(relay->inspector, &rest);
	else
		rest.left = 0;
	relay->seen = relay->end - rest.left;
	relay->cleared = verdict == VERDICT_PASS ? relay->end : max(relay->cleared, relay->seen);
	return verdict == VERDICT_REFUSED     ? RELAY_REFUSED
	       : verdict == VERDICT_MALFORMED ? RELAY_MALFORMED
					      : RELAY_PAUSES;
}

static ssize_t read_into_buffer(struct relay *relay)
{
	relay->buffer = relay->buffer ?: resize_array(NULL, 1, INSPECTION_WINDOW);
	relay->end -= relay->seen;
	memmove(relay->buffer, relay->buffer + relay->seen, relay->end);
	relay->sent = relay->cleared -= relay->seen;
	relay->seen = 0;
	return read(relay->from, relay->buffer + relay->end, throttle_portion(INSPECTION_WINDOW - relay->end));
}

static enum relay_result take_portion(struct relay *relay)
{
	if (!relay->may_read)
		return RELAY_WAITS;
	if (relay->inspector && relay->inspector->state == INSPECT_DONE)
		relay->inspector = NULL;
	if (!relay->inspector && !relay->pipe)
		relay->pipe = take_pipe();
	ssize_t count = relay->pipe ? splice(relay->from, NULL, relay->pipe->ends[1], NULL,
					     throttle_portion(LONGEST_SPLICE), SPLICE_F_NONBLOCK)
				    : read_into_buffer(relay);
	if (count < 0 && errno == EAGAIN) {
		relay->may_read = false;
		return RELAY_WAITS;
	}
	if (count <= 0)
		return count < 0 ? RELAY_SOURCE_FAILED : RELAY_ENDED;
	relay->due = throttle_book(relay->direction, (size_t)count);
	if (!relay->pipe) {
		relay->end += (size_t)count;
		return look_through(relay);
	}
	relay->piped = (size_t)count;
	return RELAY_PAUSES;
}

enum relay_result relay_run(struct relay *relay)
{
	enum relay_result result = RELAY_PAUSES;
	for (int i = 0; i < STEPS_AT_ONCE && result == RELAY_PAUSES; i++) {
		if (relay->due && relay->due > host_monotonic())
			return RELAY_PAUSES;
		relay->due = 0;
		result = relay->piped || relay->sent < relay->cleared ? deliver(relay) : take_portion(relay);
	}
	if (!relay->piped && relay->sent == relay->end && relay->seen == relay->end)
		relay_clear(relay);
	return result;
}
