/* The audit log, as the process that keeps a sandbox prepares it. */
#pragma once

#include "cli/policy/policy.h"
#include "sentry/boot/wire.h"

/* Opens the log and the key, puts them out of the guest's reach or dies, and adds to the warden's plan and descriptors.
 * Call it once the view is built. */
void audit_prepare(const struct policy *policy, struct boot_message *message, struct json_object *plan,
		   struct descriptors *for_warden);
