/* The settings of a policy, and how each is read from text. */
#include "cli/policy/setting.h"

#include <ctype.h>
#include <inttypes.h>

#include "cli/budget.h"
#include "cli/environment.h"

#define LONGEST_NAME 32
#define AT(member) offsetof(struct policy, member)
#define ANY_SIZE .lowest = 1, .highest = INT64_MAX

const struct setting policy_settings[] = {
	{ "rootfs", 0, SETTING_PATH, AT(rootfs), "DIR", .help = "another root; the current folder is at /work" },
	{ "image", 0, SETTING_IMAGE, AT(image), "REF", .help = "the same, from a registry, an OCI layout or a tar" },
	{ "volume", 'v', SETTING_VOLUMES, AT(volumes), "SRC:DST[:MODE]",
	  .help = "mount SRC: rw (the default), ro or cow" },
	{ "hide", 0, SETTING_HIDE, AT(rules), "PATH", .help = "hide a path, or a pattern like '*.db'" },
	{ "show", 0, SETTING_SHOW, AT(rules), "PATH", .help = "show what is hidden or left out" },
	{ "workdir", 'w', SETTING_TEXT, AT(workdir), "DIR", .help = "the folder to start in" },
	{ "env-file", 0, SETTING_VARIABLE_FILES, AT(environment), "FILE", .help = "set variables, one a line" },
	{ "env", 'e', SETTING_VARIABLES, AT(environment), "NAME[=VALUE]", .help = "set a variable, or pass yours on" },
	{ "user", 'u', SETTING_TEXT, AT(user), "USER[:GROUP]", .help = "who the guest is, by name or number" },
	{ "timeout", 0, SETTING_TIME, AT(limits.timeout), "TIME", .help = "end it after a time like 30s or 1.5m" },
	{ "idle-timeout", 0, SETTING_TIME, AT(limits.idle_timeout), "TIME",
	  .help = "with -d, end it once it has been unused so long" },
	{ "cpu-time", 0, SETTING_TIME, AT(limits.cpu_time), "TIME", .help = "end it once it has used so much CPU" },
	{ "cpus", 0, SETTING_COUNT, AT(limits.cpus), "N", "CPUs at once, rounded up; default: all", 1, MOST_CPUS },
	{ "memory", 0, SETTING_SIZE, AT(limits.memory), "SIZE", "default: half of the host's", LEAST_SANDBOX_MEMORY,
	  MOST_MEMORY },
	{ "disk", 0, SETTING_SIZE, AT(limits.disk), "SIZE", "room for changes; default: half of --memory", ANY_SIZE },
	{ "pids", 0, SETTING_COUNT, AT(limits.pids), "N", "processes and threads; default: 2048", 1, MOST_TASKS },
	{ "max-output", 0, SETTING_SIZE, AT(limits.max_output), "SIZE", "end it if stdout and stderr exceed this",
	  ANY_SIZE },
	{ "allow", 0, SETTING_LIST, AT(egress.allow), "HOST[:PORT]",
	  .help = "let it reach a name, *.name, address, block or @preset" },
	{ "deny", 0, SETTING_LIST, AT(egress.deny), "HOST[:PORT]", .help = "an exception to --allow" },
	{ "bandwidth", 0, SETTING_SIZE, AT(egress.bandwidth), "SIZE", "network bytes a second", ANY_SIZE },
	{ "add-host", 0, SETTING_LIST, AT(egress.hosts), "NAME:ADDRESS", .help = "resolve NAME without asking DNS" },
	{ "dns", 0, SETTING_LIST, AT(egress.resolvers), "ADDRESS[:PORT]", .help = "the name server to ask" },
	{ "ca-file", 0, SETTING_PATHS, AT(egress.ca_files), "FILE", .help = "also trust these certificates" },
	{ "publish", 'p', SETTING_LIST, AT(egress.published), "[ADDRESS:]HOSTPORT:PORT",
	  .help = "publish a port, by default on 127.0.0.1" },
	{ "secret", 0, SETTING_LIST, AT(egress.secrets), "NAME@HOST[:PORT]",
	  .help = "put your $NAME into requests to HOST, unseen" },
	{ "on-violation", 0, SETTING_VIOLATION, AT(on_violation), "ACTION",
	  .help = "after a denial: log (the default), kill or snapshot" },
	{ "diff", 0, SETTING_PATH, AT(diff), "FILE", .help = "on exit, write the changes as a patch" },
	{ "report", 0, SETTING_PATH, AT(report), "FILE", .help = "on exit, write how it went as JSON" },
	{ "audit", 0, SETTING_PATH, AT(audit), "FILE", .help = "append the audit log to FILE" },
	{ "audit-key", 0, SETTING_PATH, AT(audit_key), "FILE", .help = "sign the audit log with this key" },
	{ 0 },
};

