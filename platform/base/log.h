/* The sentry's own messages, a line each. Control characters are escaped, since guests choose names. */
#pragma once

#include "platform/base/base.h"

/* Where lines go; -1 drops them. */
extern int log_fd;
extern bool log_debug_enabled;

PRINTF(1, 2) void log_line(const char *format, ...);
#define log_debug(...) (unlikely(log_debug_enabled) ? log_line(__VA_ARGS__) : (void)0)

/* Reports Kordon's own failure and ends the sandbox with status 125. */
_Noreturn PRINTF(1, 2) void panic(const char *format, ...);
