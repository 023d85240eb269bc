/* Writes changes to the host. Each that can be made is made, whatever becomes of the others. */
#pragma once

#include "cli/review/remarks.h"

enum apply_remark {
	SKIPPED_GIT,
	SKIPPED_HIDDEN,
	SKIPPED_SPECIAL,
	/* These make it fail. */
	REFUSED_CONFLICT,
	REFUSED_UNREADABLE,
	APPLY_REMARKS,
};

struct application {
	struct journal *journal;
	bool is_forced; /* it overwrites what the host has changed */

	uint64_t applied, failed;
	struct remark remarks[APPLY_REMARKS];
};

/* The list is that of compare(), and is used up. The umask must be 0. */
void apply_changes(struct application *application, struct layer *layer, struct change_list *list);
/* Says on stderr what was skipped or refused. False if anything was refused or failed. */
bool apply_conclude(struct application *application);
