/* Parses rules and applies them. */
#include "cli/warden/rules.h"

#include <stdlib.h>

#define ANY_PORT 0

const char no_rule_allows[] = "not allowed";
static const char denied[] = "denied by a rule";

/* Leaves what comes before `separator` in `text`. */
static bool cut_at(struct cursor *text, char separator, struct cursor *rest)
{
	const uint8_t *found = text->left ? memchr(text->pos, separator, text->left) : NULL;
	if (!found)
		return false;
	*rest = (struct cursor){ found + 1, text->left - (size_t)(found + 1 - text->pos) };
	text->left = (size_t)(found - text->pos);
	return true;
}

static bool is_star(struct cursor text)
{
	return text.left == 1 && text.pos[0] == '*';
}

static bool parse_ports(struct cursor text, struct rule *rule)
{
	struct cursor last = text;
	uint64_t lowest, highest;
	if (is_star(text))
		return true;
	cut_at(&text, '-', &last);
	if (!decimal_parse(text, UINT16_MAX, &lowest) || !decimal_parse(last, UINT16_MAX, &highest))
		return false;
	rule->lowest_port = (uint16_t)lowest;
	rule->highest_port = (uint16_t)highest;
	return lowest > 0 && lowest <= highest;
}

static bool parse_block(struct cursor text, struct rule *rule)
{
	struct cursor length;
	if (text.left > 2 && text.pos[0] == '[' && text.pos[text.left - 1] == ']')
		text = (struct cursor){ text.pos + 1, text.left - 2 };
	bool has_length = cut_at(&text, '/', &length);
	if (!address_parse(text, &rule->first))
		return false;
	uint64_t unused_bits = ip_is_v4(rule->first) && memchr(text.pos, ':', text.left) ? IP_MAPPED_BITS : 0;
	uint64_t bits = ip_full_length(rule->first) + unused_bits;
	if (has_length && (!decimal_parse(length, bits, &bits) || bits < unused_bits))
		return false;
	rule->kind = RULE_BLOCK;
	rule->prefix_length = (uint8_t)(bits - unused_bits);
	return true;
}

const char *rule_parse(struct cursor text, struct rule *rule)
{
	struct cursor host, ports;
	*rule = (struct rule){ .kind = RULE_NAME, .lowest_port = 1, .highest_port = UINT16_MAX };
	if (text.left && memmem(text.pos, text.left, "://", strlen("://")))
		return "that is a URL; give only its host, as in example.com:443";
	if (host_split(text, &host, &ports) && !parse_ports(ports, rule))
		return "the port must be a number from 1 to 65535, or a range like 8000-8100";
	if (is_star(host)) {
		rule->kind = RULE_ANYTHING;
		return NULL;
	}
	if (parse_block(host, rule))
		return NULL;
	if (host.left > 2 && memcmp(host.pos, "*.", 2) == 0 && cursor_skip(&host, 2))
		rule->kind = RULE_BELOW_NAME;
	return name_parse(host, rule->name) ? NULL
					    : "write a name in ASCII, *.name, an address or a block like 10.0.0.0/8, "
					      "and then :PORT if you like";
}

static const char *add_rule(struct rule_list *list, struct cursor text)
{
	struct rule rule;
	const char *fault = rule_parse(text, &rule);
	if (fault)
		return fault;
	APPEND(list->items, list->count) = rule;
	/* A guest looks this one up by itself. */
	if (rule.kind != RULE_NAME || strcmp(rule.name, "localhost") != 0)
		return NULL;
	const struct ip_address loopbacks[] = { ip_loopback(AF_INET), ip_loopback(AF_INET6) };
	for (size_t i = 0; i < ARRAY_SIZE(loopbacks); i++) {
		rule.kind = RULE_BLOCK;
		rule.first = loopbacks[i];
		rule.prefix_length = ip_full_length(rule.first);
		APPEND(list->items, list->count) = rule;
	}
	return NULL;
}

static const char *add_preset(struct rule_list *list, const char *name)
{
	const char *words = preset_find(name), *fault = NULL;
	if (!words)
		return format_string("there is no such preset; choose from %s", preset_names());
	for (struct cursor word = cursor_of_text(words), rest; word.left && !fault; word = rest) {
		if (!cut_at(&word, ' ', &rest))
			rest.left = 0;
		fault = add_rule(list, word);
	}
	return fault;
}

static const char *parse_list(struct strings texts, const char *flag, struct rule_list *list)
{
	for (uint32_t i = 0; i < texts.count; i++) {
		const char *text = texts.items[i];
		const char *fault = text[0] == '@' ? add_preset(list, text) : add_rule(list, cursor_of_text(text));
		if (fault)
			return format_string("%s %s: %s", flag, text, fault);
	}
	return NULL;
}

const char *rules_parse(struct strings allow, struct strings deny, struct rules *rules)
{
	*rules = (struct rules){ 0 };
	return parse_list(allow, "--allow", &rules->allow) ?: parse_list(deny, "--deny", &rules->deny);
}

void rules_free(struct rules *rules)
{
	free(rules->allow.items);
	free(rules->deny.items);
	*rules = (struct rules){ 0 };
}

