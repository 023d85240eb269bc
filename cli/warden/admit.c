/* Every name and address that the sentry asks for passes here, before any resolver or server hears of it. A name is
 * checked before it is resolved, and each of its addresses after, so it does not matter what a resolver says, or when.
 */
#include <stdlib.h>

#include "cli/audit/audit.h"
#include "cli/warden/network.h"

static const char not_a_name[] = "not a valid name";

static void answer_lookup(void *context, const struct addresses *addresses, int error)
{
	struct egress_message *answer = context;
	struct host_text texts[MOST_ADDRESSES];
	const char *items[MOST_ADDRESSES + 1] = { 0 };
	for (uint32_t i = 0; i < addresses->count; i++) {
		texts[i] = address_text(addresses->items[i]);
		items[i] = texts[i].text;
	}
	audit_lookup(answer->name, (struct strings){ items, addresses->count });
	answer->error = error;
	link_send(answer, -1);
	free(answer);
}

static const char *refuse_lookup(const char *name)
{
	const char *why = rules_refuse_lookup(&current_rules, name);
	struct addresses given = resolve_given(name);
	for (uint32_t i = 0; why == no_rule_allows && i < given.count; i++)
		if (rules_list_address(&current_rules, given.items[i]))
			why = NULL;
	return why;
}

void admit_lookup(const struct egress_message *request)
{
	struct destination to = { 0 };
	const char *why = name_parse(cursor_of_text(request->name), to.name) ? refuse_lookup(to.name) : not_a_name;
	struct egress_message *answer = warden_alloc(sizeof(*answer));
	*answer = *request;
	if (why) {
		warden_deny(DENIED_LOOKUP, request->name, why);
		answer->error = -ENOENT;
		link_send(answer, -1);
		free(answer);
	} else if (proxy_is_for(&upstream_proxy, &to)) {
		/* Behind a proxy, only the proxy may be able to resolve it. */
		answer_lookup(answer, &(struct addresses){ 0 }, 0);
	} else {
		resolve(to.name, answer_lookup, answer);
	}
}

static void deny(struct admission *admission, const char *why)
{
	warden_deny(DENIED_CONNECTION, destination_text(&admission->to).text, why);
	admission->done(admission, -DENIED_ERROR);
}

static void filter(void *context, const struct addresses *found, int error)
{
	struct admission *admission = context;
	struct destination *to = &admission->to;
	struct addresses *allowed = &admission->addresses;
	const char *why = NULL;
	to->address_is_given = found->are_given;
	for (uint32_t i = 0; i < found->count; i++) {
		to->address = found->items[i];
		const char *refusal = rules_refuse(&current_rules, to);
		why = why ?: refusal;
		if (!refusal)
			allowed->items[allowed->count++] = to->address;
	}
	if (error) {
		admission->done(admission, -EHOSTUNREACH);
	} else if (allowed->count) {
		to->address = allowed->items[0];
		admission->done(admission, 0);
	} else {
		deny(admission, why);
	}
}

void admit(struct admission *admission, const struct egress_message *request, bool is_stream)
{
	struct destination *to = &admission->to;
	*to = (struct destination){ .port = request->flow.remote_port };
	if (request->name[0] && !name_parse(cursor_of_text(request->name), to->name)) {
		warden_deny(DENIED_CONNECTION, request->name, not_a_name);
		admission->done(admission, -DENIED_ERROR);
		return;
	}
	if (!to->name[0])
		to->address = request->flow.remote;
	admission->by_proxy = is_stream && proxy_is_for(&upstream_proxy, to);
	struct addresses known =
		to->name[0] ? resolve_given(to->name) : (struct addresses){ 1, .items = { to->address } };
	const char *why = known.count ? NULL : rules_refuse_name(&current_rules, to->name, to->port);
	if (why)
		deny(admission, why);
	else if (known.count)
		filter(admission, &known, 0);
	else if (admission->by_proxy)
		admission->done(admission, 0);
	else
		resolve(to->name, filter, admission);
}

bool is_still_allowed(const struct admission *admission)
{
	const struct destination *to = &admission->to;
	return !(admission->addresses.count ? rules_refuse(&current_rules, to)
					    : rules_refuse_name(&current_rules, to->name, to->port));
}
