/* What the keeper's files share. Each part fills in the descriptors that it wants polled, and then acts on the
 * results. None of them waits for the sentry while the sandbox runs, so one that has gone bad can still be killed. */
#pragma once

#include "cli/keeper/keeper.h"
#include "platform/base/host.h"

struct keeper {
	struct keeper_plan plan;
	struct sandbox sandbox; /* a pod's member has only `control` */
	struct ending ending;
	struct field record; /* for --on-violation snapshot, one is made up for a sandbox without a name */
	enum container_status status;
	bool is_loaded, command_has_ended;
	bool has_saved_last; /* nothing can have changed since */
	bool has_lost_sentry; /* it failed, or went without a word */
	bool has_lost_broker;
	bool is_being_deleted;
	nanos deadline, last_activity;
};

extern struct keeper keeper;

/* keeper.c */

void keeper_send(uint32_t kind, int signo);
void keeper_end_by_signal(int signo);
/* Takes in the denials that have come. */
void keeper_heed_warden(void);
/* For when the policy's timeout has begun anew. */
void keeper_note_deadline(void);
/* FOREVER while it is in use. */
nanos keeper_idle_deadline(void);

/* clients.c: the socket in the state folder. */

#define MOST_CLIENTS 512
#define CLIENT_WATCHES (1 + MOST_CLIENTS)

void clients_listen(void);
nfds_t clients_watch(struct pollfd *fds);
void clients_serve(const struct pollfd *fds);
/* Whether one that has put the sandbox to work, such as an `exec`, is still connected. */
bool clients_are_busy(void);

/* update.c */

/* Takes on the policy in `file`. Returns why it could not, or NULL. */
const char *update_policy(int file);

/* backlog.c: what the guest writes where nobody is reading. */

#define BACKLOG_WATCHES 128

/* Gives the command a pipe to write to, and nothing to read. */
void backlog_capture(struct boot_settings *settings, struct descriptors *for_sentry);
/* Takes the reading end of another pipe. */
void backlog_adopt(int fd);
nfds_t backlog_watch(struct pollfd *fds);
void backlog_serve(const struct pollfd *fds);
void backlog_finish(void);

/* saver.c: keeps the changes of a running sandbox. */

void saver_note_change(void);
/* When saver_serve() has to be called next. */
nanos saver_deadline(void);
int saver_descriptor(void);
void saver_serve(bool is_readable);
void saver_cancel(void);
/* Keeps them now. Returns why it could not, or NULL. */
const char *saver_save(void);

/* finish.c */

/* Finds out before the launch whether the report, the patch and the exit code can be written. */
void finish_prepare(void);
/* Kills the guest's processes, and keeps the changes. Returns why it could not, or NULL. */
const char *finish_keep(void);

/* held.c: REQUEST_HOLD, which takes the descriptors, and REQUEST_HELD. Each returns why it failed, or NULL. */
const char *held_replace(uint32_t ticket, struct descriptors *fds);
const char *held_send(int socket);
