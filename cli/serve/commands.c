/* envd's process service. */
#include <sys/socket.h>
#include <unistd.h>

#include "cli/serve/jobs.h"
#include "platform/base/host.h"

/* So that a command that was killed is no longer listed. */
#define KILL_PATIENCE_MS 1000

struct job_feed {
	struct feed feed;
	bool has_ended;
};

static bool take_packet(struct feed *feed)
{
	struct job_feed *own = container_of(feed, struct job_feed, feed);
	if (own->has_ended) {
		feed_end(feed, MHD_HTTP_OK, NULL);
		return true;
	}
	uint8_t packet[JOB_PACKET_BYTES];
	ssize_t length = recv(feed->fd, packet, sizeof(packet), 0);
	if (length < 0 && errno == EAGAIN)
		return false;
	if (length <= 0)
		feed_end(feed, MHD_HTTP_BAD_GATEWAY, "the sandbox has ended");
	else if (packet[0] == PACKET_TIMED_OUT)
		feed_end(feed, MHD_HTTP_GATEWAY_TIMEOUT, "the command's time was up, and it was killed");
	else
		feed_put(feed, (struct cursor){ packet + 1, (size_t)length - 1 });
	own->has_ended = length > 0 && packet[0] == PACKET_LAST_EVENT;
	return true;
}

static void release_feed(struct feed *feed)
{
	close(feed->fd);
	free(container_of(feed, struct job_feed, feed));
}

static void stream_job(struct request *request, int listener, int32_t pid, nanos deadline)
{
	struct job_feed *own = zeroed(sizeof(*own));
	own->feed = (struct feed){ listener, take_packet, release_feed, "{\"event\":{\"keepalive\":{}}}",
				   .deadline = deadline };
	AUTO_JSON *start = json_object_new_object();
	put_number(put_object(put_object(start, "event"), "start"), "pid", (uint32_t)pid);
	feed_put_json(&own->feed, start);
	feed_start(request, &own->feed);
}

void envd_start(struct request *request)
{
	int32_t pid;
	nanos deadline = want_deadline(request);
	int listener = job_launch(request, deadline, &pid);
	if (listener >= 0)
		stream_job(request, listener, pid, deadline);
}

static bool refuse_missing(struct request *request)
{
	return refuse(request, MHD_HTTP_NOT_FOUND, "no such command is running");
}

static struct served_job *want_job(struct request *request)
{
	struct json_object *selector = want(request, request->body, "process", json_type_object);
	int64_t pid = want_number(request, selector, "pid", UINT32_MAX, -1);
	const char *tag = want_text(request, selector, "tag");
	AUTO_CLOSE int keeper = request->has_failed ? -1 : box_enter(request, request->box);
	struct served_job *job = keeper < 0 ? NULL : job_find(request->box, pid, tag);
	if (!job)
		refuse_missing(request);
	return job;
}

void envd_connect(struct request *request)
{
	nanos deadline = want_deadline(request);
	AUTO(served_job) *job = want_job(request);
	int listener = job ? job_listen_to(job) : -ESRCH;
	if (listener >= 0)
		stream_job(request, listener, job->pid, deadline);
	else if (listener == -ESRCH)
		refuse_missing(request);
	else
		refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "cannot listen to the command: %s",
		       strerrordesc_np(-listener));
}

static void reply_done(struct request *request)
{
	reply_json(request, MHD_HTTP_OK, json_object_new_object());
}

void envd_list(struct request *request)
{
	AUTO_CLOSE int keeper = box_enter(request, request->box);
	if (keeper < 0)
		return;
	struct json_object *list = json_object_new_object();
	json_object_object_add(list, "processes", jobs_describe(request->box));
	reply_json(request, MHD_HTTP_OK, list);
}

struct tty_size want_size(struct request *request)
{
	struct json_object *size =
		want(request, want(request, request->body, "pty", json_type_object), "size", json_type_object);
	return (struct tty_size){ .rows = (uint16_t)want_number(request, size, "rows", UINT16_MAX, 0),
				  .columns = (uint16_t)want_number(request, size, "cols", UINT16_MAX, 0) };
}

