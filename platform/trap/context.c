/* Contexts. One borrows a thread of its space at its first run, and keeps it until it leaves. */
#include <signal.h>
#include <string.h>

#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/lock.h"
#include "platform/base/stats.h"
#include "platform/trap/stub.h"

/* The flags that a program can change, but for NT, with which iretq would fault. */
#define USER_FLAGS 0x240dd5
#define FIXED_FLAGS 0x202
#define TRAP_GENERAL_PROTECTION 13
#define TRAP_PAGE_FAULT 14

/* An interrupt that lands in the stub's last instructions is lost, so it is sent again. */
#define RESEND_FIRST (2 * MILLISECOND)
#define RESEND_MAX (200 * MILLISECOND)
/* A thread that computes this long without stopping is hiding in the stub. */
#define DEFIANCE_MAX SECOND

struct context {
	struct space *space;
	struct thread *thread;
	bool runnable; /* counted by the hand-off */
	bool in_run, interrupted;
	struct timer resend;
	nanos resend_delay, cpu_time_at_resend;
	nanos cpu_time, thread_time_seen;
	/* While it has a thread, the slot has the mask. */
	uint64_t sigmask, pending;
	struct fast_answers answers;
	bool fpu_here; /* the extended state is in `fpu`, not with the thread */
	uint8_t fpu[];
};

/* The context that this sentry thread runs. */
static __thread struct context *served;

static void set_runnable(struct context *context, bool runnable)
{
	if (context->runnable != runnable)
		handoff_count_runnable(runnable ? 1 : -1);
	context->runnable = runnable;
}

static void observe_sleep(bool asleep)
{
	stats.sleeps += asleep;
	if (!served)
		return;
	set_runnable(served, !asleep);
	if (asleep && served->thread)
		handoff_rest(served->thread);
}

void contexts_init(void)
{
	sleep_observer = observe_sleep;
}

const uint8_t *platform_call_jump(size_t *length)
{
	/* jmp *%gs:SLOT_CALL_ENTRY */
	static const uint8_t jump[8] = { 0x65, 0xff, 0x24, 0x25, SLOT_CALL_ENTRY & 0xff, SLOT_CALL_ENTRY >> 8 };
	*length = sizeof(jump);
	return jump;
}

nanos context_cpu_time(struct context *context)
{
	/* A dead thread's clock reads as 0. */
	nanos now = context->thread ? host_task_cpu_time(&context->thread->task) : 0;
	if (now > context->thread_time_seen) {
		context->cpu_time += now - context->thread_time_seen;
		context->thread_time_seen = now;
	}
	return context->cpu_time;
}

static void resend_interrupt(struct timer *timer)
{
	struct context *context = container_of(timer, struct context, resend);
	nanos cpu_time = context_cpu_time(context);
	if (context->resend_delay == RESEND_FIRST)
		context->cpu_time_at_resend = cpu_time;
	if (cpu_time - context->cpu_time_at_resend > DEFIANCE_MAX) {
		space_kill(context->space);
		return;
	}
	host_task_signal(&context->thread->task, INTERRUPT_SIGNAL);
	context->resend_delay = min(2 * context->resend_delay, RESEND_MAX);
	timer_start(timer, deadline_after(context->resend_delay));
}

void context_interrupt(struct context *context)
{
	if (context->interrupted)
		return;
	context->interrupted = true;
	if (!context->in_run)
		return;
	struct thread *thread = context->thread;
	__atomic_store_n(&thread->slot->interrupt, 1, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&thread->slot->turn, __ATOMIC_SEQ_CST) == TURN_GUEST)
		host_task_signal(&thread->task, INTERRUPT_SIGNAL);
	context->resend_delay = RESEND_FIRST;
	timer_start(&context->resend, deadline_after(RESEND_FIRST));
}

struct context *context_new(void)
{
	struct context *context = kalloc(sizeof(*context) + platform_fpu_size());
	if (context) {
		context->resend.fire = resend_interrupt;
		context_reset_fpu(context);
	}
	return context;
}

void context_set_space(struct context *context, struct space *space)
{
	if (context->thread) {
		context_cpu_time(context);
		context->sigmask = context_sigmask(context);
		if (!context->fpu_here)
			context_reset_fpu(context);
		space_put_thread(context->space, TAKE(context->thread));
	}
	context->space = space;
}

void context_free(struct context *context)
{
	if (!context)
		return;
	context_set_space(context, NULL);
	set_runnable(context, false);
	if (served == context)
		served = NULL;
	kfree(context);
}

static bool take_thread(struct context *context)
{
	struct thread *thread = space_take_thread(context->space);
	if (!thread)
		return false;
	context->thread = thread;
	context->thread_time_seen = host_task_cpu_time(&thread->task);
	thread->slot->sigmask = context->sigmask;
	thread->slot->pending = context->pending;
	thread->slot->answers = context->answers;
	served = context;
	set_runnable(context, true);
	return true;
}

/* Gives the thread a command, and waits until it is done. */
static bool exchange(struct context *context, uint32_t command)
{
	struct thread *thread = context->thread;
	WRITE_ONCE(thread->slot->command, command);
	WRITE_ONCE(thread->slot->interrupt, 0);
	bool was_interrupted = context->interrupted;
	context->interrupted = false;
	context->in_run = true;
	if (was_interrupted)
		context_interrupt(context);
	bool alive = UNLOCKED(handoff_exchange(thread));
	context->in_run = false;
	timer_stop(&context->resend);
	stats.handoffs++;
	stats.handoffs_rung += thread->task.held;
	return alive;
}

