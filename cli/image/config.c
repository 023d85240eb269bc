/* Reads what an image asks of the process that runs in it. */
#include "cli/image/config.h"

#include "cli/paths.h"

static const char *unless_empty(struct field field)
{
	const char *text = field_string(field, "");
	return text[0] ? text : NULL;
}

static void add_words(struct strings *command, struct field words)
{
	struct strings list = field_strings(words);
	/* This is how builders clear an inherited Entrypoint. */
	if (list.count == 1 && !list.items[0][0])
		return;
	for (uint32_t i = 0; i < list.count; i++)
		strings_add(command, list.items[i]);
}

struct image image_from_config(struct field config)
{
	struct field process = field_of(config, "config");
	const char *workdir = unless_empty(field_of(process, "WorkingDir"));
	struct image image = { .user = unless_empty(field_of(process, "User")),
			       .workdir = workdir ? path_from("/", workdir) : NULL };
	add_words(&image.command, field_of(process, "Entrypoint"));
	add_words(&image.command, field_of(process, "Cmd"));

	/* A bare NAME would ask for the caller's value, as it does after -e. */
	struct strings settings = field_strings(field_of(process, "Env"));
	for (uint32_t i = 0; i < settings.count; i++)
		if (settings.items[i][0] != '=' && strchr(settings.items[i], '='))
			strings_add(&image.environment, settings.items[i]);
	return image;
}
