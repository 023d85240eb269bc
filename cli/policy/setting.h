/* The one table of settings, from which the flags, the keys of a policy file and the annotations all come. */
#pragma once

#include "cli/policy/policy.h"

/* Those from SETTING_LIST on may be given more than once. */
enum setting_kind {
	SETTING_TEXT,
	SETTING_PATH,
	SETTING_IMAGE,
	SETTING_TIME,
	SETTING_SIZE,
	SETTING_COUNT,
	SETTING_VIOLATION,
	SETTING_LIST,
	SETTING_PATHS,
	SETTING_VOLUMES,
	SETTING_HIDE,
	SETTING_SHOW,
	SETTING_VARIABLES,
	SETTING_VARIABLE_FILES,
};

struct setting {
	const char *name;
	char letter;
	enum setting_kind kind;
	size_t offset; /* in struct policy */
	const char *value_name, *help;
	uint64_t lowest, highest; /* of a size or count */
};

/* They are applied in this order. The last row has no name. */
extern const struct setting policy_settings[];
#define for_each_setting(setting) for (const struct setting *setting = policy_settings; setting->name; setting++)

extern const char *const violation_names[VIOLATION_SNAPSHOT + 1];

static inline bool setting_is_list(const struct setting *setting)
{
	return setting->kind >= SETTING_LIST;
}

/* Sets it, or adds to it. `label` names it in messages, and relative paths start at `folder`. */
void setting_apply(const struct setting *setting, struct policy *policy, const char *text, const char *label,
		   const char *folder);
