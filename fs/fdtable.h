/* Maps a process's descriptor numbers to open files.
 * Numbers come from the guest. Each occupied slot owns one reference. Nothing here sleeps. */
#pragma once

#include "fs/file.h"

/* No descriptor number reaches this, whatever RLIMIT_NOFILE says. */
#define NR_OPEN_MAX (1u << 20)

struct fdtable;

MUST_USE struct fdtable *fdtable_new(void);
MUST_USE struct fdtable *fdtable_copy(const struct fdtable *table);
struct fdtable *fdtable_ref(struct fdtable *table);
void fdtable_unref(struct fdtable *table);
DEFINE_AUTO(fdtable, fdtable_unref)
/* Replaces `*table` with a copy if others share it. */
MUST_USE int fdtable_unshare(struct fdtable **table);

/* NULL if the number is free. fdtable_get() also refuses O_PATH files. */
MUST_USE struct file *fdtable_get(const struct fdtable *table, uint32_t fd);
MUST_USE struct file *fdtable_get_any(const struct fdtable *table, uint32_t fd);
/* Borrowed. NULL too if the table is shared. */
struct file *fdtable_peek_own(const struct fdtable *table, uint32_t fd);

/* The first number that the current caller may not use. */
uint32_t fdtable_limit(void);
/* Puts the file at the lowest free number from `lowest` on and returns it, within the current
 * caller's RLIMIT_NOFILE. */
MUST_USE int fdtable_add(struct fdtable *table, struct file *file, uint32_t lowest, bool close_on_exec);
/* Whether fdtable_add() would find a number, for calls that must not act and then fail. */
bool fdtable_has_room(const struct fdtable *table);
/* Puts it at `fd`, closing what was there. */
MUST_USE int fdtable_set(struct fdtable *table, uint32_t fd, struct file *file, bool close_on_exec);
int fdtable_close(struct fdtable *table, uint32_t fd);
void fdtable_close_on_exec(struct fdtable *table);

bool fdtable_is_close_on_exec(const struct fdtable *table, uint32_t fd);
/* The number must be open. */
void fdtable_set_close_on_exec(struct fdtable *table, uint32_t fd, bool close_on_exec);
/* The lowest open number from `fd` on, or -1. */
int fdtable_next(const struct fdtable *table, uint32_t fd);
uint32_t fdtable_capacity(const struct fdtable *table);
