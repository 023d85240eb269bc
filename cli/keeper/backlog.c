/* Stores the output of a detached command, and of processes that have outlived their `exec`. When the file is full
 * it takes the place of the older one, so the most recent output is always there and the rest is not. */
#include <stdio.h>
#include <unistd.h>

#include "cli/keeper/parts.h"
#include "cli/reports.h"
#include "platform/base/host.h"

#define FILE_BYTES (4 * MIB)
#define CHUNK_BYTES (64 * KIB)
/* As much as a pipe can be made to hold. */
#define LAST_CHUNKS 16

static int pipes[BACKLOG_WATCHES];
static nfds_t pipe_count;
static int commands_pipe = -1, file = -1;
static uint64_t file_size, commands_total;

void backlog_adopt(int fd)
{
	if (fd >= 0 && pipe_count < BACKLOG_WATCHES && fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
		pipes[pipe_count++] = fd;
	else
		host_close(fd);
}

void backlog_capture(struct boot_settings *settings, struct descriptors *for_sentry)
{
	commands_pipe = streams_into_pipe(settings, for_sentry);
	backlog_adopt(commands_pipe);
}

static void open_file(int folder)
{
	file = openat(folder, STATE_OUTPUT, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, STATE_FILE_MODE);
	file_size = (uint64_t)max(lseek(file, 0, SEEK_END), 0);
}

/* On a full disk it is lost, which is better than to stall the guest. */
static void store(const char *bytes, size_t length)
{
	int folder = keeper.plan.state->folder;
	if (file < 0)
		open_file(folder);
	if (file_size + length > FILE_BYTES) {
		if (renameat(folder, STATE_OUTPUT, folder, STATE_OLDER_OUTPUT) < 0 && errno != ENOENT)
			return;
		host_close(file);
		open_file(folder);
	}
	write_all(file, bytes, length);
	file_size += length;
}

/* The part of `length` that --max-output allows. */
static size_t count_against_limit(size_t length)
{
	uint64_t limit = keeper.plan.policy.limits.max_output;
	size_t allowed = limit ? min(length, limit - min(commands_total, limit)) : length;
	commands_total += length;
	if (allowed < length)
		keeper_end(REASON_OUTPUT, exit_code_of(SIGKILL), "it wrote more than --max-output allows");
	return allowed;
}

/* False if it has no more for now. The last pipe takes the place of one that has ended. */
static bool take_from(nfds_t index)
{
	static char bytes[CHUNK_BYTES];
	int fd = pipes[index];
	ssize_t length = read(fd, bytes, sizeof(bytes));
	if (length > 0) {
		store(bytes, fd == commands_pipe ? count_against_limit((size_t)length) : (size_t)length);
	} else if (length == 0 || errno != EAGAIN) {
		commands_pipe = fd == commands_pipe ? -1 : commands_pipe;
		close(fd);
		pipes[index] = pipes[--pipe_count];
	}
	return length > 0;
}

nfds_t backlog_watch(struct pollfd *fds)
{
	for (nfds_t i = 0; i < pipe_count; i++)
		fds[i] = (struct pollfd){ .fd = pipes[i], .events = POLLIN };
	return pipe_count;
}

void backlog_serve(const struct pollfd *fds)
{
	for (nfds_t i = pipe_count; i-- > 0;)
		if (fds[i].revents)
			take_from(i);
}

void backlog_finish(void)
{
	for (nfds_t i = pipe_count; i-- > 0;)
		for (int chunks = 0; chunks < LAST_CHUNKS && take_from(i); chunks++)
			;
}
