/* What the parts of ptrace and of core dumps share. */
#pragma once

#include "sentry/abi/ptrace.h"
#include "sentry/ptrace.h"

#define EVENT_SHIFT 8
#define CALL_STOP_BIT 0x80

/* How a task was resumed. */
enum {
	RESUME_CALLS = 1, /* stop at each call's entry and exit */
	RESUME_STEP = 2,
	RESUME_EMULATE = 4, /* stop at each call's entry, and skip the call */
};

/* The bits of task_signals.traps_due. */
enum {
	TRAP_REQUESTED = 1, /* any stop serves */
	TRAP_CONTINUED = 2,
};

/* A task keeps this from its first tracer until it is freed, so a stop can outlast a detach. */
struct tracing {
	uint32_t options; /* PTRACE_O_* */
	uint32_t resume; /* RESUME_* */
	bool seized;
	bool privileged; /* the tracer had CAP_SYS_PTRACE when it attached */
	bool stepping; /* the trap flag in the registers is ours */
	bool exited;
	int exit_status;

	/* The present stop, or the last. */
	bool stopped, listening;
	int report; /* for wait(), which clears it */
	int signal; /* to deliver on resuming */
	uint64_t message;
	bool has_info;
	struct abi_siginfo info;
	bool fpu_changed;
	_Alignas(uint64_t) uint8_t fpu[]; /* as user_fpu_get() gives it */
};

/* link.c */

MUST_USE int ptrace_trace_me(struct task *task);
/* The current task becomes the tracer. */
MUST_USE int ptrace_attach(struct task *task, bool seize, uint32_t options);
/* Sends the tracer SIGCHLD, and wakes its waits. */
void ptrace_tell_tracer(struct task *task, int code, int status);

/* stop.c */

void ptrace_resume(struct task *task, uint32_t how, int signo);
/* Makes a seized task stop soon, for TRAP_*. */
void ptrace_request_trap(struct task *task, uint8_t reason);

/* registers.c: a task's state as debuggers have it. */

struct abi_user_regs user_regs_get(const struct task *task);
MUST_USE int user_regs_set(struct task *task, const struct abi_user_regs *regs);
/* An XSAVE image of platform_fpu_size() bytes, from the current task. May block. */
void user_fpu_get(struct task *task, void *image);

/* For a stopped task, from its tracer `t`. `kind` is NT_*, and `buffer` is cut to what was copied. */
MUST_USE int regset_read(struct task *t, const struct task *task, uint64_t kind, struct span *buffer);
MUST_USE int regset_write(struct task *t, struct task *task, uint64_t kind, struct span *buffer);
MUST_USE int user_area_read(const struct task *task, uint64_t offset, uint64_t *word);
MUST_USE int user_area_write(struct task *task, uint64_t offset, uint64_t word);
