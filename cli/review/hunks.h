/* The difference between two texts, line by line. */
#pragma once

#include "platform/base/cursor.h"

struct lines {
	size_t count;
	const uint8_t **starts; /* and the end of the last */
	bool *is_changed; /* removed from the old text, or added to the new */
};

size_t lines_count(struct cursor text);
/* Marks as few lines as will do, unless finding those would take long. The lines point into the texts. */
void lines_compare(struct cursor old_text, struct cursor new_text, struct lines *old, struct lines *new);
void lines_free(struct lines *lines);

/* With its newline, if it has one. */
static inline struct cursor line_at(const struct lines *lines, size_t index)
{
	return (struct cursor){ lines->starts[index], (size_t)(lines->starts[index + 1] - lines->starts[index]) };
}

/* Changed lines with the context around them: of each text, from `first` up to `end`. */
struct hunk {
	size_t old_first, old_end, new_first, new_end;
};

/* Moves from one hunk, or from a zeroed one, to the next. */
bool hunk_next(const struct lines *old, const struct lines *new, struct hunk *hunk);
