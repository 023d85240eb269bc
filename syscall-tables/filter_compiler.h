/* What the code that gen_filters.py writes calls, at build time. Any failure ends the program. */
#pragma once

#include <seccomp.h>
#include <sys/syscall.h>

#include "platform/base/base.h"

scmp_filter_ctx filter_begin(uint32_t default_action);
void filter_check(const char *what, int result);
/* Prints the filter as C, and frees it. */
void filter_end(scmp_filter_ctx filter, const char *name);

void compile_filters(void);
