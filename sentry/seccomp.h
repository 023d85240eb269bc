/* The guest's own seccomp filters. The sentry runs them; the host never sees one. Only a stop for a tracer sleeps. */
#pragma once

#include "sentry/seccomp/bpf.h"

struct seccomp_filter;
struct task;

struct task_seccomp {
	uint32_t mode; /* SECCOMP_MODE_* */
	struct seccomp_filter *filter; /* the newest, which holds the older ones */
};

/* Adds a filter, whatever the task's privileges. With `all_threads` it gives the id of a thread whose
 * own filters stand in the way, and then changes nothing. */
MUST_USE int seccomp_add_filter(struct task *task, const struct abi_bpf_instruction *code, uint32_t count,
				bool all_threads);
MUST_USE int seccomp_set_strict(struct task *task);
uint32_t seccomp_filter_count(const struct task *task);

/* For a task that has a mode: whether the call may go ahead. If not, its result is in the registers. */
MUST_USE bool seccomp_permits(struct task *task, uint32_t number);

void seccomp_inherit(struct task *child, const struct task *parent);
void seccomp_release_task(struct task *task);
/* For a task that is being loaded. `filter` may be NULL. */
void seccomp_restore(struct task *task, struct seccomp_filter *filter);
