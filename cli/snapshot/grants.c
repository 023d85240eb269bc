/* Decides what a restored sandbox may have of the host. The sentry takes that only from its boot message, so whatever
 * a snapshot's state holds, it gets no more than is settled here. */
#include <stdlib.h>

#include "cli/budget.h"
#include "cli/globals.h"
#include "cli/image/image.h"
#include "cli/named/plan.h"
#include "cli/paths.h"
#include "cli/snapshot/snapshot.h"
#include "cli/view.h"

/* Keys of a policy. Those in none of these lists say how the view was planned, and are never taken from elsewhere. */
#define OF_NETWORK "allow add-host dns ca-file publish secret"
#define OF_HOST_FILES "diff report audit audit-key"
#define ONLY_RESTRICT "deny bandwidth timeout idle-timeout cpu-time cpus max-output on-violation"
#define OF_BUDGET "memory disk pids"

/* The flags that the user has yet to give. */
static const char *lacking = "";

static void lack(const char *flag, const char *value)
{
	lacking = format_string("%s %s %s", lacking, flag, value);
}

static void lack_setting(const char *key, struct field value)
{
	const char *flag = format_string("--%s", key);
	if (!json_object_is_type(value.value, json_type_array))
		lack(flag, json_object_get_string(value.value) ?: "");
	else
		for_each_item(item, value)
			lack(flag, field_string(item, ""));
}

/* A flag replaces what the snapshot has, except that denials add up. */
static struct policy merged_policy(struct field recorded, const struct policy *given, bool is_trusted)
{
	struct field merged = { policy_to_json(given), recorded.file, recorded.name, 0 };
	struct strings keys = field_keys(recorded);
	for (uint32_t i = 0; i < keys.count; i++) {
		const char *key = keys.items[i];
		struct field value = field_of(recorded, key), own = field_of(merged, key);
		if (own.value && is_listed(key, "deny"))
			for_each_item(rule, value)
				json_object_array_add(own.value, json_object_get(rule.value));
		if (own.value || (is_listed(key, OF_NETWORK) && is_listed(globals.network, "none")))
			continue;
		if (is_trusted || is_listed(key, ONLY_RESTRICT " " OF_BUDGET))
			put_field(merged.value, key, value);
		else if (is_listed(key, OF_NETWORK " " OF_HOST_FILES))
			lack_setting(key, value);
	}
	return policy_from_json(merged, "/");
}

static void check_budget(const struct limit_policy *asked, const struct limit_policy *given)
{
	struct boot_settings allowed = { 0 };
	budget_apply(given, &allowed);
	if (asked->memory > allowed.memory_limit && !given->memory)
		lack("--memory", size_text(asked->memory));
	if (asked->pids > allowed.max_tasks)
		lack("--pids", format_string("%u", asked->pids));
}

static const struct boot_node *tree_at(const struct boot_message *message, const char *path)
{
	for (const struct boot_node *node = message->nodes + message->node_count; node-- > message->nodes;)
		if (node_is_tree(node) && strcmp(node->path, path) == 0)
			return node;
	return NULL;
}

/* Where a flag, and not a default, puts a tree. */
static struct strings places_named_by(const struct policy *given)
{
	struct strings places = { 0 };
	for (uint32_t i = 0; i < given->volumes.count; i++) {
		const char *place = strchr(given->volumes.items[i], ':') + 1;
		strings_add(&places, path_from("/", format_string("%.*s", (int)strcspn(place, ":"), place)));
	}
	if (given->rootfs || given->image)
		strings_add(&places, "/");
	return places;
}

static void lack_tree(const struct boot_node *node)
{
	static const char *const modes[] = { [NODE_COW] = "cow", [NODE_READ_ONLY] = "ro", [NODE_SHARED] = "rw" };
	if (strcmp(node->path, "/") == 0)
		lack("--rootfs", node->source);
	else
		lack("-v", format_string("%s:%s:%s", node->source, node->path, modes[node->is.kind]));
}

