/* A policy as JSON. packaging/policy.schema.json describes the same form. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/paths.h"
#include "cli/policy/document.h"
#include "cli/policy/setting.h"
#include "cli/textfile.h"
#include "cli/warden/secret_plan.h"

#define SHOW_KEY "show"

static _Noreturn void refuse_type(struct field field, const char *wanted)
{
	field_fault(field, "must be %s, not %.40s", wanted, json_text(field.value, false));
}

/* Unlike in a bundle, null does not stand for a missing value. */
static const char *string_of(struct field field)
{
	if (!field.value)
		refuse_type(field, "a string");
	return field_string(field, NULL);
}

/* From 2^52 on, a double has no fraction. */
static bool is_whole(double number)
{
	return number > -0x1p52 && number < 0x1p52 ? number == (double)(int64_t)number : !__builtin_isnan(number);
}

/* As a flag would have it. */
static const char *text_of(const struct setting *setting, struct field field)
{
	bool takes_numbers = setting->kind == SETTING_TIME || setting->kind == SETTING_SIZE ||
			     setting->kind == SETTING_COUNT || setting->offset == offsetof(struct policy, user);
	if (!takes_numbers)
		return string_of(field);
	if (json_object_is_type(field.value, json_type_int))
		return json_text(field.value, false);
	if (json_object_is_type(field.value, json_type_double)) {
		double number = json_object_get_double(field.value);
		if (is_whole(number))
			return format_string("%.0f", number);
		if (setting->kind != SETTING_TIME && !setting_rounds_up(setting))
			refuse_type(field, "a whole number");
		return format_string("%.9f", number);
	}
	if (setting->kind == SETTING_COUNT)
		refuse_type(field, setting_rounds_up(setting) ? "a number" : "a whole number");
	if (!json_object_is_type(field.value, json_type_string))
		refuse_type(field, "a string or a number");
	return string_of(field);
}

static void apply_text(const struct setting *setting, struct policy *policy, struct field field, const char *text,
		       const char *folder)
{
	setting_apply(setting, policy, text, format_string("%s: %s", field.file, field.name), folder);
}

static void apply_item(const struct setting *setting, struct policy *policy, struct field item, const char *folder)
{
	bool is_exception = setting->kind == SETTING_HIDE && json_object_is_type(item.value, json_type_object) &&
			    json_object_object_length(item.value) == 1 && field_of(item, SHOW_KEY).value;
	if (is_exception)
		apply_text(setting_find(SHOW_KEY, ""), policy, item, string_of(field_of(item, SHOW_KEY)), folder);
	else
		apply_text(setting, policy, item, string_of(item), folder);
}

static void apply_variables(const struct setting *setting, struct policy *policy, struct field object)
{
	struct strings names = field_keys(object);
	for (uint32_t i = 0; i < names.count; i++) {
		struct field value = field_of(object, names.items[i]);
		if (strchr(names.items[i], '='))
			field_fault(value, "has '=' in its name");
		apply_text(setting, policy, value, format_string("%s=%s", names.items[i], string_of(value)), NULL);
	}
}

static void apply_field(const struct setting *setting, struct policy *policy, struct field field, const char *folder)
{
	if (!setting_is_list(setting)) {
		apply_text(setting, policy, field, text_of(setting, field), folder);
	} else if (setting->kind == SETTING_VARIABLES && json_object_is_type(field.value, json_type_object)) {
		apply_variables(setting, policy, field);
	} else {
		if (!json_object_is_type(field.value, json_type_array))
			refuse_type(field, "an array of strings");
		for_each_item(item, field)
			apply_item(setting, policy, item, folder);
	}
}

static void check_version(struct field version)
{
	uint64_t number = field_unsigned(version, UINT64_MAX);
	if (number > POLICY_FORMAT)
		field_fault(version, "%" PRIu64 " is newer than this Kordon, which reads %d; upgrade Kordon", number,
			    POLICY_FORMAT);
	if (number == 0)
		refuse_type(version, "1");
}

