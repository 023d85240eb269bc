/* Pods. The engine's annotations mark one container as a pod's sandbox, and the others as its members.
 * A member has a monitor of its own, and runs in the sandbox's sentry. */
#pragma once

#include "cli/oci/bundle.h"
#include "cli/oci/state.h"

bool pod_is_sandbox(const struct bundle *bundle);
/* The id of the sandbox that the bundle is a member of, or NULL. */
const char *pod_sandbox_id(const struct bundle *bundle);
/* The bundle's linux.resources. A sandbox holds all its members, so it gets the limits of the whole pod. */
struct field pod_resources(const struct bundle *bundle);
/* Refuses what a member asks for that only a whole sandbox can have. */
void pod_check_member(const struct bundle *bundle);
/* A policy is a whole sandbox's too, so a member's annotations may only repeat the pod's. */
void pod_check_policy(const struct bundle *bundle);

/* Puts the member's trees inside the sandbox's walls, notes them in the record, and starts its job.
 * Returns the job's control socket. */
int pod_join(struct state *member, struct boot_message *message, int console);
/* Takes the trees out again, if it is a member. */
void pod_leave(const struct state *member);
