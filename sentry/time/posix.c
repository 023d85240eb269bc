/* POSIX timers. Each owns one queued signal, counted against RLIMIT_SIGPENDING from its creation. */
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

	timer->process = t->process;
	timer->task = event->notify == SIGEV_THREAD_ID ? task_ref(task_named(t, event->tid)) : NULL;
	timer->clock = *clock;
	guest_clock_hold(clock);
	timer->signal = (struct queued_signal){
		.account = account,
		.info = { .signo = event->notify == SIGEV_NONE ? 0 : event->signo,
			  .code = SI_TIMER,
			  .timer = { .id = id, .value = event->value } },
		.consumed = signal_consumed,
	};
	tree_insert(&t->process->timers.posix, &timer->node, id);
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
