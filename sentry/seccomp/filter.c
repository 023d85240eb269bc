/* Chains of seccomp filters, and what their verdicts do to a call. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>

#include "platform/base/alloc.h"
#include "sentry/ptrace.h"
#include "sentry/saved.h"
#include "sentry/seccomp.h"
#include "sentry/task/life.h"

/* Linux's bound on a chain, in which each filter counts for a few instructions more than it has. */
#define CHAIN_LENGTH_MAX 32768
#define FILTER_OVERHEAD 4
#define CACHED_CALLS 512
#define ERRNO_MAX 4095u
#define CODE_SECCOMP 1 /* of SIGSYS */

struct seccomp_filter {
	struct ref ref;
	struct seccomp_filter *older;
	uint32_t depth, chain_length;
	/* The calls that the chain was seen to allow by their number alone. */
	uint64_t always_allowed[CACHED_CALLS / 64];
	struct abi_bpf_instruction code[];
};

static struct seccomp_filter *filter_ref(struct seccomp_filter *filter)
{
	if (filter)
		ref_get(&filter->ref);
	return filter;
}

static void filter_unref(struct seccomp_filter *filter)
{
	while (filter && ref_put(&filter->ref)) {
		struct seccomp_filter *older = filter->older;
		kfree(filter);
		filter = older;
	}
}

void seccomp_release_task(struct task *task)
{
	filter_unref(TAKE(task->seccomp.filter));
}

void seccomp_inherit(struct task *child, const struct task *parent)
{
	filter_ref(parent->seccomp.filter);
	seccomp_release_task(child);
	child->seccomp = parent->seccomp;
	child->no_new_privs |= parent->no_new_privs;
}

uint32_t seccomp_filter_count(const struct task *task)
{
	return task->seccomp.filter ? task->seccomp.filter->depth : 0;
}

int seccomp_set_strict(struct task *task)
{
	if (task->seccomp.mode == SECCOMP_MODE_FILTER)
		return -EINVAL;
	task->seccomp.mode = SECCOMP_MODE_STRICT;
	task_update_answers(task);
	return 0;
}

/* Whether `thread` would lose none of its restrictions by taking over those of `task`. */
static bool can_follow(const struct task *thread, const struct task *task)
{
	const struct seccomp_filter *filter = task->seccomp.filter;
	while (filter && filter != thread->seccomp.filter)
		filter = filter->older;
	return thread->seccomp.mode != SECCOMP_MODE_STRICT && filter == thread->seccomp.filter;
}

static uint32_t length_with(const struct seccomp_filter *older, uint32_t count)
{
	return count + (older ? older->chain_length + FILTER_OVERHEAD : 0);
}

/* Takes the reference to `older`, unless it fails. */
static struct seccomp_filter *filter_new(struct seccomp_filter *older, const void *code, uint32_t count)
{
	struct seccomp_filter *filter = kalloc(sizeof(*filter) + count * sizeof(*filter->code));
	if (!filter)
		return NULL;
	ref_init(&filter->ref);
	filter->older = older;
	filter->depth = older ? older->depth + 1 : 1;
	filter->chain_length = length_with(older, count);
	memcpy(filter->code, code, count * sizeof(*filter->code));
	return filter;
}

static void save_filter(void *object)
{
	const struct seccomp_filter *filter = object;
	save_needed("older", &saved_seccomp_filter, filter->older);
	save_bytes("program", filter->code,
		   (filter->chain_length - length_with(filter->older, 0)) * sizeof(*filter->code));
}

static void *create_filter(const struct record *record)
{
	size_t length;
	const void *code = load_bytes(record, "program", BPF_MAXINSNS * sizeof(struct abi_bpf_instruction), &length);
	uint32_t count = (uint32_t)(length / sizeof(struct abi_bpf_instruction));
	struct seccomp_filter *older = load_optional(record, "older", "seccomp-filter");
	LOAD_CHECK(code && length_with(older, count) <= CHAIN_LENGTH_MAX);
	struct seccomp_filter *filter = load_allocated(filter_new(filter_ref(older), code, count));
	LOAD_CHECK(bpf_is_valid(filter->code, count));
	return filter;
}

static void release_filter(void *filter)
{
	filter_unref(filter);
}

SAVED_TYPE(saved_seccomp_filter, .name = "seccomp-filter", .save = save_filter, .create = create_filter,
	   .release = release_filter);

void seccomp_restore(struct task *task, struct seccomp_filter *filter)
{
	task->seccomp.filter = filter_ref(filter);
}

