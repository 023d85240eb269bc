/* Starts the commands that come from outside the sandbox. */
#pragma once

#include "sentry/container.h"

/* Its owner fills in the first part, and keeps it and its strings until `ended` has run. */
struct command {
	char *const *argv, *const *envp; /* argv[0] is looked up in the PATH of envp, as by execvp() */
	bool held; /* once loaded, it waits for command_release() */
	/* Runs when the program is loaded (0) or cannot be (-errno). */
	void (*started)(struct command *command, int error);
	/* Runs last, with its wait() status. Other processes may still be there. */
	void (*ended)(struct command *command, int status);
	/* Optional: runs each time the command has stopped. It promises that someone can continue the
	 * command; without it the command's group counts as orphaned, and so ignores Ctrl-Z. */
	void (*stopped)(struct command *command);

	struct process *process; /* from command_start() until `ended` */
	bool was_killed_for_memory;
	bool is_restored; /* then `held` keeps all tasks frozen */
	struct waiter stop_waiter;
};

/* The process takes its own references. */
struct command_spec {
	struct container *container;
	struct cred *cred;
	struct fs_context *fs;
	struct file *const *streams; /* NULL leaves one closed */
	uint32_t stream_count;
	struct tty *console; /* its controlling terminal, or NULL */
	const struct limit *limits;
	bool no_new_privs;
	int oom_score_adj;
	const void *filter; /* a seccomp program, or NULL */
	uint32_t filter_length; /* in instructions */
};

/* Makes caller_ops usable. A caller that is no task has ids of 0 and no limits. Call it first. */
void tasks_init(void);
void system_init(const char *hostname, unsigned cpus);

/* No callback runs after a failure. */
MUST_USE int command_start(struct command *command, const struct command_spec *spec);
void command_release(struct command *command);

/* Kills a process because a memory limit has been reached, and counts that. */
void process_kill_for_memory(struct process *process);
uint32_t memory_kill_count(void);
/* In place of command_start(), for a restored child of the reaper. */
void command_adopt(struct command *command, struct process *process);
