/* A changes file, parsed. The cli wrote its list of mounts and rules; all the rest is the sentry's, and hostile.
 * The rules become this process's hidden list, so one process can read the changes of only one sandbox. */
#pragma once

#include "cli/review/places.h"
#include "fs/tmp/changes_format.h"

struct kept_node {
	struct node_record is;
	struct place *origin; /* or NULL */
	struct cursor contents; /* its records of data or entries, which have been checked */
	const char *target;
	bool has_digest;
	uint64_t digest;
	bool was_visited;
	const struct place *written_at; /* by `apply` */
};

/* A copy-on-write mount and its changes. A mount of one file is taken for a folder with one change. */
struct layer {
	struct mount_record is;
	const char *guest_path, *host_path;
	struct host_folder host;
	uint64_t digest_key;
	struct kept_node *root; /* NULL if it has no changes */
	struct kept_node **nodes; /* by serial */
	size_t node_count;
	bool has_moves; /* something takes its data from a host file at another place */
};

struct changes {
	struct layer *layers;
	size_t layer_count;
	struct strings mount_points; /* the guest's paths of all that the cli mounted */
};

/* Why the file is not one that this version can read, or NULL. */
const char *changes_check_header(int fd);
/* Returns why it failed, or NULL. The file must not change afterwards. */
const char *changes_parse(int fd, struct changes *changes);
/* NULL if the current folder was not mounted copy-on-write. */
struct layer *changes_project(const struct changes *changes);

/* NULL for one that was gone before its turn came. */
struct kept_node *layer_node(const struct layer *layer, uint64_t serial);
/* Takes the next of a folder's entries from a copy of its `contents`. */
bool entry_take(struct cursor *contents, struct entry_record *entry, const char **name);
