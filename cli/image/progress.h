/* A progress bar on stderr, if that is a terminal. */
#pragma once

#include "cli/util.h"

void progress_show(unsigned long percent, const char *activity, const char *subject);
/* Wipes it off the screen. */
void progress_end(void);

/* A size for people, like "1.5 MiB". */
char *describe_size(uint64_t bytes);
