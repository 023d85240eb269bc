/* What `kordon audit` does with a log. The file may have been written by anyone. */
#pragma once

#include <stdio.h>

#include "cli/audit/line.h"

#define EXIT_NOT_WHOLE 1

/* Zeroed, with `name` set, is ready. */
struct log_reader {
	const char *name;
	FILE *file;
	uint64_t number; /* of the current line */
	char *text;
	size_t capacity;
	bool torn; /* it has no newline */
	enum line_state state;
	struct line line;
	struct json_object *record; /* NULL if it is no JSON object */
};

/* Moves to the next line. Dies if the file cannot be read or is of a newer version. */
bool reader_next(struct log_reader *reader);
/* "" if it is missing. */
const char *member_text(struct json_object *object, const char *key);

/* What a verification may demand beyond a whole chain. Either may be NULL. */
struct expectations {
	const char *key; /* public, in hex, that signed every run */
	const char *head; /* the hash of a record that must be there */
};

/* Zeroed is ready. */
struct verifier {
	struct expectations expected;
	struct link last;
	struct open_run *open;
	uint32_t open_count;
	uint64_t runs, signed_runs;
	bool saw_head;
	const char *fault; /* the first */
};

/* Call the first for each line, and the second at the end of the file. */
void verify_line(struct verifier *verifier, const struct log_reader *reader);
void verify_end(struct verifier *verifier, const struct log_reader *reader);

/* Prints the current line as an entry of the timeline. */
void show_line(const struct log_reader *reader);
