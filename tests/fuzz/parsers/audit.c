/* A target for the reader of audit logs. */
#include <stdlib.h>

#include "cli/audit/reader.h"
#include "tests/fuzz/parsers/fuzz.h"

#define RUN "\"time\":\"2026-01-02T03:04:05.678Z\",\"run\":\"a\",\"source\":\"warden\","

/* Chance cannot keep hashes right, so a line that starts with a quote is made a record of the chain. */
static void seed_audit(void)
{
	static const char members[] =
		RUN "\"event\":\"start\",\"command\":[\"a b\"]\n" RUN
		    "\"event\":\"exec\",\"pid\":1,\"path\":\"/a\",\"argv\":[\"\\u001b\",\"" BYTE_MARK "ff\"]\n" RUN
		    "\"event\":\"connect\",\"host\":\"a.test\",\"port\":1,\"more\":{\"a\":[null,1.5]}\n" RUN
		    "\"event\":\"end\",\"exitCode\":0\n";
	struct printbuf *line = printbuf_new();
	struct link last = link_origin();
	line_write(line, &last, bytes_of(RUN "\"event\":\"start\",\"key\":\"00\""), NULL);
	seed_texts((const char *[]){ members, line->buf, NULL });
}

static void put_log(const char *path, struct cursor input)
{
	struct printbuf *log = printbuf_new();
	struct link last = link_origin();
	for (struct cursor line; input.left;) {
		const uint8_t *newline = memchr(input.pos, '\n', input.left);
		ASSERT(cursor_take(&input, newline ? (size_t)(newline + 1 - input.pos) : input.left, &line));
		if (newline && line.pos[0] == '"')
			line_write(log, &last, (struct cursor){ line.pos, line.left - 1 }, NULL);
		else
			printbuf_memappend(log, (const char *)line.pos, (int)line.left);
	}
	put_file(path, (struct cursor){ (const uint8_t *)log->buf, (size_t)printbuf_length(log) });
	printbuf_free(log);
}

static struct log_reader reader;

static void read_log(UNUSED struct cursor input)
{
	struct verifier verifier = { 0 };
	while (reader_next(&reader)) {
		verify_line(&verifier, &reader);
		show_line(&reader);
	}
	verify_end(&verifier, &reader);
}

/* The timeline goes to a terminal, and must be text there. */
static void fuzz_audit(struct cursor input)
{
	char *shown;
	size_t length;
	FILE *real = stdout;
	put_log("/log", input);
	reader = (struct log_reader){ "/log" };
	stdout = open_memstream(&shown, &length);
	run_until_death(read_log, input);
	fclose(stdout);
	stdout = real;
	for (size_t i = 0, run; i < length; i += run)
		ASSERT((run = shown[i] == '\n' ? 1 : printable_length((const uint8_t *)shown + i, length - i)));
	fclose(reader.file);
	free(reader.text);
	free(shown);
}
FUZZ_TARGET(audit)
