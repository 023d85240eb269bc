/* Paths below a host folder, as a tree of names, and the one way to open them: beneath that folder, and through
 * no symlink. A path may be of any length. */
#pragma once

#include "cli/util.h"
#include "fs/host/hidden.h"
#include "platform/base/hash.h"

struct kept_node;

struct place {
	struct hash_node by_name;
	struct place *parent, *first_child, *next_sibling;
	struct trail trail; /* has the name */
	size_t length; /* of the path */
	uint64_t key; /* a digest of the path and of the root's key, the same in every run */
	struct kept_node *node; /* whose origin it is */
	bool leads_to_node; /* it, or a place below it, has one */
	bool is_named, leads_to_named; /* by the user */
	bool leads_to_mount;
	bool was_compared;
	bool is_known; /* the guest has something there, or has removed it */
	bool is_needed; /* a change elsewhere takes its data from here */
	bool stays; /* it, or something in it, is not to be removed */
	bool has_failed; /* so nothing can be made in it */
};

struct host_folder {
	const char *path;
	struct place root;
	struct hash_table places;
	int root_fd; /* or -1 */
	const struct place *open_place;
	int open_fd;
};

/* The hidden list is matched against `guest_path`. */
void host_folder_init(struct host_folder *folder, const char *path, const char *guest_path);
/* 0 or -errno. */
MUST_USE int host_folder_open(struct host_folder *folder);
/* Forgets the folder that was entered last. */
void host_folder_leave(struct host_folder *folder);
void host_folder_finish(struct host_folder *folder);

/* Adds it if it is new. `name` must be a plain one, and is copied. */
struct place *place_child(struct host_folder *folder, struct place *parent, const char *name);
/* Sets `stays` for it and all above it. */
void place_let_stay(struct place *place);
/* From the root, which is ".". Newly allocated. */
char *place_path(const struct place *place);
/* The same for a message, with "..." for the middle of a long one. */
char *place_label(const struct place *place);

/* Each gives -errno on failure. The first is an O_PATH descriptor of a folder, borrowed until the next call. */
int place_enter(struct host_folder *folder, const struct place *place);
MUST_USE int place_stat(struct host_folder *folder, const struct place *place, struct statx *status);
/* A new descriptor for reading a regular file. */
MUST_USE int place_open_file(struct host_folder *folder, const struct place *place);
/* Adds the names in a folder, newly allocated, to a list. */
MUST_USE int place_list(struct host_folder *folder, const struct place *place, struct strings *names);
void names_free(struct strings *names);
