/* The server's policy and its templates. */
#include "cli/serve/ceiling.h"

#include <sha2.h>

#include "cli/globals.h"
#include "cli/image/ref.h"
#include "cli/paths.h"
#include "cli/view.h"
#include "cli/warden/client.h"

struct policy ceiling;

/* Each thread parses its own copy of a policy. */
static struct root {
	const char *name, *policy;
	char digest[CEILING_DIGEST_SIZE];
} * roots;
static size_t root_count;
static const char *for_copy;

static const struct root *root_named(const char *name)
{
	for (size_t i = 0; i < root_count; i++)
		if (strcmp(roots[i].name, name) == 0)
			return &roots[i];
	return NULL;
}

static void add_root(const char *name, const struct policy *policy)
{
	if (!name[0] || root_named(name))
		die("--template: the name '%s' is empty or taken; choose another", name);
	struct root root = { name, json_text(policy_to_json(policy), false), "" };
	SHA256Data((const uint8_t *)root.policy, strlen(root.policy), root.digest);
	APPEND(roots, root_count) = root;
}

/* Sandboxes start in /, so that none is given the server's folder. No path may depend on that. */
static const char *absolute_image(const char *image)
{
	bool is_id = !image || is_digest(image) || (image[0] && !image[strspn(image, HEX_DIGITS)]);
	struct image_ref ref = is_id ? (struct image_ref){ 0 } : ref_parse(image);
	return ref.path ? ref.name : image;
}

static void add_template(const char *spec, struct policy policy)
{
	const char *equals = strchr(spec, '='), *image = equals ? equals + 1 : spec;
	policy.image = absolute_image(image);
	policy.rootfs = NULL;
	add_root(format_string("%.*s", (int)strcspn(spec, "="), spec), &policy);
}

static struct strings absolute_rules(struct strings rules, const char *key_file)
{
	const struct view view = { .cwd = current_folder(), .home = user_of_caller().home };
	struct strings absolute = { 0 };
	for (uint32_t i = 0; i < rules.count; i++) {
		const char *rule = rules.items[i], *path = view_rule_path(&view, rule + 1);
		strings_add(&absolute, path ? format_string("%c%s", rule[0], path) : rule);
	}
	const char *key = key_file ? realpath(key_file, NULL) : NULL;
	if (key && !is_kernel_path(key))
		strings_add(&absolute, format_string("%c%s", RULE_HIDE, key));
	return absolute;
}

void ceiling_init(struct policy policy, struct strings templates, const char *key_file)
{
	if (policy.egress.published.count || policy.diff || policy.report)
		die("sandboxes cannot share one --publish, --diff or --report; leave it out");
	if (globals.network && !is_listed(globals.network, "none"))
		die("kordon serve gives no sandbox --network %s; name hosts with --allow", globals.network);
	egress_check(&policy.egress);
	ceiling = policy;
	policy.image = absolute_image(policy.image);
	policy.rules = absolute_rules(policy.rules, key_file);
	policy.egress.allow = policy.egress.deny = (struct strings){ 0 };
	policy.limits.timeout = 0;
	for_copy = json_text(policy_to_json(&(struct policy){ .egress = policy.egress }), false);
	add_root(BASE_TEMPLATE, &policy);
	for (uint32_t i = 0; i < templates.count; i++)
		add_template(templates.items[i], policy);
}

struct json_object *ceiling_policy(const char *template)
{
	const struct root *root = root_named(template);
	return root ? json_tokener_parse(root->policy) : NULL;
}

void ceiling_digest(const char *template, char digest[CEILING_DIGEST_SIZE])
{
	const struct root *root = root_named(template);
	digest[0] = '\0';
	if (root)
		memcpy(digest, root->digest, CEILING_DIGEST_SIZE);
}

bool ceiling_admits(struct request *request, struct json_object *record)
{
	const struct root *root = root_named(text_member(record, "root", ""));
	return (root && strcmp(root->digest, text_member(record, "ceiling", "")) == 0) ||
	       refuse(request, MHD_HTTP_FORBIDDEN,
		      "it was made when the server had another policy, which a copy would inherit; start from a "
		      "template");
}

struct json_object *ceiling_policy_for_copy(void)
{
	return json_tokener_parse(for_copy);
}