_Static_assert(ARRAY_SIZE(policy_settings) <= SETTING_LIMIT, "the settings");

const char *const violation_names[] = {
	[VIOLATION_LOG] = "log",
	[VIOLATION_KILL] = "kill",
	[VIOLATION_SNAPSHOT] = "snapshot",
};

struct value {
	const char *text, *label, *folder;
};

static const char *text_of(const struct setting *setting, struct value value)
{
	if (!value.text[0])
		die("%s is empty; give it a value: %s", value.label, setting->value_name);
	return value.text;
}

/* ".." is left for the host, which knows the symlinks. */
static const char *path_of(const struct setting *setting, struct value value)
{
	const char *path = text_of(setting, value);
	if (path[0] == '/')
		return path;
	if (!value.folder)
		die("%s %s must be an absolute path", value.label, path);
	return format_string("%s/%s", strcmp(value.folder, "/") == 0 ? "" : value.folder, path);
}

static bool means_stdout(const struct setting *setting, const char *text)
{
	return strcmp(text, "-") == 0 && is_listed(setting->name, "diff report");
}

static const char *image_of(const struct setting *setting, struct value value)
{
	bool is_path = starts_with(value.text, "./") || starts_with(value.text, "../");
	return is_path ? path_of(setting, value) : text_of(setting, value);
}

static const char *volume_of(const struct setting *setting, struct value value)
{
	if (value.text[0] == ':' || !strchr(value.text, ':'))
		die("%s %s: write SRC:DST[:rw|ro|cow], where DST is an absolute path", value.label, value.text);
	/* A colon in the folder's name would be taken for the end of SRC. */
	if (value.folder && strchr(value.folder, ':') && strcmp(value.folder, current_folder()) == 0)
		return value.text;
	return path_of(setting, value);
}

static nanos time_of(struct value value)
{
	nanos duration;
	if (!parse_duration(value.text, &duration))
		die("%s %s is not a time; write one like 30s or 1.5m", value.label, value.text);
	/* Rounded down to 0 it would be no limit at all. */
	return duration == 0 && strpbrk(value.text, "123456789") ? 1 : duration;
}

static uint64_t size_of(const struct setting *setting, struct value value)
{
	uint64_t bytes;
	if (!parse_size(value.text, &bytes) || bytes == 0)
		die("%s %s is not a size; write one like 512m or 2g", value.label, value.text);
	if (bytes < setting->lowest || bytes > setting->highest)
		die("%s %s is out of range; give from %s to %s", value.label, value.text, size_text(setting->lowest),
		    size_text(setting->highest));
	return bytes;
}

static uint32_t rounded_count_of(const struct setting *setting, struct value value)
{
	char *fraction = format_string("0%s", value.text);
	const char *whole = strsep(&fraction, ".");
	bool is_number = !fraction || !fraction[strspn(fraction, "0123456789")];
	uint64_t count = 0, part = fraction && strpbrk(fraction, "123456789");
	if (!is_number || !parse_number(whole, setting->highest - part, &count) || count + part == 0)
		die("%s %s is not a number above 0 and up to %" PRIu64, value.label, value.text, setting->highest);
	return (uint32_t)(count + part);
}