#define for_each_rule(rule, list) \
	for (const struct rule *rule = (list).items; (rule) && (rule) < (list).items + (list).count; (rule)++)

static bool has_port(const struct rule *rule, uint16_t port)
{
	return port == ANY_PORT || (port >= rule->lowest_port && port <= rule->highest_port);
}

static bool has_name(const struct rule *rule, const char *name)
{
	if (rule->kind != RULE_BELOW_NAME)
		return rule->kind == RULE_ANYTHING || (rule->kind == RULE_NAME && strcmp(rule->name, name) == 0);
	size_t length = strlen(name), suffix = strlen(rule->name);
	return length > suffix && name[length - suffix - 1] == '.' && strcmp(name + length - suffix, rule->name) == 0;
}

static bool has_address(const struct rule *rule, struct ip_address address)
{
	return rule->kind == RULE_ANYTHING ||
	       (rule->kind == RULE_BLOCK && ip_in_prefix(address, rule->first, rule->prefix_length));
}

static bool lists_name(struct rule_list list, const char *name, uint16_t port)
{
	for_each_rule(rule, list)
		if (has_port(rule, port) && has_name(rule, name))
			return true;
	return false;
}

/* A wide block such as 0.0.0.0/0 is not meant to open the private ones that lie in it. */
static bool allows_address(const struct rules *rules, struct ip_address address, uint16_t port)
{
	bool is_private = address_is_private(address);
	for_each_rule(rule, rules->allow)
		if (has_port(rule, port) && has_address(rule, address) &&
		    (!is_private || (rule->kind == RULE_BLOCK && block_is_private(rule->first, rule->prefix_length))))
			return true;
	return false;
}

/* Linux takes "any" for loopback. */
static bool denies_address(const struct rules *rules, struct ip_address address, uint16_t port)
{
	struct ip_address reached = ip_is_any(address) ? ip_loopback(ip_family(address)) : address_behind(address);
	for_each_rule(rule, rules->deny)
		if (has_port(rule, port) && (has_address(rule, address) || has_address(rule, reached)))
			return true;
	return false;
}

/* The first port from this one on at which the name is not denied, or one past the last. */
static uint32_t first_open_port(const struct rules *rules, const char *name, uint32_t port)
{
	for (uint32_t before = 0; before != port;) {
		before = port;
		for_each_rule(rule, rules->deny)
			if (port <= UINT16_MAX && has_port(rule, (uint16_t)port) && has_name(rule, name))
				port = rule->highest_port + 1u;
	}
	return port;
}

const char *rules_refuse_lookup(const struct rules *rules, const char *name)
{
	for_each_rule(rule, rules->allow)
		if (has_name(rule, name) && first_open_port(rules, name, rule->lowest_port) <= rule->highest_port)
			return NULL;
	return lists_name(rules->deny, name, ANY_PORT) ? denied : no_rule_allows;
}

const char *rules_refuse_name(const struct rules *rules, const char *name, uint16_t port)
{
	if (lists_name(rules->deny, name, port))
		return denied;
	return port != ANY_PORT && lists_name(rules->allow, name, port) ? NULL : no_rule_allows;
}

const char *rules_refuse(const struct rules *rules, const struct destination *to)
{
	if (to->port == ANY_PORT)
		return no_rule_allows;
	const char *of_name = to->name[0] ? rules_refuse_name(rules, to->name, to->port) : no_rule_allows;
	if (of_name == denied || denies_address(rules, to->address, to->port))
		return denied;
	bool is_listed = allows_address(rules, to->address, to->port);
	if (of_name)
		return is_listed && (!to->name[0] || to->address_is_given) ? NULL : no_rule_allows;
	return is_listed || to->address_is_given || !address_is_private(to->address)
		       ? NULL
		       : "its address is private; allow that address too";
}

const char *rules_refuse_claim(const struct rules *rules, const struct destination *to, struct cursor host)
{
	char name[HOST_SIZE];
	bool is_name = name_parse(host, name);
	if (!to->name[0])
		return is_name && lists_name(rules->deny, name, to->port) ? denied : NULL;
	return is_name && strcmp(name, to->name) == 0 ? NULL : "not the host that was dialled";
}

bool rules_list_address(const struct rules *rules, struct ip_address address)
{
	return allows_address(rules, address, ANY_PORT);
}

bool rules_list_loopback(const struct rules *rules, int family)
{
	for_each_rule(rule, rules->allow)
		if (rule->kind == RULE_BLOCK && ip_is_loopback(rule->first) && ip_family(rule->first) == family)
			return true;
	return false;
}

bool rule_list_covers(struct rule_list list, const struct destination *to)
{
	for_each_rule(rule, list) {
		bool has_all_ports = rule->lowest_port == 1 && rule->highest_port == UINT16_MAX;
		if ((to->port == ANY_PORT ? has_all_ports : has_port(rule, to->port)) &&
		    (to->name[0] ? has_name(rule, to->name) : has_address(rule, to->address)))
			return true;
	}
	return false;
}

struct host_text destination_text(const struct destination *to)
{
	struct host_text address = address_text(to->address);
	return host_port_text(to->name[0] ? to->name : address.text, to->port);
}
