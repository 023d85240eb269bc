/* The flags that make a policy. They go on top of --policy's file: they replace its values, and add to its lists. */
#include "cli/ending.h"
#include "cli/policy/setting.h"

static struct strings given[SETTING_LIMIT], files;

static struct strings *given_for(const struct setting *setting)
{
	return &given[setting - policy_settings];
}

/* The order of --hide and --show matters, so they share the list of the first, each after its tag. */
static struct flag flag_of(const struct setting *setting)
{
	static const char tags[] = { [SETTING_HIDE] = RULE_HIDE, [SETTING_SHOW] = RULE_SHOW };
	bool is_show = setting->kind == SETTING_SHOW, is_rule = is_show || setting->kind == SETTING_HIDE;
	return (struct flag){
		setting->name,
		setting->letter,
		FLAG_VALUE,
		setting->value_name,
		setting->help,
		.values = given_for(is_show ? setting - 1 : setting),
		.tag = (char)(is_rule ? tags[setting->kind] : 0),
	};
}

const struct flag *policy_flags(const struct flag *others)
{
	struct flag *table = NULL;
	size_t rows = 0;
	for_each_setting(setting)
		APPEND(table, rows) = flag_of(setting);
	APPEND(table, rows) =
		(struct flag){ "policy",	0, FLAG_VALUE, "FILE", "these settings as JSON; flags go on top",
			       .values = &files };
	for (; others && others->name; others++)
		APPEND(table, rows) = *others;
	APPEND(table, rows) = (struct flag){ 0 };
	return table;
}

static void apply_flag(const struct setting *setting, struct policy *policy)
{
	const struct strings *values = given_for(setting);
	for (uint32_t i = 0; i < values->count; i++) {
		if (setting->kind == SETTING_HIDE)
			strings_add(&policy->rules, values->items[i]);
		else
			setting_apply(setting, policy, values->items[i], format_string("--%s", setting->name),
				      current_folder());
	}
}

static bool is_given(const char *name)
{
	return given_for(setting_find(name, ""))->count > 0;
}

struct policy policy_from_flags(void)
{
	/* First of all, so that it tells of a mistake in the rest. */
	struct policy early = { 0 }, policy = { 0 };
	apply_flag(setting_find("report", ""), &early);
	ending_open_report(early.report);

	for (uint32_t i = 0; i < files.count; i++)
		policy_add_file(&policy, files.items[i]);
	if (is_given("rootfs") || is_given("image"))
		policy.rootfs = policy.image = NULL;
	ending_open_report(early.report ?: policy.report);
	for_each_setting(setting)
		apply_flag(setting, &policy);
	return policy;
}
