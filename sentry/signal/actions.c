/* What each signal does to a process. */
#include <linux/sched.h>

#include "sentry/signal/internal.h"

/* SIGCONT has done its work by the time it is queued. */
#define IGNORED_BY_DEFAULT (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

enum signal_effect signal_effect(const struct process *process, int signo)
{
	uint64_t handler = signal_action(process, signo)->handler;
	if (handler != ABI_SIG_DFL)
		return handler == ABI_SIG_IGN ? EFFECT_IGNORE : EFFECT_HANDLE;
	if ((SIGNAL_BIT(signo) & IGNORED_BY_DEFAULT) || (process->shielded && signo != SIGSTOP && signo != SIGKILL))
		return EFFECT_IGNORE;
	return SIGNAL_BIT(signo) & STOP_SIGNALS ? EFFECT_STOP : EFFECT_KILL;
}

static void unmute_timers(struct process *process, int signo)
{
	list_for_each(&process->signals.muted, struct queued_signal, entry, muted_node) {
		if (entry->info.signo != signo)
			continue;
		list_remove(&entry->muted_node);
		entry->consumed(entry, NULL);
	}
}

void actions_stamp(struct signal_actions *actions)
{
	static uint64_t last_version;
	actions->version = ++last_version;
}

void signal_reset_handler(struct process *process, int signo)
{
	process->signals.actions->of[signo - 1].handler = ABI_SIG_DFL;
	actions_stamp(process->signals.actions);
}

void signal_set_action(struct process *process, int signo, const struct abi_sigaction *action)
{
	actions_stamp(process->signals.actions);
	process->signals.actions->of[signo - 1] = (struct abi_sigaction){
		.handler = action->handler,
		.flags = action->flags & KNOWN_ACTION_FLAGS,
		.restorer = action->restorer,
		.mask = action->mask & ~UNBLOCKABLE_SIGNALS,
	};
	if (signal_effect(process, signo) == EFFECT_IGNORE)
		signal_discard(process, SIGNAL_BIT(signo));
	else
		unmute_timers(process, signo);
}

/* The default actions if `from` is NULL. */
static struct signal_actions *actions_copy(const struct signal_actions *from)
{
	struct signal_actions *actions = kalloc(sizeof(*actions));
	if (!actions)
		return NULL;
	if (from)
		*actions = *from;
	ref_init(&actions->ref);
	actions_stamp(actions);
	return actions;
}

void actions_unref(struct signal_actions *actions)
{
	if (actions && ref_put(&actions->ref))
		kfree(actions);
}

static void forget_handlers(struct signal_actions *actions)
{
	for (int i = 0; i < SIGNAL_COUNT; i++) {
		bool ignored = actions->of[i].handler == ABI_SIG_IGN;
		actions->of[i] = (struct abi_sigaction){ .handler = ignored ? ABI_SIG_IGN : ABI_SIG_DFL };
	}
	actions_stamp(actions);
}

int actions_inherit(struct process *child, const struct process *parent, uint64_t clone_flags)
{
	struct signal_actions *actions = parent ? parent->signals.actions : NULL;
	if (actions && (clone_flags & CLONE_SIGHAND)) {
		ref_get(&actions->ref);
	} else {
		actions = actions_copy(actions);
		if (!actions)
			return -ENOMEM;
		if (clone_flags & CLONE_CLEAR_SIGHAND)
			forget_handlers(actions);
	}
	child->signals.actions = actions;
	return 0;
}

int actions_exec(struct process *process)
{
	struct signal_actions *old = process->signals.actions;
	if (old->ref.count > 1) {
		struct signal_actions *own = actions_copy(old);
		if (!own)
			return -ENOMEM;
		process->signals.actions = own;
		actions_unref(old);
	}
	forget_handlers(process->signals.actions);
	return 0;
}
