/* What the host processes that stand for guest processes share: a container's monitor, the proxy of an
 * `exec`, and `run`. Each hands over its streams, passes signals on, and exits as the guest process does. */
#pragma once

#include "cli/oci/field.h"
#include "cli/reports.h"

struct stream_flags {
	const char *console_socket, *pid_file, *pidfd_socket, *preserve_fds;
	bool detach;
};

#define STREAM_FLAGS(given)                                                               \
	{ "console-socket",                                                               \
	  0,                                                                              \
	  FLAG_VALUE,                                                                     \
	  "PATH",                                                                         \
	  "send the master of its terminal to this socket",                               \
	  .value = &(given).console_socket },                                             \
		{ "pid-file",                                                             \
		  0,                                                                      \
		  FLAG_VALUE,                                                             \
		  "FILE",                                                                 \
		  "write the pid of its host process here",                               \
		  .value = &(given).pid_file },                                           \
		{ "pidfd-socket",                                                         \
		  0,                                                                      \
		  FLAG_VALUE,                                                             \
		  "PATH",                                                                 \
		  "send a pidfd of that process to this socket",                          \
		  .value = &(given).pidfd_socket },                                       \
	{                                                                                 \
		"preserve-fds", 0, FLAG_VALUE, "N", "pass on N more descriptors, from 3", \
			.value = &(given).preserve_fds                                    \
	}

struct streams {
	int count;
	int console; /* for the sentry, or -1 */
	bool is_pty; /* the console is a terminal whose master the engine has */
};

/* Closes every descriptor that is not to be passed on. Call it before anything is opened. */
struct streams streams_inherit(const struct stream_flags *flags);
void streams_plan(struct streams *streams, const struct stream_flags *flags, struct field process,
		  struct boot_settings *settings);
/* Once the sentry has them, so that the other ends see when the guest closes its own. */
void streams_let_go(struct streams *streams, bool keep_stderr);
/* Tells the engine which process to watch. */
void announce_pid(const struct stream_flags *flags, int pid);

/* Blocks all signals that can be passed on, and returns a signalfd for them. */
int relay_catch_signals(void);
/* TERM, INT, HUP or QUIT. */
bool signal_asks_to_end(int signo);
/* Starts a session, whose terminal is the pty if there is one. */
void relay_detach(const struct streams *streams, int control);
/* Passes one signal on, or the terminal's new size. */
void relay_signal(int signals, const struct streams *streams, int control);
/* Relays signals and the user's terminal until the job ends, and returns its last report. */
struct control_report relay_until_ended(int signals, const struct streams *streams, int control);

/* In the words by which engines choose the exit codes 126 and 127. */
const char *relay_load_error(const char *command, int error);
/* Waits for the job's first report, and returns why its command did not load, or NULL. */
const char *relay_await_load(int control, const char *command);
