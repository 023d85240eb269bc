/* Saves host trees, and places in them, by name. A restore finds each place with host_lookup() in a tree that it
 * was given, so an image reaches nothing that a guest could not. */
#pragma once

#include "fs/host/listing.h"
#include "fs/saved/types.h"

struct found_tree;

/* What a saved name leads to now. */
struct found_entry {
	struct host_entry *entry; /* barren and with no identity if it is missing or hidden */
	struct statx status;
	int error; /* why it was not found */
	struct found_tree *tree;
};

void save_host_entry(const char *name, const struct host_entry *entry);
/* It must lie in `view`. NULL if the field is missing. */
const struct found_entry *load_host_entry(const struct record *record, const char *name, const struct host_view *view);

/* Makes the view whose root was saved under this name. Returns whether the tree may only be read. */
bool load_host_view(const struct record *record, const char *name, bool shared, struct host_view *out);

/* Records what survives a copy of the file to another machine. */
void save_host_stamp(const struct statx *status);
/* Ends the restore unless there is a file of this type, with the record's stamp if it has one. */
void load_check_unchanged(const struct record *record, const struct found_entry *found, uint32_t type);

/* Both take NULL for none. */
void save_listing(const struct host_listing *listing);
struct host_listing *load_listing(const struct record *record);
