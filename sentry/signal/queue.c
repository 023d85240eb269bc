/* Queues of pending signals, and their count for each user, which RLIMIT_SIGPENDING bounds. */
#include "sentry/signal/internal.h"

/* These come first, so that a handler sees the instruction that caused them. */
#define FAULT_SIGNALS                                                                                               \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGSYS))

struct signal_account {
	struct tree_node node; /* by user id */
	uint64_t count;
};

static struct tree accounts;

struct signal_account *signal_account_take(const struct task *task, bool past_limit)
{
	uint32_t uid = task->caller.cred->uid;
	struct signal_account *account = tree_entry(tree_find(&accounts, uid), struct signal_account, node);
	if (!past_limit && (account ? account->count : 0) >= task->process->limits[RLIMIT_SIGPENDING].soft)
		return NULL;
	if (!account) {
		account = kalloc(sizeof(*account));
		if (!account)
			return NULL;
		tree_insert(&accounts, &account->node, uid);
	}
	COUNT_UP(account->count);
	return account;
}

void signal_account_return(struct signal_account *account)
{
	if (!account || COUNT_DOWN(account->count))
		return;
	tree_remove(&accounts, &account->node);
	kfree(account);
}

struct queued_signal *queue_entry_new(const struct task *target, const struct abi_siginfo *info, bool past_limit)
{
	struct signal_account *account = signal_account_take(target, past_limit);
	struct queued_signal *entry = account ? kalloc(sizeof(*entry)) : NULL;
	if (!entry) {
		signal_account_return(account);
		return NULL;
	}
	entry->account = account;
	entry->info = *info;
	return entry;
}

void queue_add_entry(struct signal_queue *queue, struct queued_signal *entry)
{
	entry->queue = queue;
	tree_insert(&queue->entries, &entry->node, entry->info.signo);
	queue->pending |= SIGNAL_BIT(entry->info.signo);
}

int queue_add(struct signal_queue *queue, const struct task *target, const struct abi_siginfo *info)
{
	struct queued_signal *entry = queue_entry_new(target, info, info->signo < ABI_SIGRTMIN && info->code >= 0);
	if (entry)
		queue_add_entry(queue, entry);
	else if (info->signo >= ABI_SIGRTMIN && info->code != SI_USER)
		return -EAGAIN;
	else
		queue->pending |= SIGNAL_BIT(info->signo);
	return 0;
}

static struct queued_signal *oldest_entry(const struct signal_queue *queue, int signo)
{
	struct queued_signal *entry = tree_entry(tree_at_least(&queue->entries, signo), struct queued_signal, node);
	return entry && entry->info.signo == signo ? entry : NULL;
}

void signal_withdraw(struct queued_signal *entry)
{
	list_remove(&entry->muted_node);
	struct signal_queue *queue = TAKE(entry->queue);
	if (!queue)
		return;
	tree_remove(&queue->entries, &entry->node);
	if (!oldest_entry(queue, entry->info.signo))
		queue->pending &= ~SIGNAL_BIT(entry->info.signo);
}

/* Removes the oldest instance of a pending signal. `info` is NULL if nobody is to see it. */
static void consume(struct signal_queue *queue, int signo, struct abi_siginfo *info)
{
	struct queued_signal *entry = oldest_entry(queue, signo);
	if (info)
		*info = entry ? entry->info : (struct abi_siginfo){ .signo = signo, .code = SI_USER };
	if (!entry) {
		queue->pending &= ~SIGNAL_BIT(signo);
		return;
	}
	signal_withdraw(entry);
	if (entry->consumed) {
		entry->consumed(entry, info);
	} else {
		signal_account_return(entry->account);
		kfree(entry);
	}
}

bool queue_take(struct signal_queue *queue, uint64_t set, struct abi_siginfo *info)
{
	set &= queue->pending;
	if (!set)
		return false;
	consume(queue, lowest_signal(set & FAULT_SIGNALS ?: set), info);
	return true;
}

void queue_discard(struct signal_queue *queue, uint64_t set)
{
	while (queue->pending & set)
		consume(queue, lowest_signal(queue->pending & set), NULL);
}
