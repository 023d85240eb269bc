/* Keeps the commands that run, and relays their output. */
#include "cli/serve/jobs.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "cli/reports.h"
#include "cli/serve/ceiling.h"
#include "platform/base/host.h"

#define INPUT (BOOT_FD_STREAMS + STDIN_FILENO)
/* As much as a pipe can be made to hold. */
#define LAST_CHUNKS (MIB / JOB_CHUNK_BYTES)
#define MOST_LISTENERS 64

static const struct {
	int slot;
	const char *name;
} outputs[] = {
	{ BOOT_FD_STREAMS + STDOUT_FILENO, "stdout" },
	{ BOOT_FD_STREAMS + STDERR_FILENO, "stderr" },
	{ BOOT_FD_CONSOLE, "pty" },
};

static bool tell_keeper(int keeper, uint32_t kind, uint32_t ticket, const struct descriptors *fds)
{
	struct monitor_reply reply;
	return driver_ask(keeper, (struct control_command){ .kind = kind, .ticket = ticket }, fds, &reply) == 0;
}

/* If the keeper will not, the job only ends with this server. */
static void have_held(const struct served_job *job, const struct descriptors *fds)
{
	tell_keeper(job->keeper, REQUEST_HOLD, job->ticket, fds);
}

void job_unref(struct served_job *job)
{
	if (!job || __atomic_sub_fetch(&job->references, 1, __ATOMIC_ACQ_REL) > 0)
		return;
	descriptors_close(&job->fds);
	host_close(job->keeper);
	box_unref(job->box);
	free(job->listeners);
	free(job->tag);
	free(job->description);
	free(job);
}

/* Its thread may still be passing its last output on. */
static bool is_running(const struct served_job *job)
{
	return poll(&(struct pollfd){ .fd = job->fds.of[BOOT_FD_CONTROL] }, 1, 0) == 0;
}

struct served_job *job_find(struct box *box, int64_t pid, const char *tag)
{
	LOCKED(&box->lock);
	list_for_each(&box->jobs, struct served_job, job, node) {
		if ((tag ? tag[0] && strcmp(tag, job->tag) == 0 : pid == job->pid) && is_running(job)) {
			__atomic_add_fetch(&job->references, 1, __ATOMIC_RELAXED);
			return job;
		}
	}
	return NULL;
}

struct json_object *jobs_describe(struct box *box)
{
	struct json_object *all = json_object_new_array();
	LOCKED(&box->lock);
	list_for_each(&box->jobs, struct served_job, job, node)
		if (is_running(job))
			json_object_array_add(all, json_tokener_parse(job->description));
	return all;
}

size_t jobs_count(struct box *box)
{
	size_t count = 0;
	LOCKED(&box->lock);
	list_for_each(&box->jobs, struct served_job, job, node)
		count += is_running(job);
	return count;
}

int job_listen_to(struct served_job *job)
{
	int ends[2];
	LOCKED(&job->box->lock);
	if (job->is_over)
		return -ESRCH;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return -errno;
	/* One that has left is replaced and never closed, since the job's thread may be using its number. */
	for (size_t i = 0; i < job->listener_count; i++) {
		if (poll(&(struct pollfd){ .fd = job->listeners[i] }, 1, 0) > 0 &&
		    dup3(ends[1], job->listeners[i], O_CLOEXEC) >= 0) {
			close(ends[1]);
			return ends[0];
		}
	}
	if (job->listener_count < MOST_LISTENERS) {
		APPEND(job->listeners, job->listener_count) = ends[1];
		return ends[0];
	}
	close(ends[0]);
	close(ends[1]);
	return -EUSERS;
}

void job_close_input(struct served_job *job)
{
	host_close(job->fds.of[INPUT]);
	job->fds.of[INPUT] = -1;
	if (!job->is_over)
		have_held(job, &job->fds);
}

static void kill_session(const struct served_job *job)
{
	command_send(job->fds.of[BOOT_FD_CONTROL], (struct control_command){ .kind = COMMAND_KILL_SESSION }, NULL);
}

