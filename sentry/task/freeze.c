/* Freezes and thaws all tasks, and sets restored ones going. */
#include "sentry/task/freeze.h"

#include <stdio.h>
#include <stdlib.h>

#include "platform/base/alloc.h"
#include "platform/base/worker.h"
#include "sentry/task/life.h"

#define FREEZE_PATIENCE (10 * SECOND)
/* A task that exits tells nobody. */
#define LOOK_AGAIN MILLISECOND
#define FAILURE_SIZE 128

bool tasks_are_frozen;
static struct caller *freezer; /* while it waits */
static bool resuming;

#define for_each_task(task) for (struct task *task = task_after(0); task; (task) = task_after((task)->tid))

static bool runs_code(const struct task *task)
{
	return task->context && !task->process->inert;
}

void task_settle(struct task *task)
{
	task->caller.must_settle = false;
	task->frozen.sleep_number = task->caller.sleep_number;
	free(TAKE(task->frozen.fpu));
	/* Not charged, so that a sandbox at its limit can be saved. */
	void *fpu = resuming ? NULL : malloc(platform_fpu_size());
	if (fpu && context_get_fpu(task->context, fpu) == 0 && tasks_are_frozen)
		task->frozen.fpu = TAKE(fpu);
	free(fpu);
	if (freezer)
		caller_wake(freezer);
}

void task_park(struct task *task)
{
	task->frozen.parked = task->caller.must_settle = true;
	while ((tasks_are_frozen || task->frozen.holds) && caller_sleep_killable(FOREVER) == 0)
		;
	task->frozen.parked = task->caller.must_settle = false;
}

void task_hold(struct task *task)
{
	task->frozen.holds++;
	if (task->in_guest)
		context_interrupt(task->context);
}

void task_let_go(struct task *task)
{
	if (--task->frozen.holds == 0 && task->frozen.parked)
		caller_wake(&task->caller);
}

void tasks_hold_for_good(void)
{
	for_each_task(task) {
		task->frozen.is_held_for_good = true;
		task_hold(task);
	}
}

/* FROZEN_PLACES for a sleep that will soon end by itself. */
enum frozen_place task_frozen_place(const struct task *task)
{
	if (task->frozen.parked)
		return FROZEN_BEFORE_RUN;
	if (task->signals.stopped)
		return FROZEN_IN_GROUP_STOP;
	if (task->vfork_child)
		return FROZEN_IN_VFORK;
	return task->call >= 0 && task->caller.sleep_is_interruptible ? FROZEN_IN_CALL : FROZEN_PLACES;
}

static bool is_at_rest(const struct task *task)
{
	return !runs_code(task) || (!task->exiting && !task->caller.must_settle && caller_is_asleep(&task->caller) &&
				    task_frozen_place(task) != FROZEN_PLACES);
}

static bool has_settled(const struct task *task)
{
	return is_at_rest(task) && (!runs_code(task) || task->frozen.fpu);
}

static void urge(struct task *task)
{
	if (task->frozen.fpu || task->caller.must_settle || task->exiting)
		return;
	task->caller.must_settle = true;
	if (task->in_guest)
		context_interrupt(task->context);
	else
		caller_wake(&task->caller);
}

/* Sleeps. */
static void await_news(void)
{
	freezer = current;
	UNUSED int err = caller_sleep_killable(deadline_after(LOOK_AGAIN));
	freezer = NULL;
}

static const char *give_up(const struct task *task, const char *why)
{
	static char failure[FAILURE_SIZE];
	snprintf(failure, sizeof(failure), "process %d (%s) %s", task->process->pid, task->name, why);
	tasks_thaw();
	return failure;
}

const char *tasks_freeze(void)
{
	if (tasks_are_frozen)
		return "it is being saved or restored already";
	tasks_are_frozen = true;
	for (nanos deadline = deadline_after(FREEZE_PATIENCE);; await_news()) {
		const struct task *straggler = NULL;
		for_each_task(task) {
			if (task->tracer)
				return give_up(task, "is being traced; detach the debugger first");
			if (has_settled(task))
				continue;
			urge(task);
			straggler = task;
		}
		if (!straggler)
			return NULL;
		if (clock_monotonic() > deadline)
			return give_up(straggler, "does not stop; try again");
	}
}

void tasks_thaw(void)
{
	tasks_are_frozen = resuming = false;
	for_each_task(task) {
		free(TAKE(task->frozen.fpu));
		task->caller.must_settle = false;
		if (task->frozen.parked)
			caller_wake(&task->caller);
	}
}

static void run_restored(void *task)
{
	task_begin_serving(task);
	task_go_on(task);
	task_loop(task);
	task_end_serving();
}

static int by_sleep_number(const void *a, const void *b)
{
	uint64_t left = (*(struct task *const *)a)->frozen.sleep_number;
	uint64_t right = (*(struct task *const *)b)->frozen.sleep_number;
	return (left > right) - (left < right);
}

static int resume(struct task *task)
{
	bool slept = task->frozen.place != FROZEN_BEFORE_RUN;
	task->caller.must_settle = true;
	int err = worker_start(run_restored, task);
	for (nanos deadline = deadline_after(FREEZE_PATIENCE);
	     err == 0 && slept && !is_at_rest(task) && clock_monotonic() < deadline;)
		await_news();
	return err;
}

int tasks_resume(void)
{
	AUTO_FREE struct task **order = kalloc_array((size_t)task_totals().tasks + 1, sizeof(struct task *));
	if (!order)
		return -ENOMEM;
	size_t count = 0;
	for_each_task(task)
		if (runs_code(task))
			order[count++] = task_ref(task);
	qsort(order, count, sizeof(struct task *), by_sleep_number);
	resuming = true;
	int err = 0;
	for (size_t i = 0; i < count; i++) {
		if (order[i] == list_first(&order[i]->process->tasks, struct task, process_node))
			timers_cpu_limit_changed(order[i]->process);
		err = err ?: resume(order[i]);
		task_unref(order[i]);
	}
	return err;
}
