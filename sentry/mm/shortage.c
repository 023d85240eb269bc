/* What happens when memory runs out: caches shrink, granted pages that are still zero are taken back,
 * and only then is the largest process killed. */
#include "fs/fdtable.h"
#include "fs/filesystems.h"
#include "platform/base/log.h"
#include "sentry/init.h"
#include "sentry/mm/internal.h"
#include "sentry/task.h"

/* Faults leave this much of the limit to system calls, so that bystanders can go on. */
#define RESERVE_MAX (2 * MIB)
#define RESERVE_SHARE 32
/* Taking pages back costs a space all its platform mappings, so it must yield this part of its frames. */
#define WORTHWHILE_SHARE 16
#define VICTIM_EXIT_TIME (2 * MILLISECOND)

static uint32_t kills;

bool memory_is_short(void)
{
	return charge_headroom() < min(RESERVE_MAX, charge_limit() / RESERVE_SHARE);
}

bool mm_is_starved(const struct mm *mm)
{
	return mm->starved;
}

static bool is_needless(pte_t pte)
{
	frame_t frame = pte & PTE_FRAME;
	return frame && frame_refs(frame) == 1 && frame_is_zero(frame);
}

static uint64_t scan_for_zero_pages(struct mm *mm, bool discard)
{
	uint64_t count = 0;
	for_each_vma(mm, vma, 0, GUEST_TOP) {
		if (!vma_is_anonymous(vma) || (vma->flags & VMA_LOCKED))
			continue;
		for_each_pte_span(mm, span, vma_start(vma), vma->end) {
			for (uint32_t i = 0; i < span.count; i++) {
				if (!is_needless(span.ptes[i]))
					continue;
				count++;
				if (discard)
					shadow_discard(mm, span.start + PAGES(i), span.start + PAGES(i + 1));
			}
		}
	}
	return count;
}

static void take_back_zero_pages(struct mm *mm)
{
	if (scan_for_zero_pages(mm, false) <= mm->frames / WORTHWHILE_SHARE)
		return;
	/* The guest must not write a page between the look at it and its removal. */
	shadow_withdraw(mm, 0, GUEST_TOP);
	shadow_commit_now(mm);
	scan_for_zero_pages(mm, true);
	mm->sparse = true;
}

static struct mm *mm_of(const struct process *process)
{
	const struct task *task = list_first(&process->tasks, struct task, process_node);
	return task ? task->mm : NULL;
}

static uint64_t bytes_held(const struct process *process)
{
	const struct mm *mm = mm_of(process);
	return mm ? PAGES(mm->frames + 2 * mm->leaf_count) + mm->vma_count * sizeof(struct vma) + mm->mappings_cost : 0;
}

static uint64_t descriptors_held(const struct process *process)
{
	const struct task *task = list_first(&process->tasks, struct task, process_node);
	uint64_t count = 0;
	for (int fd = -1; task && task->fds && (fd = fdtable_next(task->fds, (uint32_t)fd + 1)) >= 0;)
		count++;
	return count;
}

/* Nothing says whose pipes, sockets and epoll sets fill the memory, so what is in no address space and no file is
 * shared out by descriptors. Otherwise a small program could have its larger parent killed. */
static struct process *largest_process(void)
{
	uint64_t known = PAGES(disk_quota.used), descriptors = 1;
	for (struct process *process = process_after(0); process; process = process_after(process->pid)) {
		known += bytes_held(process);
		descriptors += descriptors_held(process);
	}
	uint64_t share = (charge_used() - min(known, charge_used())) / descriptors;
	struct process *largest = current_task()->process;
	uint64_t most = 0;
	for (struct process *process = process_after(0); process; process = process_after(process->pid)) {
		uint64_t bytes = bytes_held(process) + descriptors_held(process) * share;
		if (bytes > most) {
			most = bytes;
			largest = process;
		}
	}
	return largest;
}

void process_kill_for_memory(struct process *process)
{
	kills += !process->exiting;
	if (process->command)
		process->command->was_killed_for_memory = true;
	process_kill(process, SIGKILL);
}

uint32_t memory_kill_count(void)
{
	return kills;
}

void memory_relieve(void)
{
	uint64_t before = charge_used();
	reclaim();
	if (mm_collect())
		return;
	struct process *largest = largest_process();
	if (!largest->exiting) {
		for (struct process *process = process_after(0); process; process = process_after(process->pid))
			if (mm_of(process) && (memory_is_short() || charge_used() >= before))
				take_back_zero_pages(mm_of(process));
		if (charge_used() < before && !memory_is_short())
			return;
		log_line("out of memory: killed process %d (%s); raise the limit with --memory", largest->pid,
			 largest->leader->name);
		process_kill_for_memory(largest);
	}
	UNUSED int err = caller_sleep_killable(deadline_after(VICTIM_EXIT_TIME));
}
