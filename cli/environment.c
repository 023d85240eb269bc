/* Builds the guest's environment. */
#include "cli/environment.h"

#include <stdlib.h>

#include "cli/textfile.h"

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The locale's variables are named one by one: LC_* is a known way to carry other values past ssh. */
static const char *const passed_on[] = {
	"TERM",
	"TZ",
	"LANG",
	"LANGUAGE",
	"LC_ALL",
	"LC_CTYPE",
	"LC_NUMERIC",
	"LC_TIME",
	"LC_COLLATE",
	"LC_MONETARY",
	"LC_MESSAGES",
	"LC_PAPER",
	"LC_NAME",
	"LC_ADDRESS",
	"LC_TELEPHONE",
	"LC_MEASUREMENT",
	"LC_IDENTIFICATION",
};

void environment_set(struct strings *environment, const char *setting)
{
	size_t length = strcspn(setting, "=");
	if (length == 0)
		die("the variable '%s' has no name; write NAME or NAME=VALUE", setting);
	if (!setting[length]) {
		const char *value = getenv(setting);
		if (!value)
			return;
		setting = format_string("%s=%s", setting, value);
	}
	for (uint32_t i = 0; i < environment->count; i++) {
		if (strncmp(environment->items[i], setting, length + 1) == 0) {
			environment->items[i] = setting;
			return;
		}
	}
	strings_add(environment, setting);
}

void environment_defaults(struct strings *environment, const struct user *user, bool other_root)
{
	environment_set(environment, "PATH=" USUAL_PATH);
	if (!other_root)
		environment_set(environment, "PATH");
	environment_set(environment, format_string("HOME=%s", user->home ?: "/"));
	if (user->name)
		environment_set(environment, format_string("USER=%s", user->name));
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		environment_set(environment, passed_on[i]);
}

void environment_read(struct strings *environment, const char *file_name)
{
	char *rest = textfile_read(file_name, "--env-file");
	for (unsigned number = 1; rest; number++) {
		char *setting = strsep(&rest, "\n");
		setting += strspn(setting, " \t");
		if (!setting[0] || setting[0] == '#')
			continue;
		if (setting[0] == '=' || strcspn(setting, " \t") < strcspn(setting, "="))
			die("%s, line %u: write NAME or NAME=VALUE, with no space in the name", file_name, number);
		environment_set(environment, setting);
	}
}
