/* One file's part of a patch, in git's format. */
#pragma once

#include <stdio.h>

#include "platform/base/cursor.h"

struct patch_side {
	uint32_t mode; /* as git has it; 0 for no file */
	struct cursor bytes;
};

struct patch_counts {
	uint64_t added, removed; /* lines */
	bool is_binary;
};

struct patch_output {
	FILE *file; /* NULL only counts */
	bool is_terminal; /* so control characters are shown as text */
};

/* The mode that git gives a file or a symlink; 0 for anything else. */
uint32_t git_mode(uint32_t mode);
/* Adds to the counts. The two sides must be of one type, if both are there. */
void patch_write_file(const struct patch_output *output, const char *path, const struct patch_side *old,
		      const struct patch_side *new, struct patch_counts *counts);
