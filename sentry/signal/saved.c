/* The saved forms of signal actions, masks and queues. */
#include <string.h>

#include "sentry/saved.h"
#include "sentry/signal/internal.h"
#include "sentry/time/internal.h"

static void save_actions(void *object)
{
	const struct signal_actions *actions = object;
	static const struct abi_sigaction usual;
	for (int signo = 1; signo <= SIGNAL_COUNT; signo++) {
		if (memcmp(&actions->of[signo - 1], &usual, sizeof(usual)) == 0)
			continue;
		save_begin("action");
		save_int("signal", signo);
		save_bytes("sigaction", &actions->of[signo - 1], sizeof(usual));
		save_end();
	}
}

static void *create_actions(const struct record *record)
{
	struct signal_actions *actions = load_allocated(kalloc(sizeof(*actions)));
	ref_init(&actions->ref);
	actions_stamp(actions);
	load_each(record, "action", group) {
		int64_t signo = load_int(group, "signal", 1, SIGNAL_COUNT);
		LOAD_CHECK(signo != SIGKILL && signo != SIGSTOP);
		load_exactly(group, "sigaction", &actions->of[signo - 1], sizeof(struct abi_sigaction));
	}
	return actions;
}

static void release_actions(void *actions)
{
	actions_unref(actions);
}

SAVED_TYPE(saved_actions, .name = "signal-actions", .save = save_actions, .create = create_actions,
	   .release = release_actions);

void load_signal_actions(const struct record *record, struct process *process)
{
	process->signals.actions = load_object(record, "signal-actions", "signal-actions");
	ref_get(&process->signals.actions->ref);
}

static void save_entry(const char *name, const struct queued_signal *entry)
{
	save_begin(name);
	save_bytes("siginfo", &entry->info, sizeof(entry->info));
	save_uint("of-timer", entry->consumed != NULL);
	save_end();
}

static struct abi_siginfo load_info(const struct record *group)
{
	struct abi_siginfo info;
	load_exactly(group, "siginfo", &info, sizeof(info));
	LOAD_CHECK(signal_valid(info.signo));
	return info;
}

static struct queued_signal *idle_timer_entry(struct process *process, const struct abi_siginfo *info)
{
	struct queued_signal *entry = timer_entry_for(process, info);
	LOAD_CHECK(entry && entry->info.signo == info->signo && !entry->queue && !list_linked(&entry->muted_node));
	return entry;
}

static void save_queue(const struct signal_queue *queue)
{
	save_uint("pending", queue->pending);
	for (const struct tree_node *node = tree_at_least(&queue->entries, 0); node; node = tree_next(node))
		save_entry("queued", container_of(node, const struct queued_signal, node));
}

static void load_queue(const struct record *record, struct signal_queue *queue, struct task *target)
{
	queue->pending = load_uint(record, "pending", UINT64_MAX);
	load_each(record, "queued", group) {
		struct abi_siginfo info = load_info(group);
		queue_add_entry(queue, load_uint(group, "of-timer", true)
					       ? idle_timer_entry(target->process, &info)
					       : load_allocated(queue_entry_new(target, &info, true)));
	}
}

static const struct saved_member process_members[] = {
	SAVED_BOUNDED("stop-signal", struct process_signals, stop_signal, SIGNAL_COUNT),
	SAVED_NUMBER("stopped", struct process_signals, stopped),
	SAVED_BOUNDED("unreported-stop", struct process_signals, report_stop, SIGNAL_COUNT),
	SAVED_NUMBER("unreported-continue", struct process_signals, report_continue),
	{ 0 },
};

void save_process_signals(const struct process *process)
{
	save_needed("signal-actions", &saved_actions, process->signals.actions);
	save_members(process_members, &process->signals);
	save_queue(&process->signals.queue);
	list_for_each(&process->signals.muted, struct queued_signal, entry, muted_node)
		save_entry("muted", entry);
}

void load_process_signals(const struct record *record, struct process *process)
{
	load_members(record, process_members, &process->signals);
	load_queue(record, &process->signals.queue, process->leader);
	load_each(record, "muted", group) {
		struct abi_siginfo info = load_info(group);
		list_append(&process->signals.muted, &idle_timer_entry(process, &info)->muted_node);
	}
}

static const struct saved_member task_members[] = {
	SAVED_NUMBER("altstack", struct task_signals, altstack.base),
	SAVED_NUMBER("altstack-size", struct task_signals, altstack.size),
	SAVED_NUMBER("altstack-flags", struct task_signals, altstack.flags),
	SAVED_NUMBER("fault-trap", struct task_signals, last_fault.trap),
	SAVED_NUMBER("fault-error", struct task_signals, last_fault.error),
	SAVED_NUMBER("fault-address", struct task_signals, last_fault.addr),
	{ 0 },
};

void save_task_signals(const struct task *task)
{
	const struct task_signals *signals = &task->signals;
	save_members(task_members, signals);
	save_queue(&signals->queue);
	/* A call that is made again sets its own mask again. */
	bool sets_mask_again = signals->mask_saved && !signals->stopped;
	save_uint("blocked", sets_mask_again ? signals->saved_mask : context_sigmask(task->context));
	if (signals->mask_saved && !sets_mask_again)
		save_uint("blocked-after-call", signals->saved_mask);
}

void load_task_signals(const struct record *record, struct task *task)
{
	load_members(record, task_members, &task->signals);
	load_queue(record, &task->signals.queue, task);
	context_set_sigmask(task->context, load_uint(record, "blocked", UINT64_MAX) & ~UNBLOCKABLE_SIGNALS);
	task->signals.mask_saved = load_field(record, "blocked-after-call");
	task->signals.saved_mask = load_uint(record, "blocked-after-call", UINT64_MAX);
}
