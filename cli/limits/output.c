/* --max-output. The sandbox writes to pipes, and a thread for each passes on as much as the limit has left, so a
 * reader that is slow holds up only its own stream. What goes to a terminal is counted by its relay. */
#include <unistd.h>

#include "cli/limits/parts.h"
#include "cli/terminal.h"

#define CHUNK_BYTES (64 * KIB)
#define READER_PATIENCE_MS 500
/* Its default is to be ignored, so nobody misses it. */
#define NUDGE SIGURG

struct stream {
	struct stat identity;
	bool is_relayed;
	int from, to;
	bool is_writing; /* so `to` is open */
	pthread_t thread;
};

static struct stream streams[STREAM_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t room;
static bool counts_terminal;

/* How many of them may pass. */
static size_t admit(size_t length)
{
	pthread_mutex_lock(&lock);
	size_t admitted = min(length, room);
	room -= admitted;
	pthread_mutex_unlock(&lock);
	if (admitted < length)
		limits_reached(REASON_OUTPUT);
	return admitted;
}

static void set_writing(struct stream *stream, bool is_writing)
{
	pthread_mutex_lock(&lock);
	stream->is_writing = is_writing;
	pthread_mutex_unlock(&lock);
}

static void accept_nudges(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, NUDGE);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

/* When the reader goes, so does the pipe, and the guest gets its SIGPIPE. */
static void *relay(void *argument)
{
	struct stream *stream = argument;
	char bytes[CHUNK_BYTES];
	accept_nudges();
	ssize_t got;
	for (bool has_reader = true; has_reader && (got = read(stream->from, bytes, sizeof(bytes))) > 0;) {
		size_t admitted = admit((size_t)got);
		set_writing(stream, true);
		has_reader = write_all(stream->to, bytes, admitted);
		set_writing(stream, false);
	}
	close(stream->from);
	close(stream->to);
	return NULL;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int copy_of(int fd)
{
	return must(fcntl(fd, F_DUPFD_CLOEXEC, STREAM_COUNT), "count the output");
}

/* Returns the sentry's end. */
static int start_relay(int fd)
{
	int ends[2];
	must(pipe2(ends, O_CLOEXEC), "create a pipe");
	struct stream *stream = &streams[fd];
	stream->from = ends[0];
	stream->to = copy_of(fd);
	stream->is_relayed = true;
	stream->thread = limits_start_thread(relay, stream);
	return ends[1];
}

void output_prepare(uint64_t limit, struct boot_settings *settings, struct descriptors *for_sentry)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		fstat(fd, &streams[fd].identity);
	if (!limit)
		return;
	if (settings->is_container && settings->has_console)
		die("max-output cannot count what a container writes to its terminal; leave out one of the two");
	room = limit;
	counts_terminal = settings->has_console;
	terminal_meter(admit);

	int *given = &for_sentry->of[BOOT_FD_STREAMS];
	const struct stream *out = &streams[STDOUT_FILENO];
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		if (settings->streams[fd].kind != STREAM_HOST)
			continue;
		/* After 2>&1, one pipe keeps the order. */
		bool joins_out = out->is_relayed && is_same_file(&out->identity, &streams[fd].identity);
		given[fd] = joins_out ? copy_of(given[STDOUT_FILENO]) : start_relay(fd);
		settings->streams[fd].flags = O_WRONLY;
	}
}

void output_drain(void)
{
	if (counts_terminal)
		terminal_release();
	for (struct stream *stream = streams; stream < streams + STREAM_COUNT; stream++)
		if (stream->is_relayed)
			pthread_join(stream->thread, NULL);
}

static bool is_blocked(int fd, int patience_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, patience_ms) == 0;
}

static void take_nudge(UNUSED int signo)
{
}

/* A write that the signal interrupts starts again, and finds /dev/null under its number. */
static void divert(int fd, pthread_t writer)
{
	int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nowhere < 0)
		return;
	dup3(nowhere, fd, fd < STREAM_COUNT ? 0 : O_CLOEXEC);
	close(nowhere);
	sigaction(NUDGE, &(struct sigaction){ .sa_handler = take_nudge, .sa_flags = SA_RESTART }, NULL);
	pthread_kill(writer, NUDGE);
}

static bool unblock_relay(struct stream *stream)
{
	if (!stream->is_relayed || !is_blocked(stream->to, READER_PATIENCE_MS))
		return false;
	pthread_mutex_lock(&lock);
	bool is_stuck = stream->is_writing;
	if (is_stuck)
		divert(stream->to, stream->thread);
	pthread_mutex_unlock(&lock);
	return is_stuck;
}

bool output_unblock(pthread_t thread)
{
	bool dropped = false;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		dropped |= unblock_relay(&streams[fd]);
		/* Once stdout is closed, its number may be any other file's. */
		struct stat now;
		if (is_blocked(fd, READER_PATIENCE_MS) && fstat(fd, &now) == 0 &&
		    is_same_file(&now, &streams[fd].identity))
			divert(fd, thread);
	}
	return dropped;
}
