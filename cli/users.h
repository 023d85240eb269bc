/* Who the guest is. Names come from the passwd and group files of the guest's root, since a static
 * program has no NSS. */
#pragma once

#include <stdio.h>

#include "cli/util.h"

#define LARGEST_DATABASE (64 * MIB)

struct user {
	uint32_t uid, gid;
	uint32_t *groups; /* sorted */
	uint32_t group_count;
	const char *name, *home; /* NULL if unknown */
};

/* The user who runs Kordon. $USER and $HOME come before the passwd file. */
struct user user_of_caller(void);

/* `spec` is USER[:GROUP], by name or number, as in Docker. `root` is a host folder. */
struct user user_find(const char *root, const char *spec);
/* Opens /etc/passwd or /etc/group, or gives NULL. */
typedef FILE *database_opener(const void *place, const char *name);
/* The same, with those files from wherever `opener` finds them. */
struct user user_find_with(database_opener *opener, const void *place, const char *spec);
/* NULL if the root's passwd file gives none. */
const char *user_home(const char *root, uint32_t uid);

void sort_ids(uint32_t *ids, uint32_t count);
/* As openat(), with `root` as the root of every symlink. Returns a descriptor or -errno. */
int open_in_root(int root, const char *name, uint64_t flags);