/* A tree comes from where the user says, so a snapshot can move to a host that has it elsewhere. */
static void settle_trees(struct boot_message *message, const struct boot_message *allowed, const struct policy *given,
			 bool is_trusted)
{
	struct strings named = places_named_by(given);
	for (uint32_t i = 0; i < named.count; i++)
		if (!tree_at(message, named.items[i]))
			die("the snapshot has no host folder at %s, and a mount cannot be added; leave that flag out",
			    named.items[i]);
	for (struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++) {
		node->is.is_project &= node_is_tree(node);
		if (!node_is_tree(node) || (is_trusted && !strings_hold(named, node->path)))
			continue;
		const struct boot_node *offered = tree_at(allowed, node->path);
		if (!offered || offered->is.kind != node->is.kind) {
			lack_tree(node);
			continue;
		}
		node->source = offered->source;
		node->is.is_file = offered->is.is_file;
		node->is.is_shallow = offered->is.is_shallow;
		node->is.is_project = offered->is.is_project;
	}
}

/* The last rule that matches decides, so what a snapshot from elsewhere adds may only hide. */
static struct strings settled_rules(struct strings recorded, struct strings allowed, bool is_trusted)
{
	struct strings first = is_trusted ? recorded : allowed, second = is_trusted ? allowed : recorded;
	struct strings rules = strings_of(first.items, first.count);
	for (uint32_t i = 0; i < second.count; i++) {
		const char *rule = second.items[i];
		if (strings_hold(first, rule))
			continue;
		if (is_trusted || rule[0] == RULE_HIDE)
			strings_add(&rules, rule);
		else
			lack("--show", rule + (rule[0] != '\0'));
	}
	return rules;
}

/* A --hide may name a host path in a mount that only the snapshot knows of. */
static void hide_in_trees(struct boot_message *message, const char *path)
{
	for (const struct boot_node *node = message->nodes; node < message->nodes + message->node_count; node++) {
		const char *rest = path && node_is_tree(node) ? path_below(path, node->source) : NULL;
		if (rest && *rest)
			strings_add(&message->rules, format_string("%c%s", RULE_HIDE, path_from(node->path, rest)));
	}
}

static void hide_as_given(struct boot_message *message, struct strings rules)
{
	const struct view view = { .cwd = current_folder(), .home = user_of_caller().home };
	for (uint32_t i = 0; i < rules.count; i++) {
		const char *path = rules.items[i][0] == RULE_HIDE ? view_rule_path(&view, rules.items[i] + 1) : NULL;
		hide_in_trees(message, path);
		hide_in_trees(message, path ? realpath(path, NULL) : NULL);
	}
}

static void settle_view(struct boot_message *message, const struct policy *given, bool is_trusted)
{
	struct boot_message allowed = { 0 };
	policy_plan(given, message->argv, &allowed);
	settle_trees(message, &allowed, given, is_trusted);
	message->rules = settled_rules(message->rules, allowed.rules, is_trusted);
	if (is_trusted)
		hide_as_given(message, given->rules);
}

struct grants grants_for(const struct snapshot *snapshot, const struct policy *given, bool trusts)
{
	bool is_trusted = snapshot->is_own || trusts;
	if (given->environment.count || given->workdir || given->user)
		die("restored processes keep their user, folder and environment; give -u, -w and -e to kordon exec");
	struct grants grants = { .policy = merged_policy(field_of(snapshot->manifest, "policy"), given, is_trusted) };
	grants.message = plan_from_json(field_of(snapshot->manifest, "plan"));
	struct boot_message *message = &grants.message;
	if (!is_trusted)
		check_budget(&grants.policy.limits, &given->limits);
	if (!is_trusted || given->rootfs || given->image || given->volumes.count || given->rules.count)
		settle_view(message, given, is_trusted);
	if (globals.network)
		message->settings.host_network = is_listed(globals.network, "host");
	else if (message->settings.host_network && !is_trusted)
		lack("--network", "host");
	if (lacking[0] && is_trusted)
		die("a mount must keep the mode that it had in the snapshot; give%s", lacking);
	if (lacking[0])
		die("the snapshot was made elsewhere, and asks for more than a sandbox gets by default; "
		    "allow that with --trust, or with%s",
		    lacking);
	budget_apply(&grants.policy.limits, &message->settings);
	image_hold(node_is_tree(&message->nodes[0]) ? message->nodes[0].source : NULL);
	return grants;
}
