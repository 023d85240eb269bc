/* The part of `kordon doctor` that runs whole sandboxes. */
#pragma once

#include "cli/util.h"

void doctor_print_row(const char *name, bool works, const char *detail);

/* Says which platforms work here, and which one is chosen. Returns whether that one works. */
bool doctor_try_platforms(void);
/* Then, for --bench: times those that work, and has `auto` follow the result. */
void doctor_compare_platforms(void);

/* For --time-calls: prints on one line what each operation takes in this process, in microseconds. */
void doctor_time_calls(void);
