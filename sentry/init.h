/* Starts the sandbox's first process. */
#pragma once

#include "sentry/task.h"

/* The strings must last until `started` has run; for the rest, the process takes its own references. */
struct init_spec {
	char *const *argv, *const *envp; /* argv[0] is looked up in the PATH of envp, as by execvp() */
	struct cred *cred;
	struct fs_context *fs;
	struct file *streams[3]; /* NULL leaves one closed */
	struct tty *console; /* its controlling terminal, or NULL */
	struct limit limits[RLIM_NLIMITS];
	uint32_t max_tasks; /* 0 for no limit */
	const char *hostname;
	unsigned cpus;
	/* Runs when the program is loaded (0) or cannot be (-errno). After a failure nothing else runs. */
	void (*started)(int error);
	/* Runs when the command has ended, with its wait() status. Other processes may still be there. */
	void (*ended)(int status);
	/* Optional: runs each time the command has stopped. It promises that someone can continue the
	 * command; without it the command's group counts as orphaned, and so ignores Ctrl-Z. */
	void (*stopped)(void);
};

/* Makes caller_ops usable. A caller that is no task has ids of 0 and no limits. Call it first. */
void tasks_init(void);
MUST_USE int init_start(const struct init_spec *spec);
/* The id of the command's process group. */
int32_t init_group(void);
/* Passes on a signal that the user sent to Kordon. */
void init_signal(int signo);
