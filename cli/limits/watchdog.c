/* The thread that watches the clocks. It never writes to a stream or waits for the sentry, so it acts in time
 * whatever the main thread is stuck in. */
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/limits/parts.h"
#include "cli/reports.h"
#include "platform/base/host.h"

#define EXIT_TIMED_OUT 124
/* From a limit to the kill, for the changes to be collected. */
#define GRACE (15 * SECOND)
/* Between two looks at the CPU time when little of it is left, for a sandbox that works and one that idles. */
#define BUSY_PAUSE (10 * MILLISECOND)
#define IDLE_PAUSE (200 * MILLISECOND)
#define UNBLOCK_PAUSE (200 * MILLISECOND)
#define FIGURES_PATIENCE_MS 1000
/* The sentry's own exit takes a few milliseconds, which only a run this long can spare, and only this share of it. */
#define LONG_RUN (100 * MILLISECOND)
#define EXIT_SHARE 20
#define LONGEST_EXIT (2 * SECOND)
#define MOST_HELPERS 4

/* The lock guards all that changes while the thread runs. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct {
	struct limit_policy limits;
	struct sandbox sandbox;
	int helpers[MOST_HELPERS], helper_count;
	uint32_t cpus;
	bool wants_figures, is_running;
	pthread_t main_thread;
	int alarm; /* readable once there is a reason */
	nanos started_at, deadline, reached_at;
	nanos wall_time, cpu_time;
	enum end_reason reason;
	bool is_halted, is_killed;
} watch = { .alarm = -1, .deadline = FOREVER };

pthread_t limits_start_thread(void *(*run)(void *argument), void *argument)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	int error = pthread_create(&thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error)
		die("cannot start the thread that enforces the limits: %s", strerror(error));
	return thread;
}

static void signal_sandbox(int signo)
{
	if (watch.sandbox.pid && !watch.is_killed)
		sandbox_signal(&watch.sandbox, signo);
}

static void reach(enum end_reason reason)
{
	if (watch.reason != REASON_NONE)
		return;
	watch.reason = reason;
	watch.reached_at = host_monotonic();
	if (!watch.is_halted)
		signal_sandbox(SIGSTOP);
	eventfd_write(watch.alarm, 1);
	pthread_cond_signal(&changed);
}

void limits_reached(enum end_reason reason)
{
	pthread_mutex_lock(&lock);
	reach(reason);
	pthread_mutex_unlock(&lock);
}

static bool measure_cpu_time(void)
{
	nanos used = cputime_of_family(watch.sandbox.pid);
	if (used < 0)
		return false;
	for (int i = 0; i < watch.helper_count; i++)
		used += cputime_of_process(watch.helpers[i]);
	watch.cpu_time = max(watch.cpu_time, used);
	return true;
}

/* Returns how long the sandbox needs, at the least, to use up what is left. */
static nanos check_cpu_time(void)
{
	static nanos shortest = BUSY_PAUSE;
	nanos before = watch.cpu_time;
	if (!measure_cpu_time())
		reach(REASON_ERROR);
	else if (watch.cpu_time >= watch.limits.cpu_time)
		reach(REASON_CPU_TIME);
	shortest = watch.cpu_time > before ? BUSY_PAUSE : min(2 * shortest, IDLE_PAUSE);
	return max((watch.limits.cpu_time - watch.cpu_time) / watch.cpus, shortest);
}

static nanos after(nanos now, nanos pause)
{
	return now + min(pause, FOREVER - now);
}

/* Kordon itself has to end in time too, even if nobody reads what it writes. */
static nanos see_to_the_end(nanos now)
{
	if (watch.reason != REASON_NONE && now >= watch.reached_at + GRACE)
		signal_sandbox(SIGKILL);
	if (watch.reason == REASON_TIMEOUT || now >= watch.deadline) {
		pthread_mutex_unlock(&lock);
		bool dropped = output_unblock(watch.main_thread);
		pthread_mutex_lock(&lock);
		if (dropped)
			reach(REASON_TIMEOUT);
		return host_monotonic() + UNBLOCK_PAUSE;
	}
	return min(watch.deadline, now < watch.reached_at + GRACE ? watch.reached_at + GRACE : FOREVER);
}

/* Returns when to look again. */
static nanos look(void)
{
	nanos now = host_monotonic(), next = watch.deadline;
	if (!watch.is_halted && now >= watch.deadline)
		reach(REASON_TIMEOUT);
	if (!watch.is_halted && watch.reason == REASON_NONE && watch.limits.cpu_time)
		next = min(next, after(now, check_cpu_time()));
	return watch.is_halted || watch.reason != REASON_NONE ? see_to_the_end(now) : next;
}

static void *keep_watch(UNUSED void *argument)
{
	pthread_mutex_lock(&lock);
	for (;;) {
		nanos next = look();
		struct timespec until = { next / SECOND, next % SECOND };
		pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until);
	}
	return NULL;
}

static void open_alarm(void)
{
	if (watch.alarm < 0)
		watch.alarm = must(eventfd(0, EFD_CLOEXEC), "watch the limits");
}

/* Unlocks, and has the thread look at once. */
static void commit_change(void)
{
	bool is_needed = watch.limits.timeout || watch.limits.cpu_time || watch.limits.max_output;
	bool starts = is_needed && !watch.is_running;
	watch.is_running |= starts;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&lock);
	if (!starts)
		return;
	open_alarm();
	watch.main_thread = pthread_self();
	watch.cpus = watch.cpus ?: budget_usable_cpus();
	pthread_detach(limits_start_thread(keep_watch, NULL));
}

