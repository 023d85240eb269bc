/* A new program's arguments and environment, held in the sentry while exec builds its stack. */
#pragma once

#include "sentry/guest.h"

/* Terminated strings, one after another. */
struct string_list {
	struct text text;
	uint32_t count;
};

struct exec_args {
	struct string_list arguments, environment;
	uint64_t room; /* bytes left for more strings and their pointers */
};

void exec_args_free(struct exec_args *args);
#define AUTO_EXEC_ARGS __attribute__((cleanup(exec_args_free))) struct exec_args

/* These fill zeroed `args`, within Linux's limits for `t`, or give -E2BIG. The program's `name` counts
 * against the limits too. There is always a first argument afterwards. */
MUST_USE int exec_args_from_guest(struct exec_args *args, struct task *t, const char *name, gptr_u64 argv,
				  gptr_u64 envp);
MUST_USE int exec_args_from_sentry(struct exec_args *args, const struct task *t, const char *name, char *const *argv,
				   char *const *envp);

/* Puts `count` strings in place of the first argument, as a script's interpreter expects. */
MUST_USE int exec_args_replace_first(struct exec_args *args, const char *const *strings, size_t count);
