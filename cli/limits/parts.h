/* What the files behind cli/limits.h share. All of it may be called from any thread. */
#pragma once

#include <pthread.h>

#include "cli/limits.h"

/* With every signal blocked. */
pthread_t limits_start_thread(void *(*run)(void *argument), void *argument);
/* Stops the sandbox and tells the main thread. Only the first reason counts. */
void limits_reached(enum end_reason reason);

/* Confines this thread, and so the processes that it starts, to `count` CPUs. Returns how many it has. */
uint32_t cpus_confine(uint32_t count);
/* Gives this thread its own back. */
void cpus_release(void);

/* The CPU time of a process with all its threads, and of its children, living or dead. -1 if it cannot be read. */
nanos cputime_of_family(int pid);
/* Without the children. 0 if it cannot be read. */
nanos cputime_of_process(int pid);

/* Notes what stdout and stderr are. With a `limit`, it counts what the sandbox writes to them. */
void output_prepare(uint64_t limit, struct boot_settings *settings, struct descriptors *for_sentry);
/* Waits until all that the dead sandbox wrote has been passed on. */
void output_drain(void);
/* Has `thread`, and those that pass output on, write to nowhere if they are stuck on a reader that takes nothing.
 * It takes a moment to tell. True if some of the sandbox's output was dropped. */
bool output_unblock(pthread_t thread);
