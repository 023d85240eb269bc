/* Puts a file or a symlink into a host folder in one step, so that its name always holds the old or the new.
 * A name that is there already is replaced, never written through. Each call gives 0 or -errno. */
#pragma once

#include <signal.h>
#include <sys/stat.h>

#include "platform/base/base.h"

/* Where the host allows it, a file has no name until it is complete. While a draft has one, signals wait. */
struct draft {
	int folder; /* borrowed */
	const char *name; /* its own, which it takes from whatever has it */
	int fd; /* of a file, or -1 */
	bool has_name;
	sigset_t signals;
};

static inline struct draft draft_in(int folder, const char *name)
{
	return (struct draft){ folder, name, .fd = -1 };
}

/* Removes what was not put in its place. */
void draft_end(struct draft *draft);
#define AUTO_DRAFT __attribute__((cleanup(draft_end))) struct draft

/* One of these makes it: an empty file that only the owner can use, a symlink, or another name for a file. */
MUST_USE int draft_file(struct draft *draft);
MUST_USE int draft_symlink(struct draft *draft, const char *target);
MUST_USE int draft_link(struct draft *draft, int fd);

/* -EEXIST if the name is taken and may not be replaced. */
MUST_USE int draft_put(struct draft *draft, const char *name, bool may_replace);

/* As chmod(), for a descriptor that may be O_PATH. */
MUST_USE int set_mode_through(int fd, mode_t mode);
