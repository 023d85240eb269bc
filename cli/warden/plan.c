/* Writes the warden's plan. It has no environment, so what it needs of the caller's goes in here too. */
#include "cli/warden/plan.h"

#include <stdlib.h>

#include "cli/warden/proxy.h"
#include "cli/warden/secret_plan.h"

static const char *variable(const char *lower_case, const char *upper_case)
{
	const char *value = getenv(lower_case);
	return value && *value ? value : getenv(upper_case) ?: "";
}

const char *warden_proxy_fault(void)
{
	struct proxy proxy;
	const char *url = variable("https_proxy", "HTTPS_PROXY"), *fault = *url ? proxy_parse(url, "", &proxy) : NULL;
	return fault ? format_string("HTTPS_PROXY: %s; write http://[USER:PASSWORD@]HOST:PORT, or unset it", fault)
		     : NULL;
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
	put_text(plan, "https_proxy", variable("https_proxy", "HTTPS_PROXY"));
	put_text(plan, "no_proxy", variable("no_proxy", "NO_PROXY"));
	return plan;
}
