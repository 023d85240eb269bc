/* A container: a first command and all that descends from it or is started beside it. A sandbox has
 * one, or several in a pod. Their ancestor is an inert reaper, which stands for the world outside. */
#pragma once

#include "sentry/task.h"

struct container {
	struct ref ref; /* each process but the reaper holds one */
	struct task *reaper;
	struct fs_context *fs; /* its root */
	struct pid_namespace *pids; /* NULL if the reaper is pid 1 */
	uint32_t tasks, task_limit;
	/* A pod's member has a limit of its own, within the sandbox's; otherwise it is 0. */
	uint64_t memory_limit, charge_at_check;
};

/* It takes its own references. `pids` is NULL only for the one container of `kordon do`. */
MUST_USE struct container *container_new(struct fs_context *fs, struct pid_namespace *pids, const struct limit *limits);
struct container *container_ref(struct container *container);
void container_unref(struct container *container);
DEFINE_AUTO(container, container_unref)

/* Signals every process in it, from outside. */
void container_signal(struct container *container, int signo);
/* Of its living processes and of those that have ended. */
nanos container_cpu_time(struct container *container);
/* What its processes have in memory. */
uint64_t container_memory(struct container *container);
/* Kills its largest process if it is over its own limit. Cheap unless the sandbox has grown. */
void container_check_memory(struct container *container);
