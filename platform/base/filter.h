/* Seccomp filters made of parts. A part is a table of syscall-tables/host with `default next`. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "platform/base/base.h"

/* What a part answers for a call that it does not list. On its own, that refuses the call. */
#define FILTER_NEXT SECCOMP_RET_TRACE
/* Stands in a table for the id of the process that installs it. */
#define FILTER_OWN_PID 0x7ffffe1d

/* Start with a zeroed `length`. */
struct filter {
	uint16_t length;
	struct sock_filter code[BPF_MAXINSNS];
};

/* Adds the calls of a part. Where two parts list a call, the earlier one decides. */
void filter_add(struct filter *filter, const struct sock_fprog *part);
/* Installs it, with the action `refusal` for every call that no part lists. */
MUST_USE int filter_install(struct filter *filter, uint32_t refusal);
