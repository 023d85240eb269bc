/* `update`: changes the limits of a running container, inside the sentry and in its cgroup, and its policy or a named
 * sandbox's through the keeper. */
#include <stdlib.h>
#include <sys/mman.h>

#include "cli/budget.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/commands.h"
#include "cli/warden/client.h"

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

static struct {
	const char *file, *timeout, *idle_timeout, *cpu_time, *pids, *disk;
	struct strings allow, deny;
	bool resets_rules;
} options;

static const struct flag policy_changes[] = {
	{ "allow", 0, FLAG_VALUE, "HOST[:PORT]", "add a rule, or turn a --deny around", .values = &options.allow },
	{ "deny", 0, FLAG_VALUE, "HOST[:PORT]", "the other way round", .values = &options.deny },
	{ "reset-rules", 0, FLAG_SWITCH, NULL, "drop all earlier rules first", .on = &options.resets_rules },
	{ "timeout", 0, FLAG_VALUE, "TIME", "the time left from now on; 0 for no limit", .value = &options.timeout },
	{ "idle-timeout", 0, FLAG_VALUE, "TIME", "how long it may be unused", .value = &options.idle_timeout },
	{ "cpu-time", 0, FLAG_VALUE, "TIME", "processor time since it started", .value = &options.cpu_time },
	{ "disk", 0, FLAG_VALUE, "SIZE", "room for changes", .value = &options.disk },
	{ "pids", 0, FLAG_VALUE, "N", "the same as --pids-limit", .value = &options.pids },
	{ "resources", 'r', FLAG_VALUE, "FILE", "linux.resources as JSON; - is standard input",
	  .value = &options.file },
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
	if (options.pids)
		json_object_object_add(put_object(resources.value, "pids"), "limit",
				       value_of(&(struct setting){ "pids", .value = options.pids }));
	return resources;
}

static void put_time(struct json_object *changes, const char *flag, const char *text)
{
	nanos time = 0;
	if (text && !parse_duration(text, &time))
		die("--%s %s is not a time; write one like 30s or 1.5m, or 0 for no limit", flag, text);
	if (text)
		put_number(changes, flag, (uint64_t)time);
}

static struct json_object *changes_from_flags(void)
{
	struct json_object *changes = json_object_new_object();
	uint64_t disk = 0;
	egress_check(&(struct egress_policy){ .allow = options.allow, .deny = options.deny });
	if (options.allow.count)
		put_strings(changes, "allow", options.allow);
	if (options.deny.count)
		put_strings(changes, "deny", options.deny);
	if (options.resets_rules)
		put_bool(changes, "reset-rules", true);
	put_time(changes, "timeout", options.timeout);
	put_time(changes, "idle-timeout", options.idle_timeout);
	put_time(changes, "cpu-time", options.cpu_time);
	if (options.disk && (!parse_size(options.disk, &disk) || disk == 0))
		die("--disk %s is not a size; write one like 512m or 2g", options.disk);
	if (disk)
		put_number(changes, "disk", disk);
	return changes;
}

/* A named sandbox has no cgroup, so only the limits that the sentry enforces mean anything for it. */
static void add_limits_of_named(struct json_object *changes, struct inner_limits limits)
{
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
		if (setting->value && !is_listed(setting->flag, "memory pids-limit"))
			die("--%s is for a container's cgroup, and a named sandbox has none", setting->flag);
	if (limits.memory && limits.memory < LEAST_SANDBOX_MEMORY)
		die("--memory is out of range; give at least %s", size_text(LEAST_SANDBOX_MEMORY));
	if (limits.memory)
		put_number(changes, "memory", page_down(min(limits.memory, MOST_MEMORY)));
	if (limits.tasks)
		put_number(changes, "pids", min(limits.tasks, (uint32_t)MOST_TASKS));
}

static void send_changes(struct state *state, struct json_object *changes)
{
	const char *text = json_text(changes, false);
	struct descriptors fds = descriptors_of(BOOT_FD_MESSAGE, memfd_create("kordon-update", MFD_CLOEXEC));
	if (!write_all(fds.of[BOOT_FD_MESSAGE], text, strlen(text)))
		die("cannot pass the changes on: %m");
	state_request(state, REQUEST_UPDATE, &fds);
	descriptors_close(&fds);
}

static const struct flag *all_flags(void)
{
	static struct flag flags[ARRAY_SIZE(policy_changes) + ARRAY_SIZE(settings) + 1];
	struct flag *flag = mempcpy(flags, policy_changes, sizeof(policy_changes));
	for (struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++)
		*flag++ =
			(struct flag){ setting->flag, 0, FLAG_VALUE, "VALUE", setting->help, .value = &setting->value };
	return flags;
}

int update_command(UNUSED int argc, char **argv)
{
	const struct syntax syntax = {
		"ID", "Changes the rules and limits of a container or a named sandbox. -1 lifts a limit.", all_flags(),
		1, 1
	};
	struct state state = oci_open_alive(oci_begin(argv, &syntax).items[0]);
	struct json_object *changes = changes_from_flags();
	struct field resources = options.file ? field_load(options.file) : resources_from_flags();
	struct inner_limits limits = resources_inside(resources);
	if (state_is_named(&state)) {
		add_limits_of_named(changes, limits);
	} else {
		cgroup_update(&state, resources);
		command_send(state.monitor,
			     (struct control_command){
				     .kind = COMMAND_LIMIT, .max_tasks = limits.tasks, .memory_limit = limits.memory },
			     NULL);
	}
	/* The reply shows that the command has been passed on, ahead of any later one. */
	if (json_object_object_length(changes) > 0)
		send_changes(&state, changes);
	else
		state_ask(&state, REQUEST_STATUS);
	if (state.now.status == STATUS_STOPPED)
		die("container not running");
	return EXIT_SUCCESS;
}
