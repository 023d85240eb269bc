/* The cgroup around a sandbox: a folder in each of the host's hierarchies, or a scope of systemd's. */
#pragma once

#include "cli/oci/resources.h"
#include "cli/oci/state.h"

/* Chooses the place that linux.cgroupsPath asks for, and notes it in the record. Makes nothing yet. */
void cgroup_plan(struct state *state, struct field platform);
/* Makes the cgroup and forks, with the child inside it. */
int cgroup_fork(struct state *state, struct field resources);
void cgroup_update(const struct state *state, struct field resources);
/* Waits a little for its last processes to go. */
void cgroup_remove(const struct state *state);

/* systemd.c. These die on failure. */

struct scope {
	const char *slice, *unit;
};

struct scope scope_named(struct field cgroups_path, const char *id);
/* Returns when this process is in it. */
void scope_enter(const struct scope *scope, const struct cgroup_settings *settings);
void scope_update(const char *unit, const struct cgroup_settings *settings);