static void tell(struct request *request, const struct served_job *job, struct control_command command)
{
	int err = command_send(job->fds.of[BOOT_FD_CONTROL], command, NULL);
	if (err == -EAGAIN)
		refuse(request, MHD_HTTP_GATEWAY_TIMEOUT, "the sandbox does not answer");
	else if (err < 0)
		refuse_missing(request);
	reply_done(request);
}

void envd_resize(struct request *request)
{
	struct tty_size size = want_size(request);
	AUTO(served_job) *job = want_job(request);
	if (job && !job->has_console)
		refuse(request, MHD_HTTP_BAD_REQUEST, "the command has no pty");
	else if (job)
		tell(request, job, resize_command(size));
}

static int want_signal(struct request *request)
{
	struct json_object *value = member(request->body, "signal");
	if (!json_object_is_type(value, json_type_string))
		return (int)want_number(request, request->body, "signal", SIGNAL_COUNT, 0);
	const char *name = json_object_get_string(value);
	for (int signo = 1; starts_with(name, "SIGNAL_SIG") && sigabbrev_np(signo); signo++)
		if (strcmp(name + strlen("SIGNAL_SIG"), sigabbrev_np(signo)) == 0)
			return signo;
	return 0;
}

void envd_signal(struct request *request)
{
	int signo = want_signal(request);
	if (!signo)
		refuse(request, MHD_HTTP_BAD_REQUEST, "'signal' must be a number, or a name like SIGNAL_SIGTERM");
	AUTO(served_job) *job = want_job(request);
	if (!job)
		return;
	tell(request, job, (struct control_command){ .kind = COMMAND_SIGNAL, .signo = signo });
	if (signo == SIGKILL)
		poll(&(struct pollfd){ .fd = job->fds.of[BOOT_FD_CONTROL] }, 1, KILL_PATIENCE_MS);
}

/* Waits until the command has taken it all, or has ended, or the client has gone. */
static bool write_input(struct request *request, const struct served_job *job, int input, struct cursor bytes)
{
	while (bytes.left) {
		int64_t length = host_call(write, input, bytes.pos, bytes.left);
		if (length >= 0 && cursor_skip(&bytes, (size_t)length))
			continue;
		if (length != -EAGAIN)
			return refuse(request, MHD_HTTP_BAD_REQUEST, "the command has closed its input");
		struct pollfd fds[] = { { input, POLLOUT, 0 },
					{ job->fds.of[BOOT_FD_CONTROL], 0, 0 },
					{ request->socket, POLLRDHUP, 0 } };
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[0].revents)
			return refuse_missing(request);
	}
	return true;
}

static int input_of(struct request *request, const struct served_job *job, bool is_for_pty)
{
	int input = job->fds.of[is_for_pty ? BOOT_FD_CONSOLE : BOOT_FD_STREAMS + STDIN_FILENO];
	if (is_for_pty != job->has_console)
		refuse(request, MHD_HTTP_BAD_REQUEST, "the command has %s",
		       is_for_pty ? "no pty" : "a pty, and no stdin apart from that");
	else if (input < 0)
		refuse(request, MHD_HTTP_BAD_REQUEST, "the command's stdin is closed; start it with stdin set to true");
	return input;
}

void envd_input(struct request *request)
{
	struct json_object *given = want(request, request->body, "input", json_type_object);
	const char *for_pty = want_text(request, given, "pty"), *digits = for_pty ?: want_text(request, given, "stdin");
	size_t length = 0;
	AUTO_MEMORY uint8_t *bytes = digits ? base64_decode(digits, &length) : NULL;
	if (!bytes)
		refuse(request, MHD_HTTP_BAD_REQUEST, "'input' must have 'stdin' or 'pty', in base64");
	AUTO(served_job) *job = want_job(request);
	if (!job)
		return;
	LOCKED(&job->typing);
	int input = input_of(request, job, for_pty != NULL);
	if (input >= 0 && write_input(request, job, input, (struct cursor){ bytes, length }))
		reply_done(request);
}

void envd_close_input(struct request *request)
{
	AUTO(served_job) *job = want_job(request);
	if (!job)
		return;
	LOCKED(&job->typing);
	if (job->has_console)
		refuse(request, MHD_HTTP_BAD_REQUEST, "a pty's input cannot be closed; send Ctrl-D");
	else
		job_close_input(job);
	reply_done(request);
}
