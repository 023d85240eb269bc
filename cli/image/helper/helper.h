/* kordon-image, the program that fetches and unpacks images: see cli/image/pull.h. All that it reads is hostile.
 * It runs in its draft folder, and ends at the first fault by die(). */
#pragma once

#include "cli/image/pull.h"

/* What `fetch` leaves in the draft for `unpack`: the image's "manifest", and the "digest" that its name led to. */
#define FETCHED_FILE "fetched.json"

struct job {
	struct store store;
	struct image_ref ref;
	uint64_t limit; /* of what may be unpacked, or 0 */
};

void fetch(const struct job *job);
void unpack(const struct job *job);

/* Whether the store has the root of the image with this id. */
bool is_stored(const struct job *job, const char *id);
/* Starts the progress bar anew, and moves it. */
void report_start(const char *activity, uint64_t total);
void report_progress(uint64_t done);
/* For a failure, in errno, to write to the store. */
_Noreturn void die_writing(const char *what);
void write_file(const char *name, const void *bytes, size_t length);

/* Each leaves the process only what that step needs. */
void confine_for_fetch(const struct job *job);
void confine_for_unpack(const struct job *job);
