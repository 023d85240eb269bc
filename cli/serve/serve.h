/* kordon-serve: the HTTP API that E2B's SDKs speak, over named sandboxes. Each connection has a thread, and handlers
 * block. Whoever has the key gets no more than the server's policy allows, and all that a sandbox sends is hostile. */
#pragma once

#include <pthread.h>

#include "cli/driver/driver.h"
#include "cli/driver/text.h"
#include "cli/policy/policy.h"

#define RECORD_FORMAT 1
#define RECORD_NAME "serve.json"
#define ID_LENGTH 20
#define TOKEN_LENGTH 40
#define THREAD_STACK_BYTES (512 * KIB)
/* The SDKs tell from it which features they may use. */
#define ENVD_VERSION "0.6.4"
#define ENVD_PORT "49983"

/* Fixed once the server listens. */
struct serve_settings {
	const char *folder; /* of the server's own state */
	const char *domain; /* guest ports are at PORT-ID.domain */
	struct strings hosts; /* names by which clients may call it, besides localhost */
	nanos patience; /* with a client that is slow to send */
	uint64_t most_sandboxes, most_snapshots;
};
extern struct serve_settings serving;

static inline pthread_mutex_t *mutex_take(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void mutex_give(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}
/* Until the end of the scope. */
#define LOCKED(mutex) UNUSED __attribute__((cleanup(mutex_give))) pthread_mutex_t *locked = mutex_take(mutex)

/* common.c */

void *zeroed(size_t size);
/* Lower-case letters and digits, and a terminator. */
void random_text(char *text, size_t length);
/* A detached one. */
MUST_USE bool thread_start(void *(*run)(void *), void *argument);
/* For poll(): the time until a moment of host_monotonic(), which may be FOREVER. */
int ms_until(nanos deadline);

int64_t number_member(struct json_object *object, const char *key);
bool bool_member(struct json_object *object, const char *key);
/* 0 for anything but an array. */
size_t array_length(struct json_object *array);
/* Shares nothing with the original, so another thread may have it. NULL for NULL. */
struct json_object *json_copy(struct json_object *value);
/* Copies all members of `from`, which may be NULL. */
void json_merge(struct json_object *into, struct json_object *from);
/* Any bytes. */
void put_bytes(struct json_object *object, const char *key, const char *text);
/* As RFC 3339 has it. */
void put_date(struct json_object *object, const char *key, int64_t seconds, uint32_t nsec);
#define for_each_member(key, value, object)                                                                       \
	for (struct lh_entry *key##_entry =                                                                       \
		     json_object_is_type(object, json_type_object) ? json_object_get_object(object)->head : NULL; \
	     key##_entry && ((key) = lh_entry_k(key##_entry), (value) = lh_entry_v(key##_entry), true);           \
	     key##_entry = key##_entry->next)

/* The server's record in a folder, or NULL if there is none. Dies on one that it cannot understand. */
struct json_object *stored_load(const char *folder);
/* False with errno set. */
MUST_USE bool stored_save(const char *folder, struct json_object *record);
/* Waits until that record is on the disk. */
MUST_USE bool stored_flush(const char *folder);
/* Removes a folder that holds only files. */
void folder_remove(const char *path);

/* listen.c */

struct listener {
	int socket;
	const char *place; /* HOST:PORT as it was bound, or a path */
	uint16_t port; /* 0 for a path */
};

/* `place` is ADDRESS:PORT, or has a slash. Dies on failure. */
struct listener listener_open(const char *flag, const char *place);
/* The place for guest ports that goes with this one for the API. */
const char *listener_beside(const char *place);

/* access.c */

/* Takes the key out of the environment. Call it before anything else reads that. */
void key_take_variable(void);
/* From `file`, which may be NULL, or that variable, or a file that it makes. Returns the file's path, or NULL. */
const char *key_load(const char *file);
/* These two take the same time wherever the texts differ. `given` may be NULL. */
bool is_key(const char *given);
bool secrets_match(const char *given, const char *secret);
/* Whether a Host header names this server, and not a site whose name has been pointed here. */
bool is_own_host(const char *host);

/* http.c and ports.c: each serves its listener in threads of its own. */
void http_start(int listener);
void ports_start(int listener);
