/* What the sentry does when it crashes. */
#pragma once

/* From now on SIGSEGV, SIGILL (a failed ASSERT), SIGFPE and SIGABRT log a backtrace and end the
 * sandbox with status 125. No thread may block them. Call it before the filter is in place: the
 * handler itself needs only what panic() does, and futex. */
/* `path` is this program's, and must last. */
void crash_handler_install(const char *path);
