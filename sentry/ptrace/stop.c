/* The stops of a traced task, from its own side. */
#include <asm/processor-flags.h>

#include "sentry/ptrace/internal.h"
#include "sentry/signal/internal.h"

void ptrace_clear_step(struct task *task)
{
	if (task->tracing->stepping)
		task->regs.rflags &= ~(uint64_t)X86_EFLAGS_TF;
	task->tracing->stepping = false;
}

static void take_up_changes(struct task *task)
{
	struct tracing *tracing = task->tracing;
	/* The image was checked when the tracer gave it. */
	if (tracing->fpu_changed && context_set_fpu(task->context, tracing->fpu) < 0)
		context_reset_fpu(task->context);
	if ((tracing->resume & RESUME_STEP) && !(task->regs.rflags & X86_EFLAGS_TF)) {
		task->regs.rflags |= X86_EFLAGS_TF;
		tracing->stepping = true;
	}
	signal_refresh(task);
}

/* Parks the task until it is resumed or killed. `info` may be NULL. Returns the signal to deliver, which
 * stays `signo` if the tracer leaves without a look. */
static int stop(struct task *task, int report, uint64_t message, const struct abi_siginfo *info, int signo)
{
	struct tracing *tracing = task->tracing;
	ptrace_clear_step(task);
	user_fpu_get(task, tracing->fpu);
	if (!task->tracer || task->caller.killed)
		return signo;
	task->signals.traps_due &= report >> EVENT_SHIFT == PTRACE_EVENT_STOP ? 0 : ~TRAP_REQUESTED;
	tracing->stopped = true;
	tracing->fpu_changed = false;
	tracing->report = report;
	tracing->signal = signo;
	tracing->message = message;
	tracing->has_info = info != NULL;
	if (info)
		tracing->info = *info;
	ptrace_tell_tracer(task, task->signals.stopped ? CLD_STOPPED : CLD_TRAPPED, report & (CALL_STOP_BIT - 1));
	while (tracing->stopped && caller_sleep_killable(FOREVER) == 0)
		continue;
	tracing->stopped = tracing->listening = false;
	take_up_changes(task);
	return tracing->signal;
}

/* A stop that no signal stands behind. */
static int notify(struct task *task, int report, uint64_t message)
{
	struct abi_siginfo info = {
		.signo = report & (CALL_STOP_BIT - 1),
		.code = report,
		.sender = { .pid = task_own_tid(task), .uid = signal_sender(task, task).uid },
	};
	return stop(task, report, message, &info, 0);
}

void ptrace_resume(struct task *task, uint32_t how, int signo)
{
	task->tracing->resume = how;
	task->tracing->signal = signo;
	if (!task->tracing->stopped)
		return;
	task->tracing->stopped = false;
	caller_wake(&task->caller);
}

void ptrace_request_trap(struct task *task, uint8_t reason)
{
	task->signals.traps_due |= reason;
	if (task->tracing->listening)
		ptrace_resume(task, task->tracing->resume, 0);
	signal_interrupt(task);
}

void ptrace_continued(struct task *task)
{
	if (task->tracing->seized)
		ptrace_request_trap(task, TRAP_CONTINUED);
}

void ptrace_trap(struct task *task)
{
	int signo = task->process->signals.stop_signal ?: SIGTRAP;
	if (task->tracing->seized)
		notify(task, signo | PTRACE_EVENT_STOP << EVENT_SHIFT, 0);
	else
		stop(task, signo, 0, NULL, 0);
}

static void stop_at_call(struct task *task, uint64_t side)
{
	int signo = notify(task, SIGTRAP | (task->tracing->options & PTRACE_O_TRACESYSGOOD ? CALL_STOP_BIT : 0), side);
	if (signo)
		signal_send_task(task, &(struct abi_siginfo){ .signo = signo, .code = SI_KERNEL });
}

bool ptrace_call_begins(struct task *task)
{
	uint32_t resume = task->tracing->resume;
	if (task->tracing->stepping)
		task->regs.r11 &= ~(uint64_t)X86_EFLAGS_TF; /* the instruction's copy of the flags */
	if (resume & (RESUME_CALLS | RESUME_EMULATE))
		stop_at_call(task, PTRACE_EVENTMSG_SYSCALL_ENTRY);
	return !(resume & RESUME_EMULATE) && task->call >= 0 && !task->exiting;
}

void ptrace_call_ends(struct task *task)
{
	uint32_t resume = task->tracing->resume;
	if (resume & RESUME_CALLS)
		stop_at_call(task, PTRACE_EVENTMSG_SYSCALL_EXIT);
	else if (resume == RESUME_STEP)
		signal_force_info(task, &(struct abi_siginfo){
						.signo = SIGTRAP, .code = TRAP_BRKPT, .fault.addr = task->regs.rip });
}

bool ptrace_wants(const struct task *task, int event)
{
	return task->tracer && (task->tracing->options >> event & 1);
}

void ptrace_event(struct task *task, int event, uint64_t message)
{
	if (ptrace_wants(task, event))
		notify(task, SIGTRAP | event << EVENT_SHIFT, message);
}

bool ptrace_signal(struct task *task, struct abi_siginfo *info)
{
	task->tracing->info = *info;
	int signo = stop(task, info->signo, 0, info, info->signo);
	if (!signo || task->caller.killed)
		return false;
	*info = task->tracing->info;
	if (signo != info->signo) {
		*info = (struct abi_siginfo){ .signo = signo, .code = SI_USER };
		if (task->tracer)
			info->sender = signal_sender(task->tracer, task);
	}
	if (!(context_sigmask(task->context) & SIGNAL_BIT(signo)))
		return true;
	signal_send_task(task, info);
	return false;
}

void ptrace_handler_entered(struct task *task)
{
	if (task->tracing->resume & RESUME_STEP)
		notify(task, SIGTRAP, 0);
}

void ptrace_executed(struct task *task, int32_t former_tid)
{
	task->tracing->stepping = false;
	mm_stop_patching(task->mm);
	if (ptrace_wants(task, PTRACE_EVENT_EXEC))
		ptrace_event(task, PTRACE_EVENT_EXEC, (uint64_t)former_tid);
	else if (!task->tracing->seized)
		signal_send_task(task, &(struct abi_siginfo){ .signo = SIGTRAP,
							      .code = SI_USER,
							      .sender = signal_sender(task, task) });
}

void ptrace_exiting(struct task *task)
{
	int status = task->process->exit_status;
	task->tracing->exit_status = status;
	if (status == SIGKILL)
		return;
	/* It counts as killed, which would end the stop at once. */
	task->caller.killed = false;
	ptrace_event(task, PTRACE_EVENT_EXIT, (uint64_t)status);
	task->caller.killed = true;
}

void ptrace_hasten_exit(struct process *process)
{
	list_for_each(&process->tasks, struct task, task, process_node)
		if (task->tracer && task->exiting)
			ptrace_resume(task, 0, 0);
}
