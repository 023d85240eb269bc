/* Reads the sentry's notes, all of which are hostile. */
#pragma once

#include "cli/ending.h"
#include "platform/base/notes.h"
#include "sentry/boot/wire.h"

/* Makes the pipe, and gives the sentry's end to `for_sentry`. Returns the other, which does not block. */
int notes_open(enum notes_level level, struct boot_settings *settings, struct descriptors *for_sentry);

/* Zeroed, with `fd` set, is ready. */
struct note_reader {
	int fd;
	bool ended; /* the sentry is gone, or has sent nonsense; stop watching `fd` */
	bool broken; /* the second */
	uint8_t *bytes;
	size_t length, capacity;
};

/* `strings` are as many as the kind calls for, and last for the call. */
typedef void note_handler(const struct note *note, const struct strings *strings, void *context);

/* Handles all that was in the pipe when it was called. Returns how many bytes it read. */
size_t notes_read(struct note_reader *reader, note_handler *handle, void *context);

/* False for a note of another kind. */
bool note_as_denial(const struct note *note, const struct strings *strings, struct denial *denial);