static void load_slot(struct context *context, const struct regs *regs)
{
	struct thread *thread = context->thread;
	struct slot *slot = thread->slot;
	slot->regs = *regs;
	slot->regs.rflags = (regs->rflags & USER_FLAGS) | FIXED_FLAGS;
	/* Patched sites find the slot through GS, unless the guest has a use for it. */
	slot->regs.gs_base = regs->gs_base ?: thread->slot_addr;
	if (context->fpu_here) {
		memcpy(slot->fpu, context->fpu, platform_fpu_size());
		slot->fpu_at = thread->slot_addr + SLOT_FPU;
	}
}

static void read_stop(const struct slot *slot, struct stop *stop)
{
	uint32_t event = READ_ONCE(slot->event);
	switch (event) {
	case EVENT_CALL:
	case EVENT_TRAPPED_CALL:
		stop->kind = STOP_SYSCALL;
		stop->trapped = event == EVENT_TRAPPED_CALL;
		return;
	case SIGSYS:
		stop->kind = STOP_FOREIGN_SYSCALL;
		return;
	case INTERRUPT_SIGNAL:
		stop->kind = STOP_INTERRUPT;
		return;
	case SIGSEGV:
	case SIGBUS:
	case SIGILL:
	case SIGFPE:
	case SIGTRAP:
		*stop = (struct stop){ .signo = (int)event,
				       .code = (int)READ_ONCE(slot->fault_code),
				       .addr = READ_ONCE(slot->fault_addr),
				       .trap = READ_ONCE(slot->fault_trap),
				       .error = READ_ONCE(slot->fault_error) };
		bool paging = event == SIGSEGV && stop->trap == TRAP_PAGE_FAULT && stop->code != SEGV_PKUERR;
		stop->kind = paging ? STOP_PAGE_FAULT : STOP_EXCEPTION;
		return;
	default:
		stop->kind = STOP_DEAD;
	}
}

static bool is_canonical(uint64_t addr)
{
	return (uint64_t)((int64_t)(addr << 16) >> 16) == addr;
}

void context_run(struct context *context, struct regs *regs, struct stop *stop)
{
	*stop = (struct stop){ .kind = STOP_DEAD };
	if (!context->thread && !take_thread(context))
		return;
	if (unlikely(context->interrupted)) {
		context->interrupted = false;
		stop->kind = STOP_INTERRUPT;
		return;
	}
	if (unlikely(!is_canonical(regs->rip) || !is_canonical(regs->fs_base) || !is_canonical(regs->gs_base))) {
		*stop = (struct stop){ STOP_EXCEPTION, .signo = SIGSEGV, .code = SI_KERNEL,
				       .trap = TRAP_GENERAL_PROTECTION };
		return;
	}

	struct thread *thread = context->thread;
	load_slot(context, regs);
	bool alive = exchange(context, COMMAND_RESUME);
	context->interrupted = false;
	if (!alive)
		return;
	struct regs stopped = thread->slot->regs;
	__atomic_signal_fence(__ATOMIC_SEQ_CST); /* from here on, only the copy */
	bool inherited = thread->inherited;
	thread->inherited = false;
	if (unlikely(inherited && stopped.rip - STUB_CODE < STUB_CODE_BYTES)) {
		/* Its last owner left a trap flag or a protection key that stopped the stub itself.
		 * The signal has cleared those, and this guest has not run yet. */
		stop->kind = STOP_INTERRUPT;
		return;
	}
	context->fpu_here = false;
	*regs = stopped;
	if (regs->gs_base == thread->slot_addr)
		regs->gs_base = 0;
	read_stop(thread->slot, stop);
}

int context_get_fpu(struct context *context, void *image)
{
	size_t size = platform_fpu_size();
	if (context->fpu_here) {
		memcpy(image, context->fpu, size);
		return 0;
	}
	struct thread *thread = context->thread;
	if (!READ_ONCE(thread->slot->fpu_at) && !exchange(context, COMMAND_SAVE_FPU))
		return -EFAULT;
	uint64_t offset = READ_ONCE(thread->slot->fpu_at) - thread->slot_addr;
	if (offset > SLOT_BYTES - size)
		return -EFAULT;
	memcpy(image, (const uint8_t *)thread->slot + offset, size);
	return 0;
}

int context_set_fpu(struct context *context, const void *image)
{
	if (!fpu_is_valid(image))
		return -EINVAL;
	memcpy(context->fpu, image, platform_fpu_size());
	context->fpu_here = true;
	return 0;
}

void context_reset_fpu(struct context *context)
{
	fpu_write_initial(context->fpu);
	context->fpu_here = true;
}

uint64_t context_sigmask(const struct context *context)
{
	const uint64_t unblockable = (uint64_t)1 << (SIGKILL - 1) | (uint64_t)1 << (SIGSTOP - 1);
	if (!context->thread)
		return context->sigmask;
	return __atomic_load_n(&context->thread->slot->sigmask, __ATOMIC_SEQ_CST) & ~unblockable;
}

void context_set_sigmask(struct context *context, uint64_t mask)
{
	context->sigmask = mask;
	if (context->thread)
		WRITE_ONCE(context->thread->slot->sigmask, mask);
}

void context_set_pending(struct context *context, uint64_t pending)
{
	context->pending = pending;
	if (context->thread)
		__atomic_store_n(&context->thread->slot->pending, pending, __ATOMIC_SEQ_CST);
}

void context_set_answers(struct context *context, const struct fast_answers *answers)
{
	context->answers = *answers;
	if (context->thread)
		context->thread->slot->answers = *answers;
}
