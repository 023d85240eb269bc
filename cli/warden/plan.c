/* Writes the warden's plan. It has no environment, so what it needs of the caller's goes in here too. */
#include "cli/warden/plan.h"

#include <stdlib.h>

#include "cli/warden/secret_plan.h"

static void put_variable(struct json_object *object, const char *lower_case, const char *upper_case)
{
	const char *value = getenv(lower_case);
	value = value && *value ? value : getenv(upper_case);
	if (value && *value)
		put_text(object, lower_case, value);
}

struct json_object *warden_rules(const struct egress_policy *egress)
{
	struct json_object *rules = json_object_new_object();
	put_strings(rules, "allow", secrets_allow_list(egress));
	put_strings(rules, "deny", egress->deny);
	return rules;
}

struct json_object *warden_plan(const struct policy *policy)
{
	const struct egress_policy *egress = &policy->egress;
	struct json_object *plan = warden_rules(egress);
	put_strings(plan, "hosts", egress->hosts);
	put_strings(plan, "resolvers", egress->resolvers);
	put_strings(plan, "published", egress->published);
	put_number(plan, "bandwidth", egress->bandwidth);
	put_variable(plan, "https_proxy", "HTTPS_PROXY");
	put_variable(plan, "http_proxy", "HTTP_PROXY");
	put_variable(plan, "no_proxy", "NO_PROXY");
	return plan;
}
