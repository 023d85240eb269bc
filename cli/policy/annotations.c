/* A policy in an OCI container's annotations. Whoever writes a pod writes these, and the runtime acts on them with
 * the operator's rights, so a setting that reaches the host needs the operator's leave. */
#include <strings.h>

#include "cli/globals.h"
#include "cli/policy/document.h"
#include "cli/policy/setting.h"

#define PREFIX "dev.kordon."
#define WHOLE_POLICY PREFIX "policy"
#define SEPARATORS ", \t\r\n"

/* A setting that is in neither list is refused. */
static const char for_anyone[] = "timeout cpu-time cpus memory disk pids max-output allow deny bandwidth add-host dns "
				 "on-violation";
static const char for_the_trusted[] = "publish ca-file secret report audit audit-key";

static bool is_trusted(const char *name)
{
	const char *list = globals.trusted_annotations;
	return list && (!list[0] || strstr(format_string(",%s,", list), format_string(",%s,", name)));
}

static void check_leave(const struct setting *setting, const char *key)
{
	if (is_listed(setting->name, for_anyone))
		return;
	if (!is_listed(setting->name, for_the_trusted))
		die("annotation %s: '%s' does not apply to a container; leave it to the engine", key, setting->name);
	if (!is_trusted(setting->name))
		die("annotation %s: '%s' reaches the host, so the runtime needs --trust-annotations=%s for it", key,
		    setting->name, setting->name);
}

static void add_whole(struct policy *policy, const char *text)
{
	struct field json = document_parse(format_string("%s", text), "annotation " WHOLE_POLICY);
	struct strings keys = field_keys(json);
	for (uint32_t i = 0; i < keys.count; i++) {
		const struct setting *setting = policy_key_setting(json, keys.items[i]);
		if (setting)
			check_leave(setting, WHOLE_POLICY);
	}
	policy_add_json(policy, json, NULL);
}

static void add_one(struct policy *policy, const char *key, const char *text)
{
	const char *label = format_string("annotation %s", key);
	const struct setting *setting = setting_find(key + strlen(PREFIX), format_string("unknown %s", label));
	check_leave(setting, key);
	if (!setting_is_list(setting)) {
		setting_apply(setting, policy, text, label, NULL);
		return;
	}
	for (char *rest = format_string("%s", text), *item; (item = strsep(&rest, SEPARATORS));)
		if (item[0])
			setting_apply(setting, policy, item, label, NULL);
}

struct policy policy_from_annotations(struct field annotations)
{
	struct policy policy = { 0 };
	const char *whole = field_string(field_of(annotations, WHOLE_POLICY), NULL);
	if (whole)
		add_whole(&policy, whole);
	struct strings keys = field_keys(annotations);
	for (uint32_t i = 0; i < keys.count; i++) {
		const char *key = keys.items[i];
		if (strncasecmp(key, PREFIX, strlen(PREFIX)) == 0 && strcmp(key, WHOLE_POLICY) != 0)
			add_one(&policy, key, field_string(field_required(field_of(annotations, key)), NULL));
	}
	if (policy.on_violation == VIOLATION_SNAPSHOT && !is_trusted("on-violation"))
		die("a snapshot takes room on the host, so the runtime needs --trust-annotations=on-violation for it");
	return policy;
}
