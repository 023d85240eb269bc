/* A file that is written once the sandbox has ended, such as that of --report or --diff. It may lie where the guest
 * can write, so its folder is opened beforehand, and whatever has its name by then is replaced and never followed. */
#pragma once

#include "cli/util.h"

struct outfile {
	const char *path, *folder_path, *name;
	int folder; /* -1 for a stream such as /dev/stdout, which is written in place */
	int fd;
	char draft[sizeof(".kordon-0123456789abcdef")];
};

/* Before the launch. `path` is absolute. Dies, naming `flag`, if it cannot be written. */
struct outfile outfile_open(const char *flag, const char *path);

/* These two are safe in a signal handler, and leave the cause of a failure in errno. */

/* A descriptor for the new contents, or -1. */
int outfile_begin(struct outfile *file);
/* Closes it, and puts it in place in one step if it `is_whole`. ESTALE if the folder has been moved meanwhile. */
bool outfile_finish(struct outfile *file, bool is_whole);
