/* The standard streams of an `exec` in a named sandbox. Its output goes through pipes of ours, because a process that
 * it leaves in the background would otherwise hold the caller's open, and the caller would wait for that process too.
 * When the command has ended, the keeper takes those pipes over. */
#pragma once

#include <poll.h>

#include "cli/oci/state.h"

#define EXEC_STREAM_WATCHES 3

/* Describes the streams, and gives `for_sentry` the descriptors that stand in for the caller's. A terminal of the
 * user's is left to cli/terminal.h. `max_output` is 0 for no limit. */
void exec_streams_open(struct boot_settings *settings, struct descriptors *for_sentry, bool wants_terminal,
		       uint64_t max_output);
/* In place of that, for a command that nobody waits for: its output is the keeper's from the start. */
void exec_streams_detach(struct state *state, struct boot_settings *settings, struct descriptors *for_sentry);

void exec_streams_watch(struct pollfd fds[EXEC_STREAM_WATCHES]);
void exec_streams_serve(const struct pollfd fds[EXEC_STREAM_WATCHES]);
bool exec_streams_overflowed(void);
/* Passes on the last output, as pump_flush() does, and leaves the rest to the keeper. */
void exec_streams_close(struct state *state, int patience_ms);

/* Puts all three streams on a new terminal, with the usual size and settings. */
void exec_streams_plan_console(struct boot_settings *settings);