const struct setting *policy_key_setting(struct field json, const char *key)
{
	if (strcmp(key, "version") == 0)
		check_version(field_of(json, key));
	else if (strcmp(key, "$schema") == 0)
		string_of(field_of(json, key));
	else
		return setting_find(key, format_string("%s: unknown key '%s'", json.file, key));
	return NULL;
}

void policy_add_json(struct policy *policy, struct field json, const char *folder)
{
	/* A newer version explains an unknown key. */
	if (field_of(json, "version").value)
		check_version(field_of(json, "version"));
	struct strings keys = field_keys(json);
	const char *key_of[SETTING_LIMIT] = { 0 };
	for (uint32_t i = 0; i < keys.count; i++) {
		const struct setting *setting = policy_key_setting(json, keys.items[i]);
		if (setting && key_of[setting - policy_settings])
			die("%s: '%s' repeats the key '%s'; give it once", json.file, keys.items[i],
			    key_of[setting - policy_settings]);
		if (setting)
			key_of[setting - policy_settings] = keys.items[i];
	}
	for_each_setting(setting)
		if (key_of[setting - policy_settings])
			apply_field(setting, policy, field_of(json, key_of[setting - policy_settings]), folder);
}

struct policy policy_from_json(struct field json, const char *folder)
{
	struct policy policy = { 0 };
	policy_add_json(&policy, json, folder);
	return policy;
}

void policy_add_file(struct policy *policy, const char *path)
{
	struct field json = document_parse(textfile_read(path, "--policy"), path);
	/* A pipe, as from <(...), lies in no folder. */
	struct stat status;
	const char *real = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? realpath(path, NULL) : NULL;
	policy_add_json(policy, json, real ? path_parent(real) : current_folder());
}

static struct json_object *new_item(const struct setting *setting, const char *text)
{
	if (setting->kind != SETTING_HIDE)
		return json_object_new_string(text);
	if (text[0] == RULE_HIDE)
		return json_object_new_string(text + 1);
	struct json_object *exception = json_object_new_object();
	put_text(exception, SHOW_KEY, text + 1);
	return exception;
}

static struct json_object *new_list(const struct setting *setting, const struct strings *list)
{
	struct json_object *array = list->count ? json_object_new_array() : NULL;
	for (uint32_t i = 0; i < list->count; i++)
		json_object_array_add(array, new_item(setting, list->items[i]));
	return array;
}

/* NULL if it has its default, or another key holds it. */
static struct json_object *new_value(const struct setting *setting, const void *member)
{
	switch (setting->kind) {
	case SETTING_TEXT:
	case SETTING_PATH:
	case SETTING_IMAGE:
		return *(const char *const *)member ? json_object_new_string(*(const char *const *)member) : NULL;
	case SETTING_TIME:
		return *(const nanos *)member ? json_object_new_string(duration_text(*(const nanos *)member)) : NULL;
	case SETTING_SIZE:
		return *(const uint64_t *)member ? json_object_new_string(size_text(*(const uint64_t *)member)) : NULL;
	case SETTING_COUNT:
		return *(const uint32_t *)member ? json_object_new_uint64(*(const uint32_t *)member) : NULL;
	case SETTING_VIOLATION: {
		enum on_violation action = *(const enum on_violation *)member;
		return action == VIOLATION_LOG ? NULL : json_object_new_string(violation_names[action]);
	}
	case SETTING_SHOW:
	case SETTING_VARIABLE_FILES:
		return NULL;
	default:
		return new_list(setting, member);
	}
}

struct json_object *policy_to_json(const struct policy *policy)
{
	struct policy stored = *policy;
	stored.environment = secrets_conceal_variables(&policy->egress, policy->environment);
	struct json_object *json = json_object_new_object();
	put_number(json, "version", POLICY_FORMAT);
	for_each_setting(setting) {
		struct json_object *value = new_value(setting, (const char *)&stored + setting->offset);
		if (value)
			json_object_object_add(json, setting->name, value);
	}
	return json;
}