int seccomp_add_filter(struct task *task, const struct abi_bpf_instruction *code, uint32_t count, bool all_threads)
{
	if (!bpf_is_valid(code, count) || task->seccomp.mode == SECCOMP_MODE_STRICT)
		return -EINVAL;
	struct seccomp_filter *older = task->seccomp.filter;
	if (length_with(older, count) > CHAIN_LENGTH_MAX)
		return -ENOMEM;
	const struct list *followers = all_threads ? &task->process->tasks : &(struct list){ 0 };
	list_for_each(followers, struct task, thread, process_node)
		if (!can_follow(thread, task))
			return thread->tid;

	struct seccomp_filter *filter = filter_new(older, code, count);
	if (!filter)
		return -ENOMEM;
	task->seccomp = (struct task_seccomp){ SECCOMP_MODE_FILTER, filter };
	task_update_answers(task);
	list_for_each(followers, struct task, thread, process_node) {
		if (thread == task)
			continue;
		seccomp_inherit(thread, task);
		task_update_answers(thread);
	}
	return 0;
}

/* Read as signed numbers, harsher actions are lower. */
static int32_t leniency(uint32_t verdict)
{
	return (int32_t)(verdict & SECCOMP_RET_ACTION_FULL);
}

static uint32_t judge(const struct task *task, uint32_t number)
{
	struct seccomp_filter *newest = task->seccomp.filter;
	uint64_t bit = (uint64_t)1 << number % 64;
	if (number < CACHED_CALLS && (newest->always_allowed[number / 64] & bit))
		return SECCOMP_RET_ALLOW;

	const struct regs *regs = &task->regs;
	const struct abi_seccomp_data data = {
		.number = number,
		.architecture = AUDIT_ARCH_X86_64,
		.address = regs->rip,
		.arguments = { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
	};
	uint32_t harshest = SECCOMP_RET_ALLOW;
	bool saw_details = false;
	for (const struct seccomp_filter *filter = newest; filter; filter = filter->older) {
		uint32_t verdict = bpf_run(filter->code, &data, &saw_details);
		if (leniency(verdict) < leniency(harshest))
			harshest = verdict;
	}
	if (harshest == SECCOMP_RET_ALLOW && !saw_details && number < CACHED_CALLS)
		newest->always_allowed[number / 64] |= bit;
	return harshest;
}

static void kill_thread(struct task *task, int signo)
{
	if (task->process->task_count == 1)
		process_kill(task->process, signo);
	else
		task_kill(task);
}

static void trap(struct task *task, uint32_t number, uint32_t detail)
{
	const struct abi_siginfo info = {
		.signo = SIGSYS,
		.error = (int32_t)detail,
		.code = CODE_SECCOMP,
		.call = { .addr = task->regs.rip, .number = number, .architecture = AUDIT_ARCH_X86_64 },
	};
	task->regs.rax = number;
	signal_force_info(task, &info);
}

static bool asks_tracer(uint32_t verdict)
{
	return (verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE;
}

bool seccomp_permits(struct task *task, uint32_t number)
{
	if (task->seccomp.mode == SECCOMP_MODE_STRICT) {
		if (number == SYS_read || number == SYS_write || number == SYS_exit || number == SYS_rt_sigreturn)
			return true;
		kill_thread(task, SIGKILL);
		return false;
	}
	uint32_t verdict = judge(task, number);
	if (asks_tracer(verdict) && task->call >= 0 && ptrace_wants(task, PTRACE_EVENT_SECCOMP)) {
		ptrace_event(task, PTRACE_EVENT_SECCOMP, verdict & SECCOMP_RET_DATA);
		if (task->call < 0 || task->exiting)
			return false;
		/* The tracer may have made it another call. */
		number = (uint32_t)task->call;
		verdict = judge(task, number);
		if (asks_tracer(verdict))
			return true;
	}
	uint32_t detail = verdict & SECCOMP_RET_DATA;
	switch (verdict & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
		return true;
	case SECCOMP_RET_ERRNO:
		task->regs.rax = -(uint64_t)min(detail, ERRNO_MAX);
		break;
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_USER_NOTIF:
		/* As on Linux when nobody is listening. */
		task->regs.rax = (uint64_t)-ENOSYS;
		break;
	case SECCOMP_RET_TRAP:
		trap(task, number, detail);
		break;
	case SECCOMP_RET_KILL_THREAD:
		kill_thread(task, SIGSYS);
		break;
	default:
		process_kill(task->process, SIGSYS);
	}
	return false;
}