/* False if the deadline came first, and the job has been killed for it. */
static bool await(struct served_job *job, struct pollfd *fds, nfds_t count)
{
	if (host_monotonic() < job->deadline && poll(fds, count, ms_until(job->deadline)) != 0)
		return true;
	kill_session(job);
	job->has_timed_out = true;
	job->deadline = FOREVER;
	return false;
}

static int listener_at(struct served_job *job, size_t index)
{
	LOCKED(&job->box->lock);
	return index < job->listener_count ? job->listeners[index] : -1;
}

/* Waits for each listener, so the command writes no faster than the slowest reads. */
static void broadcast(struct served_job *job, char kind, const char *event)
{
	struct iovec parts[] = { { &kind, 1 }, { (char *)event, strlen(event) } };
	const struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	int listener;
	for (size_t i = 0; (listener = listener_at(job, i)) >= 0; i++)
		while (sendmsg(listener, &packet, MSG_NOSIGNAL) < 0 && errno == EAGAIN)
			await(job, &(struct pollfd){ .fd = listener, .events = POLLOUT }, 1);
}

/* The part of `length` that --max-output allows. */
static size_t count_against_limit(struct served_job *job, size_t length)
{
	uint64_t limit = ceiling.limits.max_output ?: UINT64_MAX;
	size_t allowed = min(length, limit - job->written);
	job->written += allowed;
	if (allowed < length && !job->has_overflowed) {
		job->has_overflowed = true;
		kill_session(job);
	}
	return allowed;
}

/* False if it has no more for now. At the stream's end, `watch` is switched off. */
static bool relay_output(struct served_job *job, struct pollfd *watch, const char *name)
{
	uint8_t bytes[JOB_CHUNK_BYTES];
	int64_t length = host_call(read, watch->fd, bytes, sizeof(bytes));
	if (length <= 0 && length != -EAGAIN)
		watch->fd = -1;
	size_t allowed = length > 0 ? count_against_limit(job, (size_t)length) : 0;
	if (allowed && listener_at(job, 0) >= 0) {
		AUTO_MEMORY char *digits = base64_encode((struct cursor){ bytes, allowed });
		AUTO_MEMORY char *event = format_string("{\"event\":{\"data\":{\"%s\":\"%s\"}}}", name, digits);
		broadcast(job, PACKET_EVENT, event);
	}
	return length > 0;
}

static void announce_end(struct served_job *job, int status)
{
	bool has_exited = WIFEXITED(status) && !job->has_overflowed;
	AUTO_MEMORY char *cause = job->has_overflowed ? format_string("it wrote more than the server's --max-output")
				  : has_exited
					  ? format_string("exit status %d", WEXITSTATUS(status))
					  : format_string("signal: %s", sigdescr_np(WTERMSIG(status)) ?: "real-time");
	AUTO_JSON *event = json_object_new_object();
	struct json_object *end = put_object(put_object(event, "event"), "end");
	json_object_object_add(end, "exitCode", json_object_new_int(has_exited ? WEXITSTATUS(status) : -1));
	put_bool(end, "exited", has_exited);
	put_text(end, "status", cause);
	if (!has_exited || WEXITSTATUS(status))
		put_text(end, "error", cause);
	broadcast(job, job->has_timed_out ? PACKET_TIMED_OUT : PACKET_LAST_EVENT, json_text(event, false));
}

/* What is left in the background writes to the sandbox's log from now on, as after `kordon exec`. */
static void retire(struct served_job *job, const struct pollfd watches[ARRAY_SIZE(outputs)])
{
	pthread_mutex_lock(&job->typing);
	pthread_mutex_lock(&job->box->lock);
	job->is_over = true;
	list_remove(&job->node);
	pthread_mutex_unlock(&job->box->lock);
	pthread_mutex_unlock(&job->typing);
	for (size_t i = 0; i < ARRAY_SIZE(outputs) && !job->has_console; i++) {
		struct descriptors fds = descriptors_of(BOOT_FD_MESSAGE, watches[i].fd);
		if (watches[i].fd >= 0)
			tell_keeper(job->keeper, REQUEST_TAKE_OUTPUT, 0, &fds);
	}
	have_held(job, NULL);
}

