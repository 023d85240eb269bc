/* Turns a system call into text, as strace(1) does. Arguments and the memory behind them come from
 * the guest, so all that is shown is bounded and escaped. */
#pragma once

#include "platform/base/iter.h"
#include "platform/base/text.h"
#include "sentry/call_info.h"

struct shown_call {
	const struct call_info *info;
	uint64_t arguments[CALL_ARGUMENTS];
	const struct iter_memory_ops *memory_ops;
	void *memory; /* NULL if there is none to read */
	int64_t result; /* for show_exit() */
};

/* Before the call: its arguments up to the first that it fills in. */
void show_entry(struct text *out, const struct shown_call *call);
/* For one that is under way: its name and all its arguments. */
void show_pending(struct text *out, const struct shown_call *call);
/* After it: the other arguments, the closing bracket and the result. */
void show_exit(struct text *out, const struct shown_call *call);
