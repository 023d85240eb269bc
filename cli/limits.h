/* Enforces the limits on time, CPUs and output from outside the sentry, so that they hold if it hangs or lies.
 * A limit that is asked for starts a thread, which blocks every signal. Call these in the order given. */
#pragma once

#include <poll.h>

#include "cli/ending.h"
#include "cli/launch.h"
#include "cli/policy/policy.h"

#define LIMIT_WATCHES 1

/* Just before the launch. It may give the sentry pipes of its own for stdout and stderr. */
void limits_prepare(const struct limit_policy *limits, struct boot_settings *settings, struct descriptors *for_sentry);
/* Just after it. */
void limits_start(const struct sandbox *sandbox);
/* Adds a child of this process that works for the sandbox to those whose CPU time counts. */
void limits_count_process(int pid);

/* Sets the time that is left from now on. 0 takes the deadline away. */
void limits_set_timeout(nanos timeout);
/* Sets the limit on all CPU time since the start, likewise. */
void limits_set_cpu_time(nanos total);

/* Call the first before each poll and the second after it. A reason means that the sandbox has been stopped and has
 * to end. It is killed some seconds later whatever the caller does, so there is time only to collect its changes. */
void limits_watch(struct pollfd fds[LIMIT_WATCHES]);
enum end_reason limits_serve(const struct pollfd fds[LIMIT_WATCHES]);

/* As soon as it is known to end, for whatever reason. The sentry runs again if a limit had stopped it, and no limit
 * stops it from now on. If it has not reported the command's end, it is asked for its figures. */
void limits_halt(struct ending *ending);
/* Just before it is killed. True if the sentry has exited instead: wait for it then, so that `time` counts it. */
bool limits_before_kill(void);
/* Once it is killed: passes on the last output, and fills in the times, and the reason if it was a limit. */
void limits_finish(struct ending *ending);
