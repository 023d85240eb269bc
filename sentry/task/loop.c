/* The task loop: runs guest code until it stops, serves the stop, and goes round again. */
#include <sys/syscall.h>

#include "generated/calls/process.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "sentry/container.h"
#include "sentry/ptrace.h"
#include "sentry/signal/internal.h"
#include "sentry/syscall.h"
#include "sentry/task/freeze.h"
#include "sentry/task/life.h"

/* Old static programs call three fixed addresses in this page. */
#define VSYSCALL_PAGE ((uint64_t)0xffffffffff600000)
#define VSYSCALL_SPACING 1024
static const uint32_t vsyscall_numbers[] = { SYS_gettimeofday, SYS_time, SYS_getcpu };

int64_t sys_restart_syscall(struct task *t)
{
	if (!t->restart.valid)
		return -EINTR;
	t->restart.valid = false;
	t->restart.resuming = true;
	int64_t result = syscall_dispatch(t, t->restart.number);
	t->restart.resuming = false;
	return result;
}

/* Each serve function returns whether signal_deliver() must run even if no signal is flagged. */
static inline bool make_call(struct task *t, uint32_t number)
{
	t->call = number;
	int64_t result = syscall_dispatch(t, number);
	if (unlikely(result == -EFAULT) && mm_is_starved(t->mm))
		result = -ERESTARTNOINTR;
	t->regs.rax = (uint64_t)result;
	if (likely(result > -ERESTARTSYS || result < -ERESTART_RESTARTBLOCK) || t->call < 0)
		return false;
	if (result == -ERESTART_RESTARTBLOCK) {
		t->restart.valid = true;
		if (number != SYS_restart_syscall)
			t->restart.number = number;
	}
	return true;
}

/* At each of its stops the tracer may change the number, or leave. */
static __attribute__((noinline)) bool serve_traced_call(struct task *t)
{
	t->call = (int32_t)t->regs.rax;
	t->regs.rax = (uint64_t)-ENOSYS;
	if (ptrace_call_begins(t) && (!t->seccomp.mode || seccomp_permits(t, (uint32_t)t->call)))
		make_call(t, (uint32_t)t->call);
	if (t->tracer && !t->exiting)
		ptrace_call_ends(t);
	return true;
}

static inline bool serve_call(struct task *t)
{
	uint32_t number = (uint32_t)t->regs.rax; /* Linux ignores the upper half */
	if (unlikely(t->tracer))
		return serve_traced_call(t);
	return (likely(!t->seccomp.mode) || seccomp_permits(t, number)) && make_call(t, number);
}

/* Makes the call and returns to the caller, as the page's code would. False if the guest is due SIGSEGV. */
static bool emulate_vsyscall(struct task *t)
{
	uint64_t offset = t->regs.rip - VSYSCALL_PAGE, return_address;
	if (offset % VSYSCALL_SPACING != 0 || offset / VSYSCALL_SPACING >= ARRAY_SIZE(vsyscall_numbers))
		return false;
	if (get_u64(t, (gptr_u64){ t->regs.rsp }, &return_address) < 0)
		return false;
	uint32_t number = vsyscall_numbers[offset / VSYSCALL_SPACING];
	int64_t result =
		!t->seccomp.mode || seccomp_permits(t, number) ? syscall_dispatch(t, number) : (int64_t)t->regs.rax;
	if (result == -EFAULT)
		return false;
	t->regs.rax = (uint64_t)result;
	t->regs.rip = return_address;
	t->regs.rsp += sizeof(return_address);
	return true;
}

static void serve_page_fault(struct task *t, struct stop *stop)
{
	if (page_down(stop->addr) == VSYSCALL_PAGE && stop->addr == t->regs.rip && emulate_vsyscall(t))
		return;
	t->usage.faults++;
	if (!mm_fault(t->mm, stop))
		signal_force(t, stop);
}

static bool serve_other_stop(struct task *t, struct stop *stop)
{
	switch (stop->kind) {
	case STOP_FOREIGN_SYSCALL:
		t->regs.rax = (uint64_t)-ENOSYS;
		return false;
	case STOP_PAGE_FAULT:
		serve_page_fault(t, stop);
		return false;
	case STOP_EXCEPTION:
		signal_force(t, stop);
		return false;
	case STOP_DEAD:
		process_kill(t->process, SIGKILL);
		return false;
	default:
		return true;
	}
}

static inline bool run_and_serve(struct task *t)
{
	struct stop stop;
	timers_before_run(&t->process->timers);
	offers_make(t);
	t->in_guest = true;
	context_run(t->context, &t->regs, &stop);
	t->in_guest = false;
	offers_settle(t);
	if (unlikely(t->exiting))
		return false;
	mm_after_stop(t->mm, &t->regs, &stop);
	return likely(stop.kind == STOP_SYSCALL) ? serve_call(t) : serve_other_stop(t, &stop);
}

/* Returns whether signal_deliver() must run. */
static bool make_call_again(struct task *t)
{
	if (t->caller.progress.all) {
		t->regs.rax = 0;
		return false;
	}
	t->restart.resuming = true;
	bool deliver = make_call(t, (uint32_t)t->call);
	t->restart.resuming = false;
	return deliver;
}

void task_go_on(struct task *t)
{
	signal_refresh(t);
	bool deliver = t->frozen.place == FROZEN_IN_GROUP_STOP;
	if (t->frozen.place == FROZEN_IN_CALL) {
		deliver = make_call_again(t) || t->caller.interrupted;
	} else if (t->frozen.place == FROZEN_IN_VFORK) {
		t->regs.rax = (uint64_t)pid_shown(t, t->vfork_child->tid);
		task_await_vfork_child(t);
	}
	t->caller.progress = (struct call_progress){ 0 };
	t->caller.resumed_deadline = 0;
	t->futexes.awaited = 0;
	if (deliver && !t->exiting)
		signal_deliver(t);
}

void task_loop(struct task *t)
{
	const struct lock_usage *lock = kernel_lock_usage();
	while (likely(!t->exiting)) {
		uint64_t holds = lock->holds;
		t->call = -1;
		if (unlikely(timers_are_waiting()))
			timers_fire_soon();
		mm_before_run(t->mm, &t->regs);
		if (unlikely(tasks_are_frozen || t->frozen.holds)) {
			task_park(t);
			continue;
		}
		/* Nothing blocks between this test and the run, so a later signal interrupts the run. */
		bool deliver = unlikely(t->caller.interrupted) || run_and_serve(t);
		if (unlikely(charge_was_refused()))
			reclaim();
		if (unlikely(t->process->container->memory_limit))
			container_check_memory(t->process->container);
		if (unlikely(deliver || t->caller.interrupted) && !t->exiting)
			signal_deliver(t);
		/* A guest can go from one signal to the next without running, and must not keep the lock by that. */
		if (unlikely(lock->holds == holds))
			UNLOCKED(host_call(sched_yield));
	}
	task_exit(t);
}
