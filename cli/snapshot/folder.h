/* A snapshot's folder: a manifest, and the two files that it names. Each snapshot's files have names of their own, so
 * replacing the manifest swaps one whole snapshot for another, and sandboxes that map the old files never notice. */
#pragma once

#include "cli/oci/field.h"
#include "cli/snapshot/sink.h"

#define SNAPSHOT_FORMAT 1
#define MANIFEST "snapshot.json"

/* The manifest's text ends with these two members, which stand for all that comes before them. */
#define MANIFEST_TRAILER_START ",\n  \"checksum\": \""
#define MANIFEST_TRAILER MANIFEST_TRAILER_START "%s\",\n  \"seal\": \"%s\"\n}\n"

extern const char *const part_names[SNAPSHOT_PARTS];

/* write.c. Those that return a text return why they failed, or NULL. */

struct snapshot_draft {
	const char *path;
	int folder; /* locked */
	bool made_folder, is_compressed;
	const char *names[SNAPSHOT_PARTS];
	struct sink sinks[SNAPSHOT_PARTS];
};

const char *snapshot_begin(struct snapshot_draft *draft, const char *path, bool compresses);
/* Once the sinks are finished. On success the snapshot is on the disk. Takes `manifest`, which describes the sandbox.
 */
const char *snapshot_commit(struct snapshot_draft *draft, struct json_object *manifest);
/* Call it last, whatever has happened. It removes what was not committed. */
void snapshot_end(struct snapshot_draft *draft);

/* read.c */

struct snapshot {
	struct field manifest; /* hostile unless `is_own` */
	int files[SNAPSHOT_PARTS]; /* read-only, and not compressed */
	bool is_own; /* this user made it */
	bool is_copy; /* it is being restored beside its original */
	bool is_held; /* restored only to be examined */
};

/* Dies with the cause unless it is whole. */
struct snapshot snapshot_open(const char *path);
