/* Compares what the guest sees in a copy-on-write mount with what the host has there now. */
#pragma once

#include "cli/review/contents.h"
#include "cli/review/guarded.h"
#include "cli/review/journal.h"

/* The permission bits that a change can carry. */
#define CARRIED_MODE (S_ISVTX | ACCESSPERMS)

struct change {
	struct place *place;
	struct version before, after; /* the host's and the guest's */
	uint64_t stamp; /* of the host's file, as change_stamp() gives it */
	bool is_linked; /* the host's file has several names */
	bool is_conflict; /* the host's file has changed since the guest saw it */
	enum guard guard; /* unless the user has named it */
	const struct place *guarded_at; /* where that guard begins */
	int error; /* why the two could not be compared, or 0 */
};

/* A folder comes before what is in it, and names are in order. */
struct change_list {
	struct change *items;
	size_t count;
};

struct comparison {
	const struct changes *changes;
	struct layer *layer;
	struct journal *journal; /* may be NULL. If it takes notes, drafts that an `apply` has left are removed too. */
	bool only_named; /* and what is below those places, and the folders above them */
};

/* Once for each layer. Returns why it failed, or NULL. */
const char *compare(const struct comparison *comparison, struct change_list *out);

/* 0 if the status is zeroed, as for a missing file. */
static inline uint64_t change_stamp(const struct statx *status, bool is_linked)
{
	return status->stx_mode ? stamp_of(status, !is_linked) : 0;
}

/* False for a folder that is implied by the change after it, which lies in it. */
bool change_is_telling(const struct change_list *list, size_t index);
