/* One HTTP request, as a handler sees it. The first answer or failure counts and later ones are dropped, so a handler
 * may check all of its input and then look at `has_failed` once. */
#pragma once

#include <microhttpd.h>

#include "cli/serve/serve.h"
#include "platform/base/list.h"

#define LARGEST_BODY (8 * MIB)

/* It decides how the body is read, and how a failure is told. */
enum dialect {
	DIALECT_REST,
	DIALECT_UPLOAD, /* the same, with a body that goes to upload_take() */
	DIALECT_CALL, /* the Connect protocol, with JSON */
	DIALECT_STREAM, /* the same, for a call that is answered with many messages */
};

struct request {
	struct MHD_Connection *connection;
	int socket; /* only to see whether the client has gone */
	enum dialect dialect;
	void (*handle)(struct request *request);
	char *operand; /* the variable part of its path */
	struct box *box; /* the sandbox that it is about; a reference */
	struct json_object *body; /* an object */
	struct upload *upload;
	bool has_failed;
	unsigned status;
	struct MHD_Response *response;
};

/* routes.c: checks who is asking, and fills in all that the head tells. */
void route(struct request *request, const char *method, const char *path);

/* reply.c */

/* Takes the response. */
void reply_with(struct request *request, unsigned status, const char *type, struct MHD_Response *response);
/* Takes `value`, which is NULL for no body. */
void reply_json(struct request *request, unsigned status, struct json_object *value);
/* Returns false. With no request it goes to the log. */
PRINTF(3, 4) bool refuse(struct request *request, unsigned status, const char *format, ...);
/* The last message of a stream, which tells of a failure unless `cause` is NULL. */
struct json_object *stream_ending(unsigned status, const char *cause);

/* Messages of the Connect protocol have a flag and a length before them. */
#define ENVELOPE_BYTES 5
#define ENVELOPE_IS_LAST 2
/* The caller frees it. */
uint8_t *envelope_of(uint8_t flags, struct cursor message, size_t *length);

/* input.c. These give NULL or the fallback for what is missing or null, and refuse what is of another kind. */

const char *header(const struct request *request, const char *name);
const char *query(struct request *request, const char *name);
uint64_t query_number(struct request *request, const char *name, uint64_t fallback);
/* Sets the body. */
void parse_body(struct request *request, struct cursor bytes);
struct json_object *want(struct request *request, struct json_object *object, const char *key, enum json_type type);
const char *want_text(struct request *request, struct json_object *object, const char *key);
bool want_bool(struct request *request, struct json_object *object, const char *key, bool fallback);
int64_t want_number(struct request *request, struct json_object *object, const char *key, int64_t highest,
		    int64_t fallback);
/* An array or an object, all of whose values are strings. */
struct json_object *want_texts(struct request *request, struct json_object *object, const char *key,
			       enum json_type type);
struct json_object *want_variables(struct request *request, struct json_object *object, const char *key);
/* Refuses each member that asks for something and is not among `known`, which spaces part. */
void want_only(struct request *request, struct json_object *object, const char *known);
/* From Connect-Timeout-Ms, on host_monotonic(); or FOREVER. */
nanos want_deadline(struct request *request);

/* feed.c: the answer to a streaming call. It keeps the connection alive, and ends at the call's deadline. */

struct feed {
	int fd; /* polled while there is no message */
	/* Calls feed_put() or feed_end() once, or returns false if there is nothing yet. */
	bool (*fill)(struct feed *feed);
	void (*release)(struct feed *feed);
	const char *keepalive; /* a message */
	/* The rest is feed.c's. */
	int client;
	nanos deadline;
	uint8_t *bytes;
	size_t length, sent;
	bool has_ended;
};

/* Takes the feed, which may have its first message already. */
void feed_start(struct request *request, struct feed *feed);
void feed_put(struct feed *feed, struct cursor message);
void feed_put_json(struct feed *feed, struct json_object *message);
/* As for stream_ending(). */
void feed_end(struct feed *feed, unsigned status, const char *cause);

/* patience.c: ends the connections of clients that are slow to send, however they trickle. */

struct patience {
	struct list node;
	int socket;
	nanos deadline;
	bool is_owed_answer;
};

void patience_init(void);
/* Starts the wait anew. */
void patience_start(struct patience *patience, bool is_owed_answer);
void patience_stop(struct patience *patience);

/* transfer.c */

void upload_begin(struct request *request);
void upload_take(struct request *request, struct cursor bytes);
void upload_free(struct upload *upload);

/* metrics.c */

void metrics_count_answer(unsigned status);
void metrics_count_creation(nanos taken);

/* The handlers, by file. */
typedef void handler(struct request *request);
handler api_create, api_fork; /* create.c */
handler api_connect, api_resume, api_pause, api_timeout, api_refresh, api_network, api_kill; /* lifecycle.c */
handler api_describe, api_list, api_list_running; /* listing.c */
handler api_snapshot, api_list_snapshots, api_delete_snapshot; /* snapshots.c */
handler api_usage, api_prometheus; /* metrics.c */
handler envd_start, envd_connect, envd_list, envd_resize, envd_input, envd_close_input, envd_signal; /* commands.c */
handler envd_stat, envd_make_folder, envd_move, envd_list_folder, envd_remove; /* filesystem.c */
handler envd_watch, envd_create_watcher, envd_watcher_events, envd_remove_watcher; /* watch.c */
handler envd_download, envd_upload; /* transfer.c */
