/* Turns E2B's network settings into rules that allow no more than the server's do. */
#include "cli/serve/ceiling.h"
#include "cli/warden/rules.h"

#define ALL_TRAFFIC "0.0.0.0/0"
#define MOST_RULES 256

struct json_object *network_wanted(struct request *request, struct json_object *network)
{
	static const char *const lists[] = { "allowOut", "denyOut" };
	struct json_object *wanted = json_object_new_object();
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		struct json_object *list = want_texts(request, network, lists[i], json_type_array);
		if (array_length(list) > MOST_RULES)
			refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' may have %d rules", lists[i], MOST_RULES);
		else if (list)
			json_object_object_add(wanted, lists[i], json_copy(list));
	}
	put_bool(wanted, "allowInternetAccess", want_bool(request, request->body, "allow_internet_access", true));
	return wanted;
}

/* It stands for the host's loopback too, which no wildcard does. */
static bool is_localhost(const struct rule *rule)
{
	return rule->kind == RULE_NAME && strcmp(rule->name, "localhost") == 0;
}

static bool is_below(const char *name, const char *parent)
{
	size_t length = strlen(name), suffix = strlen(parent);
	return length > suffix && name[length - suffix - 1] == '.' && strcmp(name + length - suffix, parent) == 0;
}

/* Whether `outer` allows every host that `inner` does. Ports are left aside. */
static bool hosts_are_within(const struct rule *inner, const struct rule *outer)
{
	if (inner->kind == RULE_BLOCK) {
		bool holds = outer->kind == RULE_BLOCK && inner->prefix_length >= outer->prefix_length &&
			     ip_in_prefix(inner->first, outer->first, outer->prefix_length);
		if (block_is_private(inner->first, inner->prefix_length))
			return holds && block_is_private(outer->first, outer->prefix_length);
		return holds || outer->kind == RULE_ANYTHING;
	}
	if (outer->kind == RULE_ANYTHING)
		return !is_localhost(inner);
	if (inner->kind == RULE_ANYTHING || outer->kind == RULE_BLOCK)
		return false;
	return (inner->kind == outer->kind && strcmp(inner->name, outer->name) == 0) ||
	       (outer->kind == RULE_BELOW_NAME && is_below(inner->name, outer->name));
}

static void add_text(struct json_object *list, const char *text)
{
	json_object_array_add(list, json_object_new_string(text));
}

static void add_rule(struct json_object *list, const struct rule *rule, uint16_t lowest, uint16_t highest)
{
	struct host_text address = address_text(rule->first);
	AUTO_MEMORY char *host =
		rule->kind == RULE_BLOCK
			? format_string(ip_is_v4(rule->first) ? "%s/%u" : "[%s/%u]", address.text, rule->prefix_length)
		: rule->kind == RULE_ANYTHING ? format_string("*")
					      : format_string("%s%s", rule->kind == RULE_NAME ? "" : "*.", rule->name);
	AUTO_MEMORY char *text = format_string("%s:%u-%u", host, lowest, highest);
	add_text(list, text);
}

/* Adds the rule at each range of its ports that the server allows. False if there is none. */
static bool add_allowed_part(struct json_object *list, const struct rule *rule, struct rule_list allowed)
{
	size_t before = array_length(list);
	for (uint32_t i = 0; i < allowed.count; i++) {
		const struct rule *outer = &allowed.items[i];
		uint16_t lowest = max(rule->lowest_port, outer->lowest_port);
		uint16_t highest = min(rule->highest_port, outer->highest_port);
		if (lowest <= highest && hosts_are_within(rule, outer))
			add_rule(list, rule, lowest, highest);
	}
	return array_length(list) > before;
}

/* A preset and localhost each give several. */
static bool parse_wanted(struct request *request, const char *text, struct rules *rules)
{
	*rules = (struct rules){ 0 };
	if (text[0] == '@' && !preset_find(text))
		return refuse(request, MHD_HTTP_BAD_REQUEST, "there is no preset %s", text);
	AUTO_MEMORY char *fault = (char *)rules_parse((struct strings){ &text, 1 }, (struct strings){ 0 }, rules);
	return !fault || refuse(request, MHD_HTTP_BAD_REQUEST, "the rule %s", fault + strlen("--allow "));
}

static void add_wanted(struct request *request, struct json_object *allow, const char *text, struct rule_list allowed)
{
	struct rules rules;
	bool is_allowed = parse_wanted(request, text, &rules);
	for (uint32_t i = 0; is_allowed && i < rules.allow.count; i++)
		is_allowed = add_allowed_part(allow, &rules.allow.items[i], allowed);
	if (!is_allowed)
		refuse(request, MHD_HTTP_FORBIDDEN, "the server's policy does not allow %s; its --allow would have to",
		       text);
	rules_free(&rules);
}

static const char *text_at(struct json_object *list, size_t index)
{
	return json_object_get_string(json_object_array_get_idx(list, index)) ?: "";
}

/* A secret allows its host, whatever the list of allowed ones says. */
static void deny_unwanted_secrets(struct json_object *deny, struct json_object *wanted)
{
	for (uint32_t i = 0; i < ceiling.egress.secrets.count; i++) {
		const char *host = strchr(ceiling.egress.secrets.items[i], '@') + 1;
		struct rule own, rule;
		bool is_wanted = false;
		rule_parse(cursor_of_text(host), &own);
		for (size_t j = 0; j < array_length(wanted); j++)
			is_wanted |=
				!rule_parse(cursor_of_text(text_at(wanted, j)), &rule) && hosts_are_within(&own, &rule);
		if (!is_wanted)
			add_text(deny, host);
	}
}

static struct rules rules_of_server(void)
{
	struct strings allow = strings_of(ceiling.egress.allow.items, ceiling.egress.allow.count);
	for (uint32_t i = 0; i < ceiling.egress.secrets.count; i++)
		strings_add(&allow, strchr(ceiling.egress.secrets.items[i], '@') + 1);
	struct rules rules;
	rules_parse(allow, (struct strings){ 0 }, &rules);
	free(allow.items);
	return rules;
}

static struct json_object *new_list(struct strings texts)
{
	struct json_object *list = json_object_new_array();
	for (uint32_t i = 0; i < texts.count; i++)
		add_text(list, texts.items[i]);
	return list;
}

bool network_rules(struct request *request, struct json_object *wanted, struct json_object *policy)
{
	struct json_object *allow_out = member(wanted, "allowOut"), *deny_out = member(wanted, "denyOut");
	struct json_object *deny = new_list(ceiling.egress.deny);
	/* In E2B, `allowOut` makes exceptions to a denial of everything, and otherwise adds nothing. */
	bool is_closed = !bool_member(wanted, "allowInternetAccess");
	for (size_t i = 0; i < array_length(deny_out); i++) {
		struct rules rules = { 0 };
		if (strcmp(text_at(deny_out, i), ALL_TRAFFIC) == 0)
			is_closed = true;
		else if (parse_wanted(request, text_at(deny_out, i), &rules))
			add_text(deny, text_at(deny_out, i));
		rules_free(&rules);
	}
	AUTO_JSON *exceptions = json_object_new_array();
	struct rules server = rules_of_server();
	for (size_t i = 0; i < array_length(allow_out); i++)
		add_wanted(request, exceptions, text_at(allow_out, i), server.allow);
	rules_free(&server);
	if (is_closed)
		deny_unwanted_secrets(deny, allow_out);
	json_object_object_add(policy, "allow", is_closed ? TAKE(exceptions) : new_list(ceiling.egress.allow));
	json_object_object_add(policy, "deny", deny);
	return !request->has_failed;
}
