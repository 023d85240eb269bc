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

#define SETTING_LIMIT 64

/* They are applied in this order. The last row has no name. */
extern const struct setting policy_settings[];
#define for_each_setting(setting) for (const struct setting *setting = policy_settings; setting->name; setting++)

extern const char *const violation_names[VIOLATION_SNAPSHOT + 1];

static inline bool setting_is_list(const struct setting *setting)
{
	return setting->kind >= SETTING_LIST;
}

/* Docker's users write --cpus 1.5, which is rounded up. */
static inline bool setting_rounds_up(const struct setting *setting)
{
	return setting->offset == offsetof(struct policy, limits.cpus);
}

/* Sets it, or adds to it. `label` names it in messages, and relative paths start at `folder`, or are
 * refused if that is NULL. */
void setting_apply(const struct setting *setting, struct policy *policy, const char *text, const char *label,
		   const char *folder);
/* '_' may stand for '-'. If there is none, dies with `complaint` and the nearest name. */
const struct setting *setting_find(const char *name, const char *complaint);

/* These put a policy in JSON on top of `policy`. */
void policy_add_json(struct policy *policy, struct field json, const char *folder);
void policy_add_file(struct policy *policy, const char *path);
/* Dies on an unknown key. NULL for those that describe the file itself. */
const struct setting *policy_key_setting(struct field json, const char *key);
