/* Cuts the stream from the sentry into notes, and checks their form. */
#include "cli/audit/notes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Enough for a busy guest between two visits of the warden. A host that grants less only slows the guest. */
#define AUDITED_PIPE_BYTES ((int)MIB)

int notes_open(enum notes_level level, struct boot_settings *settings, struct descriptors *for_sentry)
{
	int ends[2];
	must(pipe2(ends, O_CLOEXEC | O_NONBLOCK), "create a pipe");
	if (level == NOTES_ALL)
		fcntl(ends[0], F_SETPIPE_SZ, AUDITED_PIPE_BYTES);
	settings->notes = level;
	for_sentry->of[BOOT_FD_NOTES] = ends[1];
	return ends[0];
}

static bool has_its_strings(const struct note *note, uint32_t count)
{
	switch (note->kind) {
	case NOTE_EXEC:
		return count > 2;
	case NOTE_EXIT:
		return count == 0;
	case NOTE_RENAMED:
		return count == 2;
	default:
		return count == 1;
	}
}

static bool handle_one(const struct note *note, struct cursor body, note_handler *handle, void *context)
{
	struct strings strings = { 0 };
	const char *string;
	for (struct cursor counting = body; cursor_string(&counting, &string);)
		strings.count++;
	strings.items = resize_array(NULL, (size_t)strings.count + 1, sizeof(*strings.items));
	for (uint32_t i = 0; cursor_string(&body, &string); i++)
		strings.items[i] = string;
	strings.items[strings.count] = NULL;
	bool sound = body.left == 0 && has_its_strings(note, strings.count);
	if (sound)
		handle(note, &strings, context);
	free(strings.items);
	return sound;
}

/* Keeps the start of a note that has not all come yet. */
static bool handle_whole_notes(struct note_reader *reader, note_handler *handle, void *context)
{
	struct cursor rest = { reader->bytes, reader->length }, body;
	struct note note;
	for (struct cursor next = rest; cursor_read(&next, &note, sizeof(note)); rest = next) {
		if (note.kind >= NOTE_KINDS || note.length > NOTE_STRINGS_MAX)
			return false;
		if (!cursor_take(&next, note.length, &body))
			break;
		if (!handle_one(&note, body, handle, context))
			return false;
	}
	memmove(reader->bytes, rest.pos, rest.left);
	reader->length = rest.left;
	return true;
}

size_t notes_read(struct note_reader *reader, note_handler *handle, void *context)
{
	int waiting = 0;
	if (reader->ended || ioctl(reader->fd, FIONREAD, &waiting) < 0)
		return 0;
	/* Only a read shows the end of the stream. */
	size_t room = (size_t)waiting + 1;
	if (reader->capacity - reader->length < room) {
		reader->capacity = reader->length + room;
		reader->bytes = resize_array(reader->bytes, reader->capacity, 1);
	}
	ssize_t count = read(reader->fd, reader->bytes + reader->length, room);
	if (count <= 0) {
		reader->ended = count == 0;
		return 0;
	}
	reader->length += (size_t)count;
	reader->ended = reader->broken = !handle_whole_notes(reader, handle, context);
	return (size_t)count;
}

bool note_as_denial(const struct note *note, const struct strings *strings, struct denial *denial)
{
	static const struct denial denials[] = {
		[NOTE_DENIED_LOOKUP] = { DENIED_LOOKUP, .why = "not allowed" },
		[NOTE_DENIED_CONNECTION] = { DENIED_CONNECTION, .why = "not allowed" },
		[NOTE_DENIED_FILE] = { DENIED_FILE, .why = "hidden" },
	};
	if (note->kind >= ARRAY_SIZE(denials))
		return false;
	*denial = denials[note->kind];
	denial->target = strings->items[0];
	denial->count = 1;
	return true;
}
