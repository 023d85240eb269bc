/* Saves a whole sandbox, and makes it again in a new sentry. */
#pragma once

#include "platform/base/saved.h"
#include "sentry/container.h"

/* What the first job has of the sandbox. */
struct snapshot_roots {
	struct container *container;
	struct process *command; /* or NULL */
	struct inode *project; /* likewise */
};

/* With every task frozen. Returns why it failed, or NULL. */
const char *snapshot_save(const struct snapshot_roots *from, int state_fd, int pages_fd);

/* The first step of a restore, before anything reads the clock or the memory file is made. Takes the descriptors.
 * `fail` is as for load_open(). */
void snapshot_open(int state_fd, int pages_fd, void (*fail)(const char *message));
/* The second, between saved_fs_begin() and saved_fs_end(). It leaves the tasks frozen and without threads.
 * The caller owns a reference to the container and to the project. */
struct snapshot_roots snapshot_load(bool is_copy);
