/* What `apply` has left on the host, so that its own work does not count as the host's change.
 * The file is a changes_header with JOURNAL_MAGIC, and then notes. */
#pragma once

#include "cli/review/places.h"

/* Its name in a named sandbox's folder. */
#define JOURNAL_FILE "applied"
#define JOURNAL_MAGIC "KORDONAP"
#define JOURNAL_VERSION 1

struct journal_note {
	uint64_t key; /* of a place */
	uint64_t stamp; /* 0 for a removal */
};

/* Zeroed is empty, and takes no notes. */
struct journal {
	struct journal_note *notes; /* sorted; those that it had when it was opened */
	size_t count;
	bool takes_notes;
	int fd;
};

/* For writing, it waits for any other writer. Dies on failure. */
struct journal journal_open(int folder, bool for_writing);
bool journal_has(const struct journal *journal, const struct place *place, uint64_t stamp);
bool journal_knows(const struct journal *journal, const struct place *place);
/* Dies on failure. */
void journal_add(struct journal *journal, const struct place *place, uint64_t stamp);
/* The file in hex, or NULL, and back: a snapshot carries it, since what is restored shares the sandbox's past.
 * A failure loses only the notes. */
const char *journal_to_text(int folder);
void journal_from_text(int folder, const char *text);
