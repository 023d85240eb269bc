/* The data of a file or symlink, whether the sandbox or the host has it. Holes cost nothing, so a file may be
 * of any size. Each call gives -errno on failure. */
#pragma once

#include "cli/review/layers.h"

/* What one side has at a place. */
struct version {
	uint32_t mode; /* with the type; 0 for nothing */
	uint64_t size;
	struct kept_node *node; /* if it has the data */
	struct place *source; /* the host's file that has it otherwise */
};

/* 1 or 0. They must be of one type. */
MUST_USE int contents_equal(struct layer *layer, const struct version *a, const struct version *b);
/* All `size` bytes and a terminator, newly allocated. */
MUST_USE int contents_load(struct layer *layer, const struct version *version, char **bytes);
/* Fills an empty file. */
MUST_USE int contents_write(struct layer *layer, const struct version *version, int fd);
