/* The timers that every process has: three interval timers, and its limit on CPU time. */
#include <sys/time.h>

#include "sentry/saved.h"
#include "sentry/signal/internal.h"
#include "sentry/time/internal.h"

static struct guest_clock cpu_clock_of(struct process *process)
{
	return (struct guest_clock){ .kind = CLOCK_KIND_CPU, .process = process };
}

static void interval_timer_expired(struct countdown *countdown)
{
	struct interval_timer *timer = container_of(countdown, struct interval_timer, countdown);
	signal_send_entry(timer->process, NULL, &timer->signal);
}

static void interval_signal_consumed(struct queued_signal *entry, UNUSED struct abi_siginfo *info)
{
	struct countdown *countdown = &container_of(entry, struct interval_timer, signal)->countdown;
	/* The signal may be left from an earlier setting, and a one-shot timer has yet to send its own. */
	if (countdown->interval)
		countdown_consume(countdown);
}

/* Returns its clock. */
static struct guest_clock interval_timer_prepare(struct process *process, int which)
{
	static const int signals[] = { [ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF };
	struct interval_timer *timer = &process->timers.interval[which];
	timer->process = process;
	timer->signal.info = (struct abi_siginfo){ .signo = signals[which], .code = SI_KERNEL };
	timer->signal.consumed = interval_signal_consumed;
	return which == ITIMER_REAL ? (struct guest_clock){ .kind = CLOCK_KIND_MONOTONIC } : cpu_clock_of(process);
}

struct timer_setting interval_timer_set(struct process *process, int which, struct timer_setting setting)
{
	struct countdown *countdown = &process->timers.interval[which].countdown;
	struct timer_setting old = countdown_get(countdown);
	struct guest_clock clock = interval_timer_prepare(process, which);
	countdown_set(countdown, &clock, setting, false, interval_timer_expired);
	return old;
}

static void cpu_limit_reached(struct countdown *countdown)
{
	struct process *process = countdown->clock.process;
	struct limit *limit = &process->limits[RLIMIT_CPU];
	uint64_t seconds = guest_clock_read(&countdown->clock) / SECOND;
	if (seconds >= limit->hard) {
		signal_kernel_process(process, SIGKILL);
		return;
	}
	/* As on Linux, the soft limit moves on, so that the signal comes once a second. */
	limit->soft = seconds + 1;
	signal_kernel_process(process, SIGXCPU);
	timers_cpu_limit_changed(process);
}

void timers_cpu_limit_changed(struct process *process)
{
	uint64_t seconds = process->limits[RLIMIT_CPU].soft;
	if (seconds >= FOREVER / SECOND || !process->task_count) {
		countdown_stop(&process->timers.cpu_limit);
		return;
	}
	struct guest_clock clock = cpu_clock_of(process);
	struct timer_setting setting = { .value = max((nanos)seconds * SECOND, (nanos)1) };
	countdown_set(&process->timers.cpu_limit, &clock, setting, true, cpu_limit_reached);
}

void timers_exit(struct process *process)
{
	timers_exec(process);
	countdown_stop(&process->timers.cpu_limit);
	for (int which = 0; which < INTERVAL_TIMER_COUNT; which++) {
		countdown_stop(&process->timers.interval[which].countdown);
		signal_withdraw(&process->timers.interval[which].signal);
	}
}

static const char *const interval_names[] = {
	[ITIMER_REAL] = "real-timer", [ITIMER_VIRTUAL] = "virtual-timer", [ITIMER_PROF] = "profiling-timer"
};

/* The limit on CPU time is set again from the process's limits. */
void save_timers(const struct process *process)
{
	for (int which = 0; which < INTERVAL_TIMER_COUNT; which++)
		save_countdown(interval_names[which], &process->timers.interval[which].countdown);
	save_posix_timers(process);
}

void load_timers(const struct record *record, struct process *process)
{
	for (int which = 0; which < INTERVAL_TIMER_COUNT; which++) {
		struct guest_clock clock = interval_timer_prepare(process, which);
		load_countdown(load_field(record, interval_names[which]), &process->timers.interval[which].countdown,
			       &clock, interval_timer_expired);
	}
	load_posix_timers(record, process);
}

struct queued_signal *timer_entry_for(struct process *process, const struct abi_siginfo *info)
{
	if (info->code == SI_TIMER)
		return posix_timer_entry(posix_timer_find(process, info->timer.id));
	for (int which = 0; which < INTERVAL_TIMER_COUNT; which++)
		if (process->timers.interval[which].signal.info.signo == info->signo)
			return &process->timers.interval[which].signal;
	return NULL;
}
