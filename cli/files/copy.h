/* Copies a file or a tree between the host and a sandbox. Failures end the program. */
#pragma once

#include "cli/files/client.h"
#include "cli/review/places.h"

struct copy {
	struct files *files;
	struct host_folder host;
	struct place *top; /* on the host */
	const char *guest_top; /* the same in the guest */
};

/* In both directions, what is there is replaced, but a folder is merged with a folder and replaces nothing. */
void copy_in(struct copy *copy);
/* `info` tells of the guest's top. No symlink on the host is followed. */
void copy_out(struct copy *copy, const struct files_info *info);

/* The cause for an error of client.h. */
const char *copy_explain(int error);
