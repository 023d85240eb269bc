/* Text files that people write, in whatever editor. */
#pragma once

#include "cli/util.h"

/* The file's text: UTF-8 if it was UTF-16, without a byte order mark, and with '\n' for each line break.
 * Dies, naming `what`, if it cannot be read or holds a zero byte. */
char *textfile_read(const char *path, const char *what);
