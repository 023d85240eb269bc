/* The paths that `diff` and `apply` leave out unless the user names them: a change there could run code on the
 * host, or replace a credential, without showing in a review. */
#pragma once

#include "cli/review/places.h"

/* What `apply` calls a file that is not yet in its place. No change may have this name. */
#define DRAFT_NAME ".kordon-apply"

enum guard {
	UNGUARDED,
	GUARDED_GIT,
	GUARDED_HIDDEN,
};

/* Whether any file system takes the name for .git, or for .gitmodules. */
bool is_git_name(const char *name);
bool is_gitmodules_name(const char *name);
/* Whether the guest would see what the host has there. */
bool place_is_visible(const struct place *place, bool is_folder);
/* The guard that begins at this place, whatever is above it. */
enum guard place_guard(const struct place *place, bool is_folder);
/* Whether the host finds a file there only because it folds case or has short names, and the name that it lists
 * may be a hidden one. */
bool place_is_alias(struct host_folder *folder, const struct place *place);
