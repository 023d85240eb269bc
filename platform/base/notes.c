/* Writes notes. They take no memory but one fixed buffer, so a guest cannot lose one by using up its own. */
#include "platform/base/notes.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/caller.h"
#include "platform/base/events.h"
#include "platform/base/host.h"

#define QUEUE_BYTES (32 * KIB)
#define QUEUE_DELAY (50 * MILLISECOND)

enum notes_level notes_level;

static int pipe_fd = -1;
static uint8_t queue[QUEUE_BYTES];
static size_t queued;
/* Where the latest notes start, of those that are whole in the queue. */
static size_t starts[4], start_count;

static void flush_late(UNUSED struct timer *timer)
{
	notes_flush();
}

static struct timer flush_timer = { .fire = flush_late };

void notes_start(int fd, enum notes_level level)
{
	pipe_fd = fd;
	notes_level = level;
}

/* The kernel lock stays held on purpose: the guest may do nothing more that the log would miss. */
static void write_or_stop(const uint8_t *bytes, size_t length)
{
	while (length > 0) {
		int64_t written = host_write(pipe_fd, bytes, length);
		if (written == -EAGAIN || written == -EINTR) {
			struct pollfd room = { .fd = pipe_fd, .events = POLLOUT };
			host_call(ppoll, &room, 1, NULL, NULL, 0);
			continue;
		}
		if (written < 0)
			_exit(EXIT_FAILURE);
		bytes += written;
		length -= (size_t)written;
	}
}

void notes_flush(void)
{
	if (notes_level == NOTES_ALL)
		write_or_stop(queue, queued);
	else if (queued > 0)
		host_write(pipe_fd, queue, queued);
	queued = start_count = 0;
}

static void append(const void *bytes, size_t length)
{
	if (length > sizeof(queue) - queued)
		notes_flush();
	if (length > sizeof(queue)) {
		write_or_stop(bytes, length);
		return;
	}
	memcpy(queue + queued, bytes, length);
	queued += length;
}

static void append_note(struct note note, const struct cursor *parts, size_t count)
{
	note.time = clock_realtime();
	note.length = 0;
	for (size_t i = 0; i < count; i++)
		note.length += (uint32_t)parts[i].left;
	append(&note, sizeof(note));
	for (size_t i = 0; i < count; i++)
		append(parts[i].pos, parts[i].left);
}

void note_send(struct note note, const struct cursor *parts, size_t count)
{
	append_note(note, parts, count);
	notes_flush();
}

static bool are_alike(size_t one, size_t other, enum note_kind kind)
{
	struct note first, second;
	memcpy(&first, queue + one, sizeof(first));
	memcpy(&second, queue + other, sizeof(second));
	return first.kind == kind && second.kind == kind && first.pid == second.pid && first.length == second.length &&
	       memcmp(queue + one + sizeof(first), queue + other + sizeof(second), first.length) == 0;
}

/* A journal or a lock file may come and go thousands of times a second. */
static void drop_repeated_pair(void)
{
	if (are_alike(starts[0], starts[2], NOTE_CREATED) && are_alike(starts[1], starts[3], NOTE_DELETED)) {
		queued = starts[2];
		start_count = 2;
	} else {
		memmove(starts, starts + 1, --start_count * sizeof(*starts));
	}
}

void note_queue(struct note note, const struct cursor *parts, size_t count)
{
	starts[start_count++] = queued;
	append_note(note, parts, count);
	if (start_count == ARRAY_SIZE(starts))
		drop_repeated_pair();
	if (!timer_started(&flush_timer))
		timer_start(&flush_timer, deadline_after(QUEUE_DELAY));
}

void note_denial(enum note_kind kind, const char *target)
{
	if (notes_level == NOTES_NONE)
		return;
	/* A pipe takes this much whole or not at all, so a dropped note leaves no piece behind. */
	size_t longest = PIPE_BUF - sizeof(struct note) - 1, length = strlen(target);
	struct cursor text = note_string(length > longest ? target + length - longest : target);
	note_send((struct note){ .kind = kind, .pid = caller_ops->ids().pid }, &text, 1);
}
