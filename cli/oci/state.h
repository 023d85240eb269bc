/* The state folder: ROOT/ID holds a container's record and its monitor's socket. The record says what
 * the container is, and the monitor how it is doing; with nobody on the socket it has stopped.
 * Other runtimes may keep their own entries in ROOT. */
#pragma once

#include "cli/oci/field.h"
#include "cli/oci/requests.h"

/* Of the record and the other files beside it. */
#define STATE_FORMAT 1
#define OCI_VERSION "1.2.0"

#define STATE_SOCKET "control"
#define STATE_FILTER "filter" /* the guest's seccomp program */
#define STATE_EXIT "exit" /* the exit code, in one byte */
#define STATE_FILE_MODE 0600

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
const char *state_root(void);
/* A folder that only this user can write, or -1. */
int state_open_cache(void);

/* Makes the folder, locks it and starts an empty record. Dies if the id is bad or taken. */
struct state state_claim(const char *id);
void state_save(const struct state *state);

/* False if there is no such container. `lock` waits for a create or delete that is under way. */
MUST_USE bool state_find(const char *id, bool lock, struct state *state);
/* Updates `now`. */
void state_refresh(struct state *state);
/* The last two together, without the lock. Dies if there is none. */
struct state state_open(const char *id);
/* Asks the monitor for something, and updates `now`. Dies if it reports a failure. */
void state_ask(struct state *state, uint32_t kind);
/* Removes the folder. */
void state_remove(const struct state *state);

const char *state_text(const struct state *state, const char *key);
int state_pid(const struct state *state);
const char *status_name(enum container_status status);
/* What `kordon state` prints, and hooks read. */
struct json_object *state_describe(const struct state *state);
