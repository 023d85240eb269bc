/* The keeper: the process outside a sandbox that starts it, watches over it and tells how it ended. A foreground
 * `kordon do`, a detached one and a container's monitor are all keepers, and differ only in the loop around
 * keeper_turn(). A process keeps one sandbox. It trusts its clients, and never the sentry. */
#pragma once

#include <poll.h>

#include "cli/ending.h"
#include "cli/launch.h"
#include "cli/oci/state.h"
#include "cli/policy/policy.h"

enum {
	EXIT_TIMEOUT = 124,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
};

struct snapshot;

struct keeper_plan {
	struct policy policy;
	struct boot_message *message;
	struct state *state; /* NULL if it has no name; otherwise the keeper takes over its lock */
	bool is_detached; /* its output goes to the state folder */
	bool is_fresh; /* named just now, so it is forgotten if its command cannot be loaded */
	bool is_visit; /* started only to reach its files, so its record goes on telling of the run before */
	const struct snapshot *snapshot; /* to start from, or NULL; the keeper closes its files */
	struct json_object
		*earlier_record; /* of a sandbox that it replaces, which stays if the snapshot does not load */
	/* For a container: adds to the command that lets it run. */
	void (*before_start)(struct control_command *command, struct descriptors *fds);
};

enum keeper_news {
	KEEPER_NO_NEWS,
	KEEPER_LOADED, /* the command is */
	KEEPER_SUSPENDED, /* the command has stopped, as for Ctrl-Z */
	KEEPER_OVER,
};

/* The most descriptors that a caller of keeper_turn() may watch. */
#define KEEPER_CALLERS_WATCHES 80

/* Sets up all that needs the host as the user sees it: the warden, the files to write and the state folder. */
void keeper_prepare(const struct keeper_plan *plan);
/* Starts the sentry. `console` is as for sandbox_launch(). */
const struct sandbox *keeper_launch(int console);
/* In place of that, for a job in another keeper's sandbox. */
const struct sandbox *keeper_adopt(int control);

/* Waits for something to happen, and deals with what is the keeper's. The caller's `fds` get their results. */
enum keeper_news keeper_turn(struct pollfd *fds, nfds_t count, int timeout_ms);
/* Passes on a signal that asks the sandbox to end, and ends it shortly if it does not. */
void keeper_ask_to_end(int signo);
/* Tells the client whose request is being served that it has failed. False if there is none. */
bool keeper_refuse_request(const char *line);

/* From now on it is over. Only the first reason counts. `detail` may be NULL. */
void keeper_end(enum end_reason reason, int exit_code, const char *detail);
/* For a failure of Kordon's own, which counts even if the command has ended. */
void keeper_fail(const char *line);
/* The same when its name goes too, so that its changes are not kept. */
void keeper_end_by_deletion(void);
/* After that: collects its changes and kills it. */
void keeper_stop(void);
/* Last: closes the audit log, and writes the report and the state. Both calls may follow any failure. */
const struct ending *keeper_conclude(void);
/* Whether its changes outlive it. */
bool keeper_keeps_changes(void);

/* For a command that could not be loaded: gives the exit code, and a line that says why. */
int explain_load_error(const char *command, int error, const char **line);
