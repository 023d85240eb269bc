/* Runs a command to its end, feeding it input and keeping a bounded part of its output. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/driver/driver.h"
#include "cli/launch.h"
#include "cli/reports.h"
#include "platform/base/host.h"

#define READ_BYTES (64 * KIB)
#define WATCHED STREAM_COUNT

static void capture_add(struct capture *capture, const char *bytes, size_t length)
{
	size_t limit = capture->limit ?: DRIVER_USUAL_LIMIT, total = capture->length + length;
	capture->bytes = resize_array(capture->bytes, total + 1, 1);
	memcpy(capture->bytes + capture->length, bytes, length);
	if (total > limit) {
		memmove(capture->bytes + limit / 2, capture->bytes + limit / 2 + (total - limit), limit - limit / 2);
		capture->dropped += total - limit;
	}
	capture->length = min(total, limit);
	capture->bytes[capture->length] = '\0';
}

static void end_stream(struct pollfd *stream)
{
	host_close(stream->fd);
	stream->fd = -1;
}

static void take_output(struct pollfd *stream, struct capture *capture)
{
	char bytes[READ_BYTES];
	int64_t length = stream->revents ? host_call(read, stream->fd, bytes, sizeof(bytes)) : -EAGAIN;
	if (length > 0)
		capture_add(capture, bytes, (size_t)length);
	else if (length != -EAGAIN && length != -EINTR)
		end_stream(stream);
}

static void give_input(struct pollfd *stream, struct cursor *input)
{
	int64_t length = stream->revents ? host_call(write, stream->fd, input->pos, input->left) : -EAGAIN;
	if (length != -EAGAIN && length != -EINTR &&
	    (length < 0 || !cursor_skip(input, (size_t)length) || !input->left))
		end_stream(stream);
}

static void relay(struct driver_run *run, int pid, struct pollfd fds[STREAM_COUNT + 1])
{
	struct cursor input = run->input;
	while (fds[STDOUT_FILENO].fd >= 0 || fds[STDERR_FILENO].fd >= 0) {
		fds[WATCHED] = (struct pollfd){ run->watched && !run->was_interrupted ? *run->watched : -1, POLLIN, 0 };
		if (poll(fds, STREAM_COUNT + 1, -1) < 0)
			continue;
		give_input(&fds[STDIN_FILENO], &input);
		take_output(&fds[STDOUT_FILENO], &run->output);
		take_output(&fds[STDERR_FILENO], &run->errors);
		if (fds[WATCHED].revents && run->interrupts()) {
			run->was_interrupted = true;
			kill(pid, SIGKILL);
		}
	}
}

static int start(const struct driver_run *run, struct pollfd *ours)
{
	int theirs[STREAM_COUNT] = { -1, -1, -1 }, err = 0;
	for (int fd = run->input.left ? STDIN_FILENO : STDOUT_FILENO; fd < STREAM_COUNT && !err; fd++) {
		int ends[2] = { -1, -1 }, writes = fd == STDIN_FILENO;
		err = (int)host_call(pipe2, ends, O_CLOEXEC)
			      ?: (int)host_call(fcntl, ends[writes], F_SETFL, O_NONBLOCK);
		ours[fd] = (struct pollfd){ .fd = ends[writes], .events = writes ? POLLOUT : POLLIN };
		theirs[fd] = ends[!writes];
	}
	int pid = err ?: driver_spawn(run->words, theirs, run->folder);
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		host_close(theirs[fd]);
	return pid;
}

bool driver_run(struct driver_run *run)
{
	struct pollfd fds[STREAM_COUNT + 1] = { { .fd = -1 }, { .fd = -1 }, { .fd = -1 } };
	capture_add(&run->output, "", 0);
	capture_add(&run->errors, "", 0);
	int pid = start(run, fds);
	if (pid > 0)
		relay(run, pid, fds);
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		end_stream(&fds[fd]);
	if (pid < 0) {
		char *line = format_string("cannot run kordon: %s", strerrordesc_np(-pid));
		capture_add(&run->errors, line, strlen(line));
		free(line);
	}
	run->exit_code = pid < 0 ? EXIT_KORDON_FAILED : exit_code_of(reap_child(pid));
	return run->exit_code == 0;
}

const char *driver_failure(struct driver_run *run)
{
	static const char name[] = "kordon: ";
	struct capture *errors = &run->errors;
	while (errors->length && errors->bytes[errors->length - 1] == '\n')
		errors->bytes[--errors->length] = '\0';
	const char *newline = memrchr(errors->bytes, '\n', errors->length),
		   *line = newline ? newline + 1 : errors->bytes;
	return starts_with(line, name) ? line + strlen(name) : *line ? line : "kordon failed, and gave no cause";
}

void driver_run_free(struct driver_run *run)
{
	free(TAKE(run->output.bytes));
	free(TAKE(run->errors.bytes));
}
