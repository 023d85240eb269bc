/* `update`: changes the limits of a running container, inside the sentry and in its cgroup. */
#include <stdlib.h>

#include "cli/oci/cgroup.h"
#include "cli/oci/commands.h"

static struct setting {
	const char *flag, *group, *key, *help;
	bool is_text;
	const char *value;
} settings[] = {
	{ "memory", "memory", "limit", .help = "the memory limit" },
	{ "memory-swap", "memory", "swap", .help = "the limit of memory and swap together" },
	{ "memory-reservation", "memory", "reservation", .help = "the soft memory limit" },
	{ "cpu-share", "cpu", "shares", .help = "the weight against other containers" },
	{ "cpu-period", "cpu", "period", .help = "the period of the quota, in microseconds" },
	{ "cpu-quota", "cpu", "quota", .help = "processor time in each period, in microseconds" },
	{ "cpu-idle", "cpu", "idle", .help = "1 to run only when nothing else would" },
	{ "cpuset-cpus", "cpu", "cpus", .help = "the processors to use", .is_text = true },
	{ "cpuset-mems", "cpu", "mems", .help = "the memory nodes to use", .is_text = true },
	{ "pids-limit", "pids", "limit", .help = "processes and threads" },
	{ "blkio-weight", "blockIO", "weight", .help = "the weight for disks, from 10 to 1000" },
};

static struct json_object *value_of(const struct setting *setting)
{
	uint64_t number;
	if (setting->is_text)
		return json_object_new_string(setting->value);
	if (strcmp(setting->value, "-1") == 0)
		return json_object_new_int64(-1);
	if (!parse_size(setting->value, &number))
		die("--%s %s is neither a number nor -1", setting->flag, setting->value);
	return json_object_new_uint64(number);
}

static struct field resources_from_flags(void)
{
	struct field resources = { json_object_new_object(), "the command line", "", 0 };
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
		if (setting->value)
			json_object_object_add(put_object(resources.value, setting->group), setting->key,
					       value_of(setting));
	return resources;
}

int update_command(UNUSED int argc, char **argv)
{
	static const char *file;
	static struct flag flags[ARRAY_SIZE(settings) + 2] = {
		{ "resources", 'r', FLAG_VALUE, "FILE", "linux.resources as JSON; - is standard input",
		  .value = &file },
	};
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		flags[i + 1] = (struct flag){ settings[i].flag,		  0, FLAG_VALUE, "VALUE", settings[i].help,
					      .value = &settings[i].value };
	static const struct syntax syntax = { "ID", "Changes a container's limits. -1 lifts one.", flags, 1, 1 };
	struct state state = oci_open_alive(oci_begin(argv, &syntax).items[0]);
	struct field resources = file ? field_load(file) : resources_from_flags();
	struct inner_limits limits = resources_inside(resources);
	cgroup_update(&state, resources);
	command_send(state.monitor,
		     (struct control_command){
			     .kind = COMMAND_LIMIT, .max_tasks = limits.tasks, .memory_limit = limits.memory },
		     NULL);
	/* The reply shows that the command has been passed on, ahead of any later one. */
	state_ask(&state, REQUEST_STATUS);
	return EXIT_SUCCESS;
}
