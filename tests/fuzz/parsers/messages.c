/* Targets for the boot message, and for the reports and notes that a sentry sends. */
#include <stdlib.h>
#include <sys/socket.h>

#include "cli/audit/notes.h"
#include "cli/encode.h"
#include "cli/reports.h"
#include "platform/base/alloc.h"
#include "tests/fuzz/parsers/fuzz.h"

/* An input is what follows this. Chance would seldom keep the length right, and the settings are only copied. */
struct boot_start {
	struct boot_header header;
	struct boot_settings settings;
};

static void seed_boot(void)
{
	static const char *items[] = { "-a", "+b" };
	static struct boot_node nodes[] = { { { NODE_COW }, "/", "/" }, { { NODE_LINK }, "/a", "b" } };
	static uint32_t groups[] = { 1 };
	static uint64_t filter[] = { 6 };
	static const struct boot_message message = {
		.hostname = "host",
		"/",
		"",
		{ items, 1 },
		{ items, 2 },
		{ items, 2 },
		{ items, 2 },
		groups,
		1,
		nodes,
		2,
		filter,
		1,
	};
	static uint8_t bytes[PAGE_BYTES];
	FILE *file = fopen("/message", "w+");
	ASSERT(boot_message_write(&message, file) && fseek(file, sizeof(struct boot_start), SEEK_SET) == 0);
	seed_put(bytes, fread(bytes, 1, sizeof(bytes), file));
	seed_end();
}

static void fuzz_boot(struct cursor input)
{
	const struct boot_start start = { { BOOT_MAGIC, BOOT_VERSION, sizeof(start.settings) + input.left } };
	struct boot_message message;
	uint64_t before = charge_used();
	uint8_t *bytes = malloc(sizeof(start) + input.left);
	memcpy(mempcpy(bytes, &start, sizeof(start)), input.pos, input.left);
	if (boot_message_parse((struct cursor){ bytes, sizeof(start) + input.left }, &message) == 0)
		ASSERT(!message.argv.items[message.argv.count] && !message.envp.items[message.envp.count]);
	boot_message_free(&message);
	free(bytes);
	ASSERT(charge_used() == before);
}
FUZZ_TARGET(boot)

static void seed_reports(void)
{
	SEED_VALUE(struct control_report, REPORT_FAILED, .text = "why");
	seed_end();
	SEED_VALUE(struct control_report, REPORT_ENDED, SIGKILL, .changed.first = "a", .hidden.first = "/b");
	seed_end();
}

/* A short input is filled up with zeroes. */
static void fuzz_reports(struct cursor input)
{
	struct control_report report = { 0 };
	int ends[2];
	memcpy(&report, input.pos, min(input.left, sizeof(report)));
	ASSERT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	ASSERT(send(ends[1], &report, sizeof(report), 0) > 0 && report_receive(ends[0], &report));
	ASSERT(strnlen(report.text, REPORT_TEXT_SIZE) < REPORT_TEXT_SIZE);
	ASSERT(strnlen(report.changed.first, REPORT_PATH_SIZE) < REPORT_PATH_SIZE);
	ASSERT(report.kind != REPORT_ENDED || exit_code_of(report.value) <= UINT8_MAX);
}
FUZZ_TARGET(reports)

/* The first byte says how many the pipe gets at a time. */
static void seed_notes(void)
{
	SEED_LITERAL("\x20");
	SEED_VALUE(struct note, NOTE_EXEC, sizeof("/bin/sh\0/\0sh"));
	SEED_LITERAL("/bin/sh\0/\0sh\0");
	SEED_VALUE(struct note, NOTE_RENAMED, sizeof("a\0b"));
	SEED_LITERAL("a\0b\0");
	SEED_VALUE(struct note, NOTE_DENIED_LOOKUP, sizeof("a.test"));
	SEED_LITERAL("a.test\0");
	SEED_VALUE(struct note, NOTE_EXIT);
	seed_end();
}

static void check_note(const struct note *note, const struct strings *strings, UNUSED void *context)
{
	struct denial denial;
	size_t length = 0;
	for (uint32_t i = 0; i < strings->count; i++)
		length += strlen(strings->items[i]) + 1;
	ASSERT(length == note->length);
	if (note_as_denial(note, strings, &denial))
		ASSERT(denial.target && denial.why);
}

static void fuzz_notes(struct cursor input)
{
	struct descriptors fds;
	struct note_reader reader = { .fd = notes_open(NOTES_DENIALS, &(struct boot_settings){ 0 }, &fds) };
	size_t step = take_byte(&input) + 1;
	for (struct cursor piece; !reader.ended && input.left && cursor_take(&input, min(step, input.left), &piece);) {
		ASSERT(write_all(fds.of[BOOT_FD_NOTES], piece.pos, piece.left));
		notes_read(&reader, check_note, NULL);
	}
	free(reader.bytes);
}
FUZZ_TARGET(notes)
