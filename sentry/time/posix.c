/* POSIX timers. Each owns one queued signal, counted against RLIMIT_SIGPENDING from its creation. */
#include "sentry/saved.h"
#include "sentry/signal/internal.h"
#include "sentry/time/internal.h"

struct posix_timer {
	struct tree_node node;
	struct process *process;
	struct task *task; /* a reference, for SIGEV_THREAD_ID */
	struct guest_clock clock; /* held */
	struct countdown countdown;
	struct queued_signal signal; /* its number is 0 for SIGEV_NONE */
	int32_t overrun;
};

static void timer_expired(struct countdown *countdown)
{
	struct posix_timer *timer = container_of(countdown, struct posix_timer, countdown);
	signal_send_entry(timer->process, timer->task, &timer->signal);
}

static void signal_consumed(struct queued_signal *entry, struct abi_siginfo *info)
{
	struct posix_timer *timer = container_of(entry, struct posix_timer, signal);
	uint64_t expirations = countdown_consume(&timer->countdown);
	if (info)
		info->timer.overrun = timer->overrun =
			(int32_t)min(expirations - (expirations > 0), (uint64_t)INT32_MAX);
}

struct posix_timer *posix_timer_find(const struct process *process, int32_t id)
{
	return tree_entry(tree_find(&process->timers.posix, (uint64_t)id), struct posix_timer, node);
}

static int32_t free_id(struct process *process)
{
	int32_t id;
	do {
		id = process->timers.next_id;
		process->timers.next_id = id == INT32_MAX ? 0 : id + 1;
	} while (posix_timer_find(process, id));
	return id;
}

static bool event_is_valid(const struct task *t, const struct abi_sigevent *event)
{
	if (event->notify == SIGEV_THREAD_ID) {
		const struct task *task = task_named(t, event->tid);
		return task && task->process == t->process && signal_valid(event->signo);
	}
	if (event->notify == SIGEV_SIGNAL || event->notify == SIGEV_THREAD)
		return signal_valid(event->signo);
	return event->notify == SIGEV_NONE;
}

static void timer_enter(struct posix_timer *timer, int32_t id, struct task *task, int signo, uint64_t value)
{
	timer->task = task_ref(task);
	guest_clock_hold(&timer->clock);
	timer->signal.info =
		(struct abi_siginfo){ .signo = signo, .code = SI_TIMER, .timer = { .id = id, .value = value } };
	timer->signal.consumed = signal_consumed;
	tree_insert(&timer->process->timers.posix, &timer->node, id);
}

int posix_timer_create(struct task *t, const struct guest_clock *clock, const struct abi_sigevent *event)
{
	if (event && !event_is_valid(t, event))
		return -EINVAL;
	struct signal_account *account = signal_account_take(t, false);
	struct posix_timer *timer = account ? kalloc(sizeof(*timer)) : NULL;
	if (!timer) {
		signal_account_return(account);
		return -EAGAIN;
	}
	int32_t id = free_id(t->process);
	const struct abi_sigevent usual = { .value = id, .signo = SIGALRM, .notify = SIGEV_SIGNAL };
	event = event ?: &usual;

	*timer = (struct posix_timer){ .process = t->process, .clock = *clock, .signal.account = account };
	timer_enter(timer, id, event->notify == SIGEV_THREAD_ID ? task_named(t, event->tid) : NULL,
		    event->notify == SIGEV_NONE ? 0 : event->signo, event->value);
	return id;
}

void posix_timer_delete(struct posix_timer *timer)
{
	countdown_stop(&timer->countdown);
	signal_withdraw(&timer->signal);
	signal_account_return(timer->signal.account);
	tree_remove(&timer->process->timers.posix, &timer->node);
	guest_clock_release(&timer->clock);
	if (timer->task)
		task_unref(timer->task);
	kfree(timer);
}

void posix_timer_set(struct posix_timer *timer, struct timer_setting setting, bool absolute)
{
	signal_withdraw(&timer->signal);
	timer->overrun = 0;
	countdown_set(&timer->countdown, &timer->clock, setting, absolute,
		      timer->signal.info.signo ? timer_expired : NULL);
}

struct timer_setting posix_timer_get(const struct posix_timer *timer)
{
	return countdown_get(&timer->countdown);
}

int32_t posix_timer_overrun(const struct posix_timer *timer)
{
	return timer->overrun;
}

void timers_exec(struct process *process)
{
	for (struct tree_node *node; (node = tree_at_least(&process->timers.posix, 0));)
		posix_timer_delete(container_of(node, struct posix_timer, node));
}

struct queued_signal *posix_timer_entry(struct posix_timer *timer)
{
	return timer ? &timer->signal : NULL;
}

void save_posix_timers(const struct process *process)
{
	save_int("next-timer", process->timers.next_id);
	for (const struct tree_node *node = tree_at_least(&process->timers.posix, 0); node; node = tree_next(node)) {
		const struct posix_timer *timer = container_of(node, const struct posix_timer, node);
		save_begin("timer");
		save_uint("id", node->key);
		save_int("signal", timer->signal.info.signo);
		save_uint("value", timer->signal.info.timer.value);
		save_int("overrun", timer->overrun);
		save_link("task", &saved_task, timer->task);
		save_uint("realtime", timer->clock.kind == CLOCK_KIND_REALTIME);
		save_link("clock-process", &saved_process, timer->clock.process);
		save_link("clock-task", &saved_task, timer->clock.task);
		save_countdown("countdown", &timer->countdown);
		save_end();
	}
}

static struct guest_clock load_clock(const struct record *group)
{
	struct guest_clock clock = { CLOCK_KIND_CPU, load_optional(group, "clock-process", "process"),
				     load_optional(group, "clock-task", "task") };
	LOAD_CHECK(!clock.task || clock.task->process == clock.process);
	if (!clock.process)
		clock.kind = load_uint(group, "realtime", true) ? CLOCK_KIND_REALTIME : CLOCK_KIND_MONOTONIC;
	return clock;
}

void load_posix_timers(const struct record *record, struct process *process)
{
	process->timers.next_id = (int32_t)load_int(record, "next-timer", 0, INT32_MAX);
	load_each(record, "timer", group) {
		int32_t id = (int32_t)load_int(group, "id", 0, INT32_MAX);
		int signo = (int)load_int(group, "signal", 0, SIGNAL_COUNT);
		struct task *task = load_optional(group, "task", "task");
		LOAD_CHECK(!posix_timer_find(process, id) && (!task || task->process == process));
		struct posix_timer *timer = load_allocated(kalloc(sizeof(*timer)));
		*timer = (struct posix_timer){
			.process = process,
			.clock = load_clock(group),
			.signal.account = load_allocated(signal_account_take(process->leader, true)),
			.overrun = (int32_t)load_int(group, "overrun", 0, INT32_MAX),
		};
		timer_enter(timer, id, task, signo, load_uint(group, "value", UINT64_MAX));
		load_countdown(load_field(group, "countdown"), &timer->countdown, &timer->clock,
			       signo ? timer_expired : NULL);
	}
}
