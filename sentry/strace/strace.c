/* --strace. A call is one line, logged when it returns. If it lasts, or another call begins
 * meanwhile, its start is logged as unfinished and the rest follows later, as with `strace -f`. */
#include <stdio.h>

#include "platform/base/events.h"
#include "platform/base/log.h"
#include "sentry/mm/mm.h"
#include "sentry/strace/show.h"
#include "sentry/syscall.h"

#define UNFINISHED_AFTER (20 * MILLISECOND)

struct trace {
	int32_t tid;
	char name[32];
	struct text entry; /* the arguments known at the start */
};

/* Sets of calls have one more place, for all higher numbers. */
#define CALL_SET_SIZE (CALL_NUMBER_LIMIT + 1)

bool strace_enabled;
static bool traced[CALL_SET_SIZE], missed[CALL_SET_SIZE];
/* The call that has begun and is not in the log yet. It lives on its task's stack. */
static struct trace *unlogged;

static size_t place_in_set(uint64_t number)
{
	return min(number, (uint64_t)CALL_NUMBER_LIMIT);
}

int strace_enable(const char *calls)
{
	memset(traced, *calls == '\0', sizeof(traced));
	while (*calls) {
		size_t length = strcspn(calls, ",");
		int number = call_number(calls, length);
		if (number < 0)
			return -EINVAL;
		traced[number] = true;
		calls += length + (calls[length] == ',');
	}
	strace_enabled = true;
	return 0;
}

static void log_entry(const struct trace *trace, const char *rest)
{
	log_line("[%d] %s(%s%s", trace->tid, trace->name, trace->entry.bytes ?: "", rest);
}

static void log_unfinished(UNUSED struct timer *timer)
{
	if (unlogged)
		log_entry(TAKE(unlogged), " <unfinished ...>");
}

/* A timer can fire only while the kernel lock is dropped, so it finds only calls that block. */
static void hold_back(struct trace *trace)
{
	static struct timer timer = { .fire = log_unfinished };
	unlogged = trace;
	if (!timer_started(&timer))
		timer_start(&timer, deadline_after(UNFINISHED_AFTER));
}

static void log_exit(const struct trace *trace, const struct shown_call *call)
{
	AUTO_TEXT rest = { 0 };
	show_exit(&rest, call);
	if (unlogged == trace) {
		log_entry(TAKE(unlogged), rest.bytes ?: "");
	} else {
		log_unfinished(NULL);
		log_line("[%d] <... %s resumed>%s", trace->tid, trace->name, rest.bytes ?: "");
	}
}

int64_t strace_call(struct task *t, uint64_t number)
{
	static const struct call_info unknown = {
		.shows = { SHOW_LONG_HEX, SHOW_LONG_HEX, SHOW_LONG_HEX, SHOW_LONG_HEX, SHOW_LONG_HEX, SHOW_LONG_HEX },
	};
	if (!traced[place_in_set(number)])
		return syscall_run(t, number);

	struct shown_call call = {
		.info = call_info(number) ?: &unknown,
		.arguments = { t->regs.rdi, t->regs.rsi, t->regs.rdx, t->regs.r10, t->regs.r8, t->regs.r9 },
		.memory_ops = &mm_iter_ops,
		.memory = t->mm,
	};
	struct trace trace = { .tid = t->tid };
	if (call.info->name)
		snprintf(trace.name, sizeof(trace.name), "%s", call.info->name);
	else
		snprintf(trace.name, sizeof(trace.name), "syscall_%#lx", number);
	show_entry(&trace.entry, &call);
	log_unfinished(NULL);

	if (call.info->result == RESULT_NEVER) {
		log_entry(&trace, ") = ?");
		text_free(&trace.entry);
		return syscall_run(t, number);
	}
	hold_back(&trace);
	call.result = syscall_run(t, number);
	call.memory = t->mm; /* an exec replaces it */
	log_exit(&trace, &call);
	text_free(&trace.entry);
	return call.result;
}

bool syscall_was_missed(uint64_t number)
{
	return missed[place_in_set(number)];
}

int64_t syscall_unimplemented(uint64_t number)
{
	bool is_first = !syscall_was_missed(number);
	missed[place_in_set(number)] = true;
	if (log_debug_enabled && is_first) {
		const struct call_info *info = call_info(number);
		if (info)
			log_line("unimplemented system call %s: %s", info->name, info->note);
		else
			log_line("unknown system call %lu", number);
	}
	return -ENOSYS;
}
