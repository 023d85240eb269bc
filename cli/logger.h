/* Kordon's log: the sentry's lines and the cli's own, on stderr or in the file of --log. */
#pragma once

#include "cli/util.h"

/* `file_name` is NULL for stderr. Lines that the user has not `asked_for` say whose they are. */
void logger_open(const char *file_name, bool json, bool asked_for);
/* While stderr is a terminal in raw mode, a line has to end with a carriage return too. */
void logger_set_raw(bool raw);

PRINTF(2, 3) void logger_printf(const char *level, const char *format, ...);

/* Logs one batch of what the sentry wrote on `fd`, which does not block. Returns as read() does. */
ssize_t logger_relay(int fd);
bool logger_is_on_stderr(void);
/* Whether any of the sentry's lines went to stderr. */
bool logger_showed_lines(void);
