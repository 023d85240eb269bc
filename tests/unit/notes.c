/* Reading notes from a sentry that may send anything. */
#include "cli/audit/notes.h"

#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/unit.h"

static int sentry_end;

static struct note_reader reader_new(void)
{
	struct boot_settings settings;
	struct descriptors fds;
	struct note_reader reader = { .fd = notes_open(NOTES_ALL, &settings, &fds) };
	sentry_end = fds.of[BOOT_FD_NOTES];
	return reader;
}

static void count(UNUSED const struct note *note, const struct strings *strings, void *total)
{
	*(uint32_t *)total += strings->count;
}

UNIT_TEST(a_note_may_come_in_pieces)
{
	struct note_reader reader = reader_new();
	struct {
		struct note note;
		char strings[8];
	} sent = { { .kind = NOTE_RENAMED, .length = 8 }, "old\0new" };
	uint32_t strings = 0;
	for (size_t i = 0; i < sizeof(sent); i++) {
		ck_assert_uint_eq(strings, 0);
		ck_assert(write_all(sentry_end, (char *)&sent + i, 1));
		notes_read(&reader, count, &strings);
	}
	ck_assert_uint_eq(strings, 2);
	close(sentry_end);
	notes_read(&reader, count, &strings);
	ck_assert(reader.ended && !reader.broken);
	free(reader.bytes);
}

UNIT_TEST(a_damaged_note_ends_the_stream)
{
	static const char strings[] = "a\0bc";
	static const struct note damaged[] = {
		{ .kind = NOTE_KINDS },
		{ .kind = NOTE_EXEC, .length = UINT32_MAX },
		{ .kind = NOTE_EXEC, .length = sizeof(strings) },
		{ .kind = NOTE_RENAMED, .length = 2 },
		{ .kind = NOTE_CREATED, .length = 3 },
		{ .kind = NOTE_DENIED_FILE },
	};
	for (size_t i = 0; i < ARRAY_SIZE(damaged); i++) {
		struct note_reader reader = reader_new();
		uint32_t handled = 0;
		ck_assert(write_all(sentry_end, &damaged[i], sizeof(damaged[i])));
		ck_assert(write_all(sentry_end, strings, sizeof(strings)));
		notes_read(&reader, count, &handled);
		ck_assert(reader.broken && handled == 0);
		free(reader.bytes);
	}
}
