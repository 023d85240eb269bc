/* F_NOTIFY: signals for changes in an open folder. */
#pragma once

#include "fs/file.h"

/* Adds the DN_* `changes` to those that signal the file's owner, or ends the watch if there are none.
 * The current process becomes the owner of a file that has none. */
MUST_USE int dnotify_set(struct file *file, uint32_t fd, uint32_t changes);
