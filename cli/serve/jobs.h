/* A command that a client has started. A thread reads its output and sends it to those who listen, and it lives on
 * when they leave. The keeper holds its descriptors too, so the next server goes on with it. */
#pragma once

#include "cli/serve/account.h"

/* Each packet to a listener is one of these bytes and then, for an event, its JSON. */
enum {
	PACKET_EVENT,
	PACKET_LAST_EVENT,
	PACKET_TIMED_OUT,
};
#define JOB_CHUNK_BYTES (32 * KIB)
#define JOB_PACKET_BYTES (2 * JOB_CHUNK_BYTES)

struct served_job {
	struct box *box;
	int32_t pid;
	bool has_console;
	char *tag, *description; /* the second is E2B's ProcessInfo as JSON */
	/* By BOOT_FD_*: our ends of its control socket, and of its streams or console; and a file with its note. */
	struct descriptors fds;
	pthread_mutex_t typing; /* held while its input is written or closed */
	/* The rest is jobs.c's. */
	struct list node;
	unsigned references;
	uint32_t ticket;
	int keeper;
	nanos deadline;
	uint64_t written;
	bool has_timed_out, has_overflowed, is_over;
	int *listeners;
	size_t listener_count;
};

/* spawn.c: starts what a StartRequest asks for, and returns a socket on which to listen to it, or -1. */
int job_launch(struct request *request, nanos deadline, int32_t *pid);

/* commands.c: the size of the body's `pty`, or zeroes. */
struct tty_size want_size(struct request *request);

/* jobs.c */

/* For a command that has been loaded. It takes the descriptors and the connection, and returns as job_listen_to(). */
int job_adopt(struct box *box, struct json_object *note, struct descriptors *fds, int keeper);
void jobs_take_on(struct box *box);

/* By `tag` unless that is NULL. A reference, or NULL. */
struct served_job *job_find(struct box *box, int64_t pid, const char *tag);
void job_unref(struct served_job *job);
DEFINE_AUTO(served_job, job_unref)
/* The descriptions of those that run. */
struct json_object *jobs_describe(struct box *box);
size_t jobs_count(struct box *box);

/* A socket that gets its packets from now on, or -errno. */
int job_listen_to(struct served_job *job);
/* Hold `typing`. */
void job_close_input(struct served_job *job);
