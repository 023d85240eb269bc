/* What the code that gen_filters.py writes calls, at build time. Any failure ends the program. */
#pragma once

#include <seccomp.h>
#include <sys/syscall.h>

#include "platform/base/filter.h"

/* Declares `name` as a pointer to each of the values in turn. */
#define FOR_EACH_VALUE(name, ...)                                               \
	for (const uint64_t name##_all[] = { __VA_ARGS__ }, *name = name##_all; \
	     name < name##_all + ARRAY_SIZE(name##_all); name++)

scmp_filter_ctx filter_begin(uint32_t default_action);
void filter_check(const char *what, int result);
/* Prints the filter as C, and frees it. */
void filter_end(scmp_filter_ctx filter, const char *name);

void compile_filters(void);
