/* Replaces the program that a task runs. */
#pragma once

#include "sentry/exec/args.h"

/* Opens a file to execute it. `flags` may hold O_NOFOLLOW. May sleep. */
MUST_USE int exec_open(struct task *t, const struct path *start, const char *name, uint32_t flags, struct file **out);

struct exec_request {
	struct file *file; /* opened with OPEN_EXEC */
	const char *name; /* as the program, or a script's interpreter, is told it */
	struct exec_args *args;
	bool name_closes; /* the name leads through a close-on-exec descriptor, so it cannot be a script */
	bool text_runs_in_shell; /* a text file without `#!` is a shell script, as for execvp() */
};

/* For the current task. After a failure it still has its old program, or has been told to exit. Sleeps. */
MUST_USE int task_exec(struct task *t, const struct exec_request *request);
