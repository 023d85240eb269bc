/* The trap platform's contexts. */
#include <signal.h>
#include <string.h>

#include "platform/base/lock.h"
#include "platform/base/stats.h"
#include "platform/trap/stub.h"

/* An interrupt that lands in the stub's last instructions is lost, so it is sent again. */
#define RESEND_FIRST (2 * MILLISECOND)
#define RESEND_MAX (200 * MILLISECOND)
/* A thread that computes this long without stopping is hiding in the stub. */
#define DEFIANCE_MAX SECOND

static struct trap_context *own(struct context *common)
{
	return container_of(common, struct trap_context, common);
}

nanos trap_context_cpu_time(struct context *common)
{
	struct trap_context *context = own(common);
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
	struct trap_context *context = container_of(timer, struct trap_context, resend);
	nanos cpu_time = trap_context_cpu_time(&context->common);
	if (context->resend_delay == RESEND_FIRST)
		context->cpu_time_at_resend = cpu_time;
	if (cpu_time - context->cpu_time_at_resend > DEFIANCE_MAX) {
		space_kill(context->common.space);
		return;
	}
	host_task_signal(&context->thread->task, INTERRUPT_SIGNAL);
	context->resend_delay = min(2 * context->resend_delay, RESEND_MAX);
	timer_start(timer, deadline_after(context->resend_delay));
}

void trap_context_interrupt(struct context *common)
{
	struct trap_context *context = own(common);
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

void trap_context_rest(struct context *common)
{
	if (own(common)->thread)
		handoff_rest(own(common)->thread);
}

void trap_context_leave(struct context *common)
{
	if (!own(common)->thread)
		return;
	trap_context_cpu_time(common);
	context_use_slot(common, NULL);
	common->offers = NULL;
	space_put_thread(common->space, TAKE(own(common)->thread));
}

static bool take_thread(struct trap_context *context)
{
	struct thread *thread = space_take_thread(context->common.space);
	if (!thread)
		return false;
	context->thread = thread;
	context->thread_time_seen = host_task_cpu_time(&thread->task);
	context->resend.fire = resend_interrupt;
	context_use_slot(&context->common, &thread->slot->in_place);
	context->common.offers = memset(&thread->slot->offers, 0, sizeof(thread->slot->offers));
	return true;
}

/* Gives the thread a command, and waits until it is done. */
static bool exchange(struct trap_context *context, uint32_t command)
{
	struct thread *thread = context->thread;
	WRITE_ONCE(thread->slot->command, command);
	WRITE_ONCE(thread->slot->interrupt, 0);
	bool was_interrupted = context->interrupted;
	context->interrupted = false;
	context->in_run = true;
	if (was_interrupted)
		trap_context_interrupt(&context->common);
	kernel_unlock_owing_wakes();
	bool alive = handoff_exchange(thread);
	kernel_lock();
	context->in_run = false;
	timer_stop(&context->resend);
	stats.handoffs++;
	stats.handoffs_rung += thread->task.held;
	return alive;
}

static void load_slot(struct trap_context *context, const struct regs *regs)
{
	struct thread *thread = context->thread;
	struct slot *slot = thread->slot;
	slot->regs = *regs;
	slot->regs.rflags = (regs->rflags & USER_FLAGS) | FIXED_FLAGS;
	/* Patched sites find the slot through GS, unless the guest has a use for it. */
	slot->regs.gs_base = regs->gs_base ?: thread->slot_addr;
	if (context->common.fpu_here) {
		memcpy(slot->fpu, context->common.fpu, platform_fpu_size());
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

void trap_context_run(struct context *common, struct regs *regs, struct stop *stop)
{
	struct trap_context *context = own(common);
	*stop = (struct stop){ .kind = STOP_DEAD };
	if (!context->thread && !take_thread(context))
		return;
	if (unlikely(context->interrupted)) {
		context->interrupted = false;
		stop->kind = STOP_INTERRUPT;
		return;
	}
	if (!regs_can_run(regs, stop))
		return;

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
	context->common.fpu_here = false;
	*regs = stopped;
	if (regs->gs_base == thread->slot_addr)
		regs->gs_base = 0;
	read_stop(thread->slot, stop);
}

int trap_context_get_fpu(struct context *common, void *image)
{
	struct trap_context *context = own(common);
	size_t size = platform_fpu_size();
	struct thread *thread = context->thread;
	if (!READ_ONCE(thread->slot->fpu_at) && !exchange(context, COMMAND_SAVE_FPU))
		return -EFAULT;
	uint64_t offset = READ_ONCE(thread->slot->fpu_at) - thread->slot_addr;
	if (offset > SLOT_BYTES - size)
		return -EFAULT;
	memcpy(image, (const uint8_t *)thread->slot + offset, size);
	return 0;
}
