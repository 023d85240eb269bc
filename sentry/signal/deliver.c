/* Acting on pending signals on the way back to the guest, and restarting interrupted calls. */
#include <sys/syscall.h>

#include "sentry/core.h"
#include "sentry/ptrace.h"
#include "sentry/signal/internal.h"
#include "sentry/task/freeze.h"

#define SYSCALL_INSTRUCTION_BYTES 2

void signal_force_info(struct task *task, const struct abi_siginfo *info)
{
	uint64_t blocked = context_sigmask(task->context), bit = SIGNAL_BIT(info->signo);
	/* Running on would only fault again. */
	if (signal_blocked_or_ignored(task, info->signo)) {
		signal_reset_handler(task->process, info->signo);
		signal_set_mask(task, blocked & ~bit);
	}
	if (signal_action(task->process, info->signo)->handler == ABI_SIG_DFL && !task->tracer)
		task->process->shielded = false;
	signal_send_task(task, info);
	/* It may have been pending already, behind a mask that the guest has since changed unannounced. */
	signal_refresh(task);
}

void signal_force(struct task *task, const struct stop *stop)
{
	task->signals.last_fault.trap = stop->trap;
	task->signals.last_fault.error = stop->error;
	if (stop->kind == STOP_PAGE_FAULT)
		task->signals.last_fault.addr = stop->addr;
	int signo = signal_valid(stop->signo) ? stop->signo : SIGSEGV;
	signal_force_info(task, &(struct abi_siginfo){ .signo = signo, .code = stop->code, .fault.addr = stop->addr });
}

void signal_force_bad_frame(struct task *task)
{
	signal_force_info(task, &(struct abi_siginfo){ .signo = SIGSEGV, .code = SI_KERNEL });
}

/* Turns the result of an interrupted call into a restart or EINTR. `action` is the handler that is
 * about to run, or NULL. */
static void settle_call(struct task *task, const struct abi_sigaction *action)
{
	int64_t call = task->call;
	if (call < 0)
		return;
	task->call = -1;

	bool restart = !action;
	switch ((int64_t)task->regs.rax) {
	case -ERESTARTNOINTR:
		restart = true;
		break;
	case -ERESTARTSYS:
		restart = !action || (action->flags & SA_RESTART);
		break;
	case -ERESTARTNOHAND:
		break;
	case -ERESTART_RESTARTBLOCK:
		call = SYS_restart_syscall;
		break;
	default:
		return;
	}
	task->regs.rax = restart ? call : -EINTR;
	if (restart)
		task->regs.rip -= SYSCALL_INSTRUCTION_BYTES;
}

static void run_handler(struct task *task, const struct abi_siginfo *info)
{
	struct abi_sigaction action = *signal_action(task->process, info->signo);
	if (action.flags & SA_RESETHAND)
		signal_reset_handler(task->process, info->signo);
	settle_call(task, &action);
	task->restart.valid = false;
	if (task->tracer)
		ptrace_clear_step(task);

	uint64_t mask = context_sigmask(task->context);
	if (frame_push(task, &action, info, task->signals.mask_saved ? task->signals.saved_mask : mask) < 0) {
		if (info->signo == SIGSEGV)
			process_kill(task->process, SIGSEGV);
		else
			signal_force_bad_frame(task);
		return;
	}
	task->caller.must_settle = tasks_are_frozen; /* its extended state has changed */
	task->signals.mask_saved = false;
	signal_set_mask(task, mask | action.mask | (action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->signo)));
	if (task->tracer)
		ptrace_handler_entered(task);
}

static void act_on(struct task *task, const struct abi_siginfo *info)
{
	struct process *process = task->process;
	switch (signal_effect(process, info->signo)) {
	case EFFECT_IGNORE:
		break;
	case EFFECT_HANDLE:
		run_handler(task, info);
		break;
	case EFFECT_STOP:
		/* An orphaned group has no shell that would continue it. */
		if (info->signo == SIGSTOP || !process_group_is_orphaned(process->group))
			group_stop_begin(process, info->signo);
		break;
	case EFFECT_KILL:
		core_begin(task, info);
		process_kill(process, info->signo);
		break;
	}
}

void signal_deliver(struct task *task)
{
	while (!task->caller.killed) {
		struct abi_siginfo info;
		if (group_stop_is_due(task)) {
			group_stop_park(task);
		} else if (task->signals.traps_due) {
			ptrace_trap(task);
		} else if (signal_take(task, ~context_sigmask(task->context), &info)) {
			if (!task->tracer || ptrace_signal(task, &info))
				act_on(task, &info);
		} else {
			settle_call(task, NULL);
			if (!task->signals.mask_saved)
				break;
			/* The old mask may let more signals through. */
			signal_restore_mask(task, false);
		}
	}
	signal_refresh(task);
}
