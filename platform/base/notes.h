/* Notes: what the sentry tells the outside about its guest, down a pipe. Nothing here drops the kernel lock.
 *
 * With an audit log the warden reads them and none is dropped: while the pipe is full, the whole sandbox waits.
 * Without one there are only denials, and those that find no room are dropped. */
#pragma once

#include "platform/base/cursor.h"

enum notes_level {
	NOTES_NONE,
	NOTES_DENIALS,
	NOTES_ALL,
};

/* Each has the terminated strings that its comment lists. */
enum note_kind {
	NOTE_DENIED_LOOKUP, /* a name */
	NOTE_DENIED_CONNECTION, /* HOST:PORT */
	NOTE_DENIED_FILE, /* a path */
	NOTE_EXEC, /* the program, the working folder, and each argument */
	NOTE_EXIT,
	NOTE_CREATED, /* each of these five, a path */
	NOTE_MODIFIED,
	NOTE_MAPPED, /* so that it may change with no further call */
	NOTE_ATTRIBUTES,
	NOTE_DELETED,
	NOTE_RENAMED, /* the old path and the new */
	NOTE_KINDS,
};

/* Above the most that the arguments of a program can take. */
#define NOTE_STRINGS_MAX (8 * MIB)

struct note {
	uint32_t kind;
	uint32_t length; /* of the strings that follow */
	int64_t time; /* real */
	int32_t pid;
	int32_t value; /* the parent of a NOTE_EXEC, or the wait() status of a NOTE_EXIT */
	uint32_t uid, gid; /* of a NOTE_EXEC */
};

extern enum notes_level notes_level;

/* `fd` does not block. */
void notes_start(int fd, enum notes_level level);

/* Both fill in the length and the time. The first returns once the note is out of the sentry's hands. The second
 * keeps it for a moment, and it is lost if the sentry is killed meanwhile. */
void note_send(struct note note, const struct cursor *parts, size_t count);
void note_queue(struct note note, const struct cursor *parts, size_t count);
void notes_flush(void);

void note_denial(enum note_kind kind, const char *target);

static inline struct cursor note_string(const char *string)
{
	return (struct cursor){ (const uint8_t *)string, strlen(string) + 1 };
}
