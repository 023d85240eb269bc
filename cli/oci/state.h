/* The state folder: ROOT/ID holds a container's record and its monitor's socket. The record says what
 * the container is, and the monitor how it is doing; with nobody on the socket it has stopped.
 * Other runtimes may keep their own entries in ROOT. A named sandbox has the same, with a keeper for a monitor.
 * Unless --root says otherwise, its ROOT is one that outlasts a restart of the host. */
#pragma once

#include "cli/ending.h"
#include "cli/oci/requests.h"
#include "cli/policy/policy.h"

/* Of the record and the other files beside it. */
#define STATE_FORMAT 1
#define OCI_VERSION "1.2.0"

#define STATE_SOCKET "control"
#define STATE_FILTER "filter" /* the guest's seccomp program */
#define STATE_EXIT "exit" /* the exit code, in one byte */
#define STATE_OUTPUT "output" /* of a detached sandbox */
#define STATE_OLDER_OUTPUT "output.old"
/* Says that a checkpoint ended it, so that nothing is lost if a restore takes its place. */
#define STATE_CHECKPOINTED "checkpointed"
#define STATE_FILE_MODE 0600
#define STATE_FOLDER_MODE 0700

struct state {
	const char *id, *path;
	int folder;
	int lock; /* or -1; held while it is created or deleted */
	struct field record;
	int monitor; /* a connection, or -1 */
	struct monitor_reply now;
};

bool state_id_is_valid(const char *id);
bool is_rootless(void);
/* The folders that hold containers and named sandboxes. */
struct strings state_roots(void);
/* Where this user's lasting state is, or NULL if there is no home. It may not exist yet. */
const char *state_home(void);
/* A folder that only this user can write, or -1. */
int state_open_cache(void);

/* Makes the folder, locks it and starts an empty record. Dies if the id is bad or taken. */
struct state state_claim(const char *id, bool is_named);
void state_save(const struct state *state);
MUST_USE bool state_try_save(const struct state *state);
/* Waits until the record is on the disk. Nothing else here does. */
void state_make_durable(const struct state *state);
/* False if another command has the lock. */
MUST_USE bool state_try_lock(struct state *state);

/* False if there is no such container. `lock` waits for a create or delete that is under way. */
MUST_USE bool state_find(const char *id, bool lock, struct state *state);
/* Updates `now`. */
void state_refresh(struct state *state);
/* The last two together, without the lock. Dies if there is none. */
struct state state_open(const char *id);
/* Asks the monitor for something, and updates `now`. Dies if it reports a failure. */
void state_ask(struct state *state, uint32_t kind);
/* The same with descriptors, which may be NULL. */
void state_request(struct state *state, uint32_t kind, const struct descriptors *fds);
/* Removes the folder. */
void state_remove(const struct state *state);
/* Removes it only if it holds no more than a creation that died leaves behind. It must be locked. */
void state_remove_remnant(const struct state *state);

/* describe.c: what the record says. */

const char *state_text(const struct state *state, const char *key);
int state_pid(const struct state *state);
bool state_is_named(const struct state *state);
/* A named sandbox always has one, and a container only if its annotations or an update have asked for something. */
bool state_has_policy(const struct state *state);
struct policy state_policy(const struct state *state);
void state_set_policy(struct state *state, const struct policy *policy);
/* Saves how it ended, if it has a policy. */
void state_note_ending(struct state *state, const struct ending *ending);
/* Whether it asks for nothing. */
bool policy_is_empty(const struct policy *policy);
/* As RFC 3339 has it, from nanoseconds since 1970. */
const char *time_stamp(int64_t time);
const char *status_name(enum container_status status);
/* What `kordon state` prints, and hooks read. */
struct json_object *state_describe(const struct state *state);
