/* The sentry's side of the file service. Each session has a thread of its own, which is no task. */
#pragma once

#include "fs/vfs.h"
#include "platform/base/caller.h"
#include "platform/base/cursor.h"
#include "sentry/files/protocol.h"

/* Starts a session in the view of `fs`. Takes the socket, which must block. */
void files_serve(const struct fs_context *fs, int socket);

/* The rest is for the files that hold the service. */

struct files_session {
	struct caller caller;
	struct fs_context *fs;
	struct file *file;
	int socket;

	struct files_request request;
	const char *path;
	struct cursor data;
	uint8_t packet[FILES_PACKET_MAX];

	struct {
		struct files_reply head;
		uint8_t data[FILES_DATA_MAX];
	} reply;
	size_t reply_length; /* of its data */
};

/* /proc and its kin take their caller for a task, so every lookup needs this. */
#define FILES_LOOKUP LOOKUP_STORED

/* Carries out any request but FILES_HELLO and FILES_WATCH, and fills in the reply. May sleep. */
MUST_USE int files_perform(struct files_session *session);
/* Replies to a FILES_WATCH, and sends events until the cli hangs up. Sleeps. */
void files_watch(struct files_session *session);
/* Sends the reply, and clears it. False if the cli has gone. Blocks. */
bool files_reply(struct files_session *session, int result);

/* Replaces `names` with some of a folder's next names, each terminated; with none at its end. */
MUST_USE int files_next_names(struct file *folder, struct text *names);
/* The most that it gives at once. */
#define FILES_NAMES_AT_ONCE 128
