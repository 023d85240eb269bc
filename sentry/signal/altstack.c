/* A task's alternate stack for signal handlers. */
#include "sentry/signal/internal.h"

bool altstack_contains(const struct task *task, uint64_t sp)
{
	return sp > task->signals.altstack.base && sp - task->signals.altstack.base <= task->signals.altstack.size;
}

bool altstack_in_use(const struct task *task, uint64_t sp)
{
	/* Such a stack is disabled while a handler runs on it, so it is free whenever it is set. */
	return !(task->signals.altstack.flags & ABI_SS_AUTODISARM) && altstack_contains(task, sp);
}

struct abi_sigstack altstack_get(const struct task *task)
{
	uint32_t state = altstack_in_use(task, task->regs.rsp) ? SS_ONSTACK : 0;
	return (struct abi_sigstack){
		.base = task->signals.altstack.base,
		.flags = (task->signals.altstack.size ? state : SS_DISABLE) |
			 (task->signals.altstack.flags & ABI_SS_AUTODISARM),
		.size = task->signals.altstack.size,
	};
}

int altstack_set(struct task *task, const struct abi_sigstack *stack)
{
	if (altstack_in_use(task, task->regs.rsp))
		return -EPERM;
	uint32_t mode = stack->flags & ~ABI_SS_AUTODISARM;
	if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
		return -EINVAL;
	bool enable = mode != SS_DISABLE;
	if (enable && stack->size < ABI_MINSIGSTKSZ)
		return -ENOMEM;
	task->signals.altstack.base = enable ? stack->base : 0;
	task->signals.altstack.size = enable ? stack->size : 0;
	task->signals.altstack.flags = stack->flags;
	return 0;
}

void altstack_disable(struct task *task)
{
	task->signals.altstack.base = task->signals.altstack.size = 0;
	task->signals.altstack.flags = SS_DISABLE;
}
