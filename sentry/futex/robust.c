/* What a task leaves behind in its address space: robust locks that it holds, and its thread id. */
#include "sentry/futex/internal.h"

#define LINK_IS_PI ((uint64_t)1)

static void wake_one(struct task *task, uint64_t addr)
{
	struct futex futex;
	if (futex_find(task, addr, true, &futex) == 0)
		futex_wake(&futex, 1, FUTEX_BITSET_MATCH_ANY);
}

/* Marks the lock that `link` leads to if the task holds it. */
static void release_lock(struct task *task, const struct abi_robust_list *list, uint64_t link, bool in_progress)
{
	uint64_t addr = (link & ~LINK_IS_PI) + (uint64_t)list->word_offset;
	bool plain = !(link & LINK_IS_PI);
	uint32_t word;
	if (addr % sizeof(word) || mm_load32(task->mm, addr, &word) < 0)
		return;
	/* It may have died between an unlock and its wake-up, or between being woken and locking. */
	if (in_progress && plain && !(word & FUTEX_TID_MASK))
		wake_one(task, addr);
	for (int attempt = 0; attempt < EXCHANGE_ATTEMPTS && (int32_t)(word & FUTEX_TID_MASK) == task_own_tid(task);
	     attempt++) {
		int stored = mm_compare_exchange32(task->mm, addr, &word, (word & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
		if (stored > 0 && plain && (word & FUTEX_WAITERS))
			wake_one(task, addr);
		if (stored)
			return;
	}
}

static void release_robust_list(struct task *task, uint64_t head)
{
	struct abi_robust_list list;
	if (guest_read(task, head, &list, sizeof(list)) < 0)
		return;
	uint64_t link = list.first, next = 0;
	for (int i = 0; i < ROBUST_LIST_LIMIT && (link & ~LINK_IS_PI) != head; i++, link = next) {
		/* Once a lock is released, its memory may be reused. */
		int err = guest_read(task, link & ~LINK_IS_PI, &next, sizeof(next));
		if (link != list.in_progress)
			release_lock(task, &list, link, false);
		if (err < 0)
			return;
	}
	if (list.in_progress)
		release_lock(task, &list, list.in_progress, true);
}

void futex_leave_mm(struct task *task)
{
	struct task_futexes *futexes = &task->futexes;
	if (futexes->robust_list)
		release_robust_list(task, futexes->robust_list);
	futex_abandon_locks(task);
	/* With no other user, a write would only copy a page that is about to go. */
	if (futexes->clear_tid && mm_users(task->mm) > 1 &&
	    mm_zero(task->mm, futexes->clear_tid, sizeof(uint32_t)) == 0)
		wake_one(task, futexes->clear_tid);
	futexes->robust_list = futexes->clear_tid = 0;
	futexes->gone = task->exiting;
}
