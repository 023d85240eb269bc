/* The stack that a program starts on: its strings, the pointers to them and the auxiliary vector. */
#pragma once

#include "sentry/exec/args.h"
#include "sentry/exec/elf.h"

struct stack_spec {
	const struct exec_args *args;
	const char *name; /* that it was executed by */
	const struct elf *program; /* mapped */
	uint64_t interpreter_base, vdso_base;
	const struct cred *cred;
	bool secure;
	uint64_t limit; /* RLIMIT_STACK */
};

/* Maps and fills it, and records where its parts are in mm_image(). */
MUST_USE int stack_build(struct mm *mm, const struct stack_spec *spec);