static uint32_t count_of(const struct setting *setting, struct value value)
{
	if (setting_rounds_up(setting))
		return rounded_count_of(setting, value);
	uint64_t count;
	if (!parse_number(value.text, setting->highest, &count) || count < setting->lowest)
		die("%s %s is not a whole number from %" PRIu64 " to %" PRIu64, value.label, value.text,
		    setting->lowest, setting->highest);
	return (uint32_t)count;
}

static enum on_violation violation_of(struct value value)
{
	for (size_t i = 0; i < ARRAY_SIZE(violation_names); i++)
		if (strcmp(value.text, violation_names[i]) == 0)
			return (enum on_violation)i;
	die("%s %s is unknown; use log, kill or snapshot", value.label, value.text);
}

void setting_apply(const struct setting *setting, struct policy *policy, const char *text, const char *label,
		   const char *folder)
{
	struct value value = { text, label, folder };
	void *member = (char *)policy + setting->offset;
	switch (setting->kind) {
	case SETTING_TEXT:
		*(const char **)member = text;
		break;
	case SETTING_PATH:
		*(const char **)member = means_stdout(setting, text) ? "/dev/stdout" : path_of(setting, value);
		break;
	case SETTING_IMAGE:
		*(const char **)member = image_of(setting, value);
		break;
	case SETTING_TIME:
		*(nanos *)member = time_of(value);
		break;
	case SETTING_SIZE:
		*(uint64_t *)member = size_of(setting, value);
		break;
	case SETTING_COUNT:
		*(uint32_t *)member = count_of(setting, value);
		break;
	case SETTING_VIOLATION:
		*(enum on_violation *)member = violation_of(value);
		break;
	case SETTING_LIST:
		strings_add(member, text_of(setting, value));
		break;
	case SETTING_PATHS:
		strings_add(member, path_of(setting, value));
		break;
	case SETTING_VOLUMES:
		strings_add(member, volume_of(setting, value));
		break;
	case SETTING_HIDE:
	case SETTING_SHOW:
		if (!text[0])
			die("%s is empty; --hide and --show need a path", label);
		strings_add(member, format_string("%c%s", setting->kind == SETTING_HIDE ? RULE_HIDE : RULE_SHOW, text));
		break;
	case SETTING_VARIABLES:
		environment_set(member, text);
		break;
	case SETTING_VARIABLE_FILES:
		environment_read(member, path_of(setting, value));
		break;
	}
}

/* How many letters have to be added, dropped or changed. */
static size_t distance(const char *typed, const char *name)
{
	size_t row[LONGEST_NAME + 1] = { 0 }, length = strnlen(name, LONGEST_NAME);
	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *typed; typed++) {
		size_t diagonal = row[0]++;
		for (size_t i = 1; i <= length; i++) {
			size_t changed = diagonal + (tolower((unsigned char)*typed) != name[i - 1]);
			diagonal = row[i];
			row[i] = min(changed, min(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}

const struct setting *setting_find(const char *name, const char *complaint)
{
	char *spelled = format_string("%s", name);
	for (char *mark = spelled; (mark = strchr(mark, '_'));)
		*mark = '-';
	for_each_setting(setting)
		if (strcmp(spelled, setting->name) == 0)
			return setting;
	const struct setting *nearest = policy_settings;
	for_each_setting(setting)
		if (distance(spelled, setting->name) < distance(spelled, nearest->name))
			nearest = setting;
	if (2 * distance(spelled, nearest->name) <= strlen(spelled))
		die("%s; did you mean '%s'?", complaint, nearest->name);
	die("%s; the settings have the names of the flags in kordon do --help", complaint);
}