static void *attend(void *argument)
{
	AUTO(served_job) *job = argument;
	struct pollfd watches[ARRAY_SIZE(outputs) + 1], *control = &watches[ARRAY_SIZE(outputs)];
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		watches[i] = (struct pollfd){ job->fds.of[outputs[i].slot], POLLIN, 0 };
	*control = (struct pollfd){ job->fds.of[BOOT_FD_CONTROL], POLLIN, 0 };
	struct control_report report;
	for (bool has_ended = false; !has_ended;) {
		if (!await(job, watches, ARRAY_SIZE(watches)))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
			if (watches[i].revents)
				relay_output(job, &watches[i], outputs[i].name);
		has_ended = control->revents && report_receive(control->fd, &report);
	}
	job->deadline = FOREVER;
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		for (size_t chunks = 0; chunks <= LAST_CHUNKS && relay_output(job, &watches[i], outputs[i].name);
		     chunks++)
			;
	retire(job, watches);
	if (report.kind == REPORT_ENDED)
		announce_end(job, report.value);
	for (size_t i = 0; i < job->listener_count; i++)
		close(job->listeners[i]);
	return NULL;
}

static struct served_job *job_new(struct box *box, struct json_object *note, struct descriptors *fds, int keeper)
{
	struct served_job *job = zeroed(sizeof(*job));
	struct json_object *info = member(note, "info");
	nanos end = number_member(note, "endAt");
	*job = (struct served_job){
		.box = box_ref(box),
		.pid = (int32_t)number_member(info, "pid"),
		.has_console = fds->of[BOOT_FD_CONSOLE] >= 0,
		.tag = format_string("%s", text_member(info, "tag", "")),
		.description = format_string("%s", json_text(info, false)),
		.fds = *fds,
		.typing = PTHREAD_MUTEX_INITIALIZER,
		.references = 1,
		.keeper = keeper,
		.deadline = end ? host_monotonic() + (end - wall_clock()) : FOREVER,
	};
	*fds = descriptors_none();
	return job;
}

/* Takes the reference. */
static bool set_going(struct served_job *job)
{
	pthread_mutex_lock(&job->box->lock);
	bool has_thread = thread_start(attend, job);
	if (has_thread)
		list_append(&job->box->jobs, &job->node);
	pthread_mutex_unlock(&job->box->lock);
	if (has_thread)
		return true;
	have_held(job, NULL);
	for (size_t i = 0; i < job->listener_count; i++)
		close(job->listeners[i]);
	job_unref(job);
	return false;
}

int job_adopt(struct box *box, struct json_object *note, struct descriptors *fds, int keeper)
{
	struct served_job *job = job_new(box, note, fds, keeper);
	const char *text = json_text(note, false);
	int file = job->fds.of[BOOT_FD_MESSAGE] = memfd_create("kordon-job", MFD_CLOEXEC);
	must(getrandom(&job->ticket, sizeof(job->ticket), 0), "get random bytes");
	if (write_all(file, text, strlen(text)))
		have_held(job, &job->fds);
	int listener = job_listen_to(job);
	if (set_going(job))
		return listener;
	host_close(listener);
	return -EAGAIN;
}

void jobs_take_on(struct box *box)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), "create a socket");
	AUTO_CLOSE int keeper = driver_connect(box->id);
	AUTO_CLOSE int ours = ends[0];
	struct descriptors fds = descriptors_of(BOOT_FD_CONTROL, ends[1]);
	tell_keeper(keeper, REQUEST_HELD, 0, &fds);
	descriptors_close(&fds);
	for (struct control_command held; command_receive(ours, &held, &fds) == 0;) {
		int file = fds.of[BOOT_FD_MESSAGE];
		AUTO_MEMORY char *text = lseek(file, 0, SEEK_SET) < 0 ? NULL : read_to_end(file, NULL);
		AUTO_JSON *note = json_tokener_parse(text ?: "");
		if (number_member(note, "format") != RECORD_FORMAT) {
			say("passing over a command in %s that another version of Kordon started", box->id);
			descriptors_close(&fds);
			continue;
		}
		struct served_job *job = job_new(box, note, &fds, driver_connect(box->id));
		job->ticket = held.ticket;
		/* A command that does nothing, to show the keeper that the sandbox is in use. */
		command_send(job->keeper, (struct control_command){ .kind = COMMAND_LIMIT }, NULL);
		set_going(job);
	}
}
