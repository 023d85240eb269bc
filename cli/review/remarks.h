/* What was left out of a patch or an `apply`, and why: one line for each cause, with the first few paths. */
#pragma once

#include "cli/review/compare.h"

struct remark {
	const char *before, *after; /* the paths come between them */
	uint64_t count;
	char *paths;
	const struct place *last;
};

/* A place counts once if it is added several times in a row. */
void remark_add(struct remark *remark, const struct place *place);
/* On stderr, unless nothing was added. */
void remark_say(const struct remark *remark);