void limits_prepare(const struct limit_policy *limits, struct boot_settings *settings, struct descriptors *for_sentry)
{
	watch.limits = *limits;
	watch.wants_figures = settings->wants_tallies;
	if (limits->max_output)
		open_alarm();
	output_prepare(limits->max_output, settings, for_sentry);
	if (limits->cpus) {
		watch.cpus = cpus_confine(limits->cpus);
		settings->cpus = min(settings->cpus, watch.cpus);
	}
	watch.started_at = host_monotonic();
}

void limits_start(const struct sandbox *sandbox)
{
	cpus_release();
	if (sandbox->broker_pid)
		limits_count_process(sandbox->broker_pid);
	pthread_mutex_lock(&lock);
	watch.sandbox = *sandbox;
	pthread_mutex_unlock(&lock);
	limits_set_timeout(watch.limits.timeout);
}

void limits_count_process(int pid)
{
	pthread_mutex_lock(&lock);
	if (watch.helper_count < MOST_HELPERS)
		watch.helpers[watch.helper_count++] = pid;
	pthread_mutex_unlock(&lock);
}

void limits_set_timeout(nanos timeout)
{
	pthread_mutex_lock(&lock);
	watch.limits.timeout = timeout;
	watch.deadline = timeout ? after(host_monotonic(), timeout) : FOREVER;
	commit_change();
}

void limits_set_cpu_time(nanos total)
{
	pthread_mutex_lock(&lock);
	watch.limits.cpu_time = total;
	commit_change();
}

void limits_watch(struct pollfd fds[LIMIT_WATCHES])
{
	fds[0] = (struct pollfd){ .fd = watch.alarm, .events = POLLIN };
}

static enum end_reason reason_so_far(void)
{
	pthread_mutex_lock(&lock);
	enum end_reason reason = watch.reason;
	pthread_mutex_unlock(&lock);
	return reason;
}

enum end_reason limits_serve(const struct pollfd fds[LIMIT_WATCHES])
{
	return fds[0].revents ? reason_so_far() : REASON_NONE;
}

static void ask_for_figures(struct ending *ending)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = ends[1];
	command_send(watch.sandbox.control, (struct control_command){ .kind = COMMAND_MEASURE }, &fds);
	close(ends[1]);
	struct control_report report;
	poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, FIGURES_PATIENCE_MS);
	if (report_receive(ends[0], &report) && report.kind == REPORT_USAGE)
		ending_take_report(ending, &report);
	close(ends[0]);
}

void limits_halt(struct ending *ending)
{
	if (!watch.sandbox.pid || watch.is_halted)
		return;
	pthread_mutex_lock(&lock);
	watch.is_halted = true;
	watch.wall_time = (watch.reason == REASON_NONE ? host_monotonic() : watch.reached_at) - watch.started_at;
	if (watch.reason != REASON_NONE)
		signal_sandbox(SIGCONT);
	pthread_mutex_unlock(&lock);
	if (watch.wants_figures && !ending->peak_memory)
		ask_for_figures(ending);
}

/* Only a sentry that exits by itself reaps its stubs, and so passes their CPU time on to this process's parent. */
static bool let_sentry_exit(void)
{
	AUTO_CLOSE int pidfd = (int)host_call(pidfd_open, watch.sandbox.pid, 0);
	shutdown(watch.sandbox.control, SHUT_WR);
	int patience_ms = (int)(min(watch.wall_time / EXIT_SHARE, LONGEST_EXIT) / MILLISECOND);
	return pidfd >= 0 && poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, patience_ms) > 0;
}

bool limits_before_kill(void)
{
	if (!watch.sandbox.pid)
		return false;
	bool is_long = watch.wall_time >= LONG_RUN, has_exited = is_long && let_sentry_exit();
	pthread_mutex_lock(&lock);
	if (is_long || watch.wants_figures)
		measure_cpu_time();
	watch.is_killed = true;
	pthread_mutex_unlock(&lock);
	return has_exited;
}

static const char *explain(enum end_reason reason)
{
	const struct limit_policy *limits = &watch.limits;
	switch (reason) {
	case REASON_TIMEOUT:
		return format_string("timed out after %s; a longer --timeout gives it more time",
				     duration_text(limits->timeout));
	case REASON_CPU_TIME:
		return format_string("killed after %s of CPU time; a longer --cpu-time gives it more",
				     duration_text(limits->cpu_time));
	case REASON_OUTPUT:
		return format_string("killed after %s bytes of output; a larger --max-output lets more through",
				     size_text(limits->max_output));
	default:
		return "cannot read the sandbox's CPU time; --cpu-time needs a /proc that shows its processes";
	}
}

void limits_finish(struct ending *ending)
{
	output_drain();
	ending->wall_time = watch.wall_time;
	ending->cpu_time = watch.cpu_time;
	/* Output that was cut makes a failure even of a command that got to its end. */
	enum end_reason reason = reason_so_far();
	bool ended_itself = ending->reason <= REASON_SIGNAL;
	if (reason == REASON_NONE || (ending->reason != reason && !ended_itself))
		return;
	ending->reason = reason;
	ending->exit_code = reason == REASON_TIMEOUT ? EXIT_TIMED_OUT
			    : reason == REASON_ERROR ? EXIT_KORDON_FAILED
						     : exit_code_of(SIGKILL);
	ending->detail = ending->detail ? format_string("%s; %s", explain(reason), ending->detail) : explain(reason);
}
