/* The server's sandboxes. Each is a named one that removes itself, with the server's record in its folder. Its keeper
 * enforces its deadline and holds its commands, so it does not depend on the server. */
#pragma once

#include "cli/serve/request.h"

#define USUAL_TIMEOUT 300 /* seconds */
#define LONGEST_TIMEOUT INT32_MAX

struct box {
	char id[ID_LENGTH + 1];
	char access_token[TOKEN_LENGTH + 1];
	char traffic_token[TOKEN_LENGTH + 1]; /* empty if its ports are public */
	/* Held while its record is read, changed and stored. */
	pthread_mutex_t changing;
	/* Guards the two lists, and the references to what is in them. */
	pthread_mutex_t lock;
	struct list jobs, watchers;
	/* These are atomic. */
	bool is_paused;
	unsigned tunnels;
	/* The latest sample of its processor time, and when it was taken; under `lock`. */
	uint64_t cpu_time;
	nanos sampled;
	/* The rest is boxes.c's. */
	struct list node;
	unsigned references;
	int keeper; /* a connection that only tells of its end */
	struct json_object *record;
	nanos pause_at; /* on the wall clock */
};

struct box_list {
	struct box **items;
	size_t count;
};

/* Takes on those that an earlier server left. */
void boxes_init(void);

/* These give references. */
struct box *box_find(const char *id);
struct box *box_ref(struct box *box);
struct box_list boxes_all(void);
void box_unref(struct box *box);
DEFINE_AUTO(box, box_unref)
void box_list_free(struct box_list *list);

/* Keeps room for sandboxes that are about to start, until boxes_unreserve(). */
MUST_USE bool boxes_reserve(struct request *request, size_t count);
void boxes_unreserve(size_t count);
/* For a sandbox that has just started. On failure it is deleted. */
struct box *box_add(struct request *request, const char *id, struct json_object *record);
/* Returns once it is gone. */
void box_delete(struct box *box);

/* A copy of the record. */
struct json_object *box_record(struct box *box);
/* Hold `changing`. */
MUST_USE bool box_store(struct request *request, struct box *box, struct json_object *record);
/* What Kordon itself has recorded of it, or NULL. */
struct json_object *box_state(const struct box *box);

/* lifecycle.c. `request` may be NULL, but not for refuse_run(). */

/* A connection to its keeper, or -1. A paused one is resumed if it was made so, and otherwise refused. */
int box_enter(struct request *request, struct box *box);
/* Tells of a `kordon` command that failed, or of the end of the request's sandbox, which is the likelier cause. */
bool refuse_run(struct request *request, const char *action, struct driver_run *run);
/* Hold `changing` for these two. `changes` are those of REQUEST_UPDATE, or NULL; the deadline is added to them. */
MUST_USE bool box_update(struct request *request, struct box *box, struct json_object *record,
			 struct json_object *changes);
bool box_pause(struct request *request, struct box *box);
/* Sets `endAt`, within the server's --timeout. */
void record_set_timeout(struct json_object *record, int64_t seconds);

/* listing.c: what a client needs to use it. */
struct json_object *box_greeting(struct box *box);
/* Answers with the page that the query asks for. Each item has a text under "order", which is taken out. */
void reply_page(struct request *request, struct json_object *items, bool ascends, uint64_t usual_limit);

/* snapshots.c */
void snapshots_init(void);
/* A copy of its record, and its folder, which the caller frees; or NULL. */
struct json_object *snapshot_find(const char *name, char **folder);
size_t snapshots_count(void);

/* watch.c */
void watchers_free(struct box *box);
