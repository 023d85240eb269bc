/* linux.resources: the limits that the sentry enforces, and the settings of the cgroup around it.
 * A zero or missing value leaves a limit as it is, and -1 lifts it. */
#pragma once

#include "cli/oci/field.h"

#define NO_TASK_LIMIT UINT32_MAX

/* Each is 0 if it is not set. */
struct inner_limits {
	uint64_t memory;
	uint32_t tasks, cpus;
};

struct inner_limits resources_inside(struct field resources);

struct cgroup_setting {
	const char *file, *value;
	bool optional; /* the host may lack the file */
	bool enforced_inside;
	const char *property; /* systemd's name for it, or NULL */
	uint64_t number; /* that property's value */
};

struct cgroup_settings {
	struct cgroup_setting *items;
	uint32_t count;
};

/* For cgroups version 2 if `unified`, else version 1. */
struct cgroup_settings resources_outside(struct field resources, bool unified);
