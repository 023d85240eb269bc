/* Enforces the limits on time and output from outside the sentry, so that they hold if it hangs or lies. */
#pragma once

#include <poll.h>

#include "cli/ending.h"
#include "cli/launch.h"
#include "cli/policy/policy.h"

#define LIMIT_WATCHES 4

/* Before the launch. It may put pipes of its own in place of the standard streams. */
void limits_prepare(const struct limit_policy *limits, struct boot_settings *settings);
/* After it. */
void limits_start(const struct sandbox *sandbox);
/* Sets the time that is left from now on. 0 takes the deadline away. */
void limits_set_timeout(nanos timeout);

/* Call the first before each poll and the second after it. A reason means that the sandbox has to end. The
 * sandbox is killed a moment later whatever the caller does, so there is time only to collect its changes. */
void limits_watch(struct pollfd fds[LIMIT_WATCHES]);
enum end_reason limits_serve(const struct pollfd fds[LIMIT_WATCHES]);

/* Once the sandbox is over: passes on the last output, and fills in the times, and the reason if it was a limit. */
void limits_finish(struct ending *ending);
