/* The contents of the orders that tell a warden of the policy. */
#pragma once

#include "cli/policy/policy.h"

struct json_object *warden_plan(const struct policy *policy);
struct json_object *warden_rules(const struct egress_policy *egress);
/* What is wrong with the caller's HTTPS_PROXY, or NULL. */
const char *warden_proxy_fault(void);
