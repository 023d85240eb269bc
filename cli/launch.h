/* Starts a sentry behind the strongest walls that the host has, and ends it. */
#pragma once

#include "cli/walls.h"
#include "sentry/boot/wire.h"

struct sandbox {
	int pid; /* the sentry's, and the id of a process group that holds all its stubs */
	int control, log; /* neither blocks */
	int broker_pid; /* or 0 */
	int broker_exit; /* if there is a broker, readable once it is gone */
};

/* Opens a program that is beside this one or in ../libexec/kordon. */
int open_helper(const char *name);

/* Notes what the first `count` descriptors are. With `relayed`, a standard stream on a terminal is the console. */
void describe_streams(struct boot_settings *settings, int count, bool relayed);

/* For a job that has nothing to read, and writes to a new pipe. Returns the pipe's other end. */
int streams_into_pipe(struct boot_settings *settings, struct descriptors *given);

/* Runs `program` with the message, whose settings about walls it fills in. The sentry gets what is `given`, which the
 * caller still owns, and this process's own stream for each other that the message marks STREAM_HOST. Dies on failure.
 */
struct sandbox sandbox_launch(int program, struct boot_message *message, const struct descriptors *given);

/* Has a running sentry start another job, and passes descriptors likewise. `via` leads to that sentry.
 * Returns the job's control socket. */
int sandbox_spawn(int via, const struct boot_message *message, const struct descriptors *given);

/* Sends a host signal to the sentry and all its stubs. Safe in a signal handler. */
void sandbox_signal(const struct sandbox *sandbox, int signo);
/* Waits until the sandbox's processes are gone, and returns the sentry's wait() status. */
int sandbox_wait(const struct sandbox *sandbox);

/* False in a container, whose first process may leave them as zombies. */
bool orphans_are_reaped(void);

/* Waits for one child, and returns its wait() status. */
int reap_child(int pid);
