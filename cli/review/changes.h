/* A sandbox's changes to its copy-on-write and tmp file systems, as a file: what `diff` shows, `apply` writes to
 * the host and a named sandbox keeps. The sentry makes the file, so all in it is hostile. */
#pragma once

#include "cli/util.h"

/* Its name in a named sandbox's folder. */
#define KEPT_CHANGES "changes"

enum changes_scope {
	CHANGES_NAMES, /* below the current folder, without contents */
	CHANGES_PROJECT, /* the same with contents */
	CHANGES_ALL,
};

/* Has a sentry write them to `fd`. `via` leads to it, and `message` is what it was started with. It gives up on a
 * sentry that stalls or sends more than its limits could hold. Returns why it failed, or NULL. */
const char *changes_collect(int via, const struct boot_message *message, enum changes_scope scope, int fd);
/* The same, for what the `changes` of a command ask for. */
const char *changes_request(int via, const struct boot_message *message, struct control_command command, int fd);
/* For its `mount`; that of no mount if the current folder is not copy-on-write. */
uint16_t changes_project_number(const struct boot_message *message);
/* Replaces KEPT_CHANGES in a folder in one step, durably. */
const char *changes_keep(int via, const struct boot_message *message, int folder);
/* Opens that file for reading, as for BOOT_FD_CHANGES. -1 if there is none. Dies if this version cannot read it. */
int changes_open_kept(int folder);
/* A file with no name, in the folder or else in memory; and one that tells of no changes. Both die on failure. */
int changes_scratch_file(int folder);
int changes_make_empty(const struct boot_message *message);

/* These two compare the changes with the host, and can serve only one sandbox in a process. */

/* The changed paths below the current folder, relative to it. */
struct strings changes_paths(int fd);
/* Writes them as a patch that `git apply` takes in that folder. */
const char *changes_write_patch(int fd, int patch_fd);
