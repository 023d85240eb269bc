/* Writes what tmp and overlay file systems have changed as the records of changes_format.h, and reads it back.
 * Nothing here sleeps. */
#pragma once

#include "fs/tmp/node.h"

/* Gives a new file system the number of its mount, from 1. One without a number is in no changes file. */
void changes_set_number(struct inode *root, uint32_t number);
/* The root of the mounted file system that has the lowest number from `*number` on, which is set to it.
 * Borrowed; NULL if there is none. */
struct inode *changes_find_root(uint32_t *number);

struct changes_options {
	bool digests_only;
	/* First makes the file system independent of those host files that `kordon apply` may replace. */
	bool settles;
};

/* A walk through one file system, in short steps that allocate nothing unless it settles. The guest may run
 * between them: what it changes meanwhile is written as it was, or as it is, or not at all. */
struct changes_walk {
	struct list all_node;
	struct changes_options options;
	struct inode *root;
	uint64_t digest_key;
	int (*step)(struct changes_walk *walk);

	struct tmp_node *node; /* owns a reference */
	struct tmp_node *next; /* on the kept list */
	uint32_t flags; /* the node's NODE_* */
	uint64_t position, digest; /* within the node */
	struct host_entry *origin; /* owns a reference; the part of the node's that is still to be written */

	uint8_t *out; /* where the step may write RECORD_MAX bytes; it moves past them */
};

#define WALK_DONE 1

void changes_walk_start(struct changes_walk *walk, struct inode *root, struct changes_options options);
/* Writes at most one record. 0 if there is more to do, WALK_DONE or -errno. */
MUST_USE int changes_walk_step(struct changes_walk *walk);
/* Does nothing to a walk that is not started. */
void changes_walk_stop(struct changes_walk *walk);
/* Adds a record, of a head and then a tail, at `out`. Returns where it ends. */
uint8_t *record_put(uint8_t *out, uint32_t kind, const void *head, size_t head_length, const void *tail,
		    size_t tail_length);

/* Fills a file system that nothing has used yet. `records` follow its RECORD_LAYER, and are hostile.
 * Changes whose origin the host no longer has survive if they have data of their own. -EBADMSG for damage. */
MUST_USE int changes_load(struct inode *root, struct cursor records);

/* The rest is for the files that walk. */

/* Moves to the root, or to the next kept node. False, with no node, after the last. */
bool changes_walk_advance(struct changes_walk *walk);
/* The node's entry at or after `position`, which moves past it. */
struct tmp_entry *changes_walk_entry(struct changes_walk *walk);
/* The first step of settling. It gives WALK_DONE, with no node, at the end. */
int settle_next_node(struct changes_walk *walk);
