/* Makes, sets and removes cgroups. To move a whole process into one, the host waits milliseconds for an
 * RCU grace period. So the monitor is born in its version 2 cgroup, and joins the others as a thread. */
#include "cli/oci/cgroup.h"

#include <linux/magic.h>
#include <linux/sched.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/oci/files.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define FOLDER_MODE 0755
#define REMOVAL_PAUSE_US 250
#define REMOVAL_ATTEMPTS 8000
/* The key of the version 2 hierarchy, among the others' lists of controllers. */
#define UNIFIED "unified"

static bool is_version_2(const char *folder)
{
	struct statfs status;
	return statfs(folder, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

static const char *mount_of(const char *controllers)
{
	if (strcmp(controllers, UNIFIED) == 0 && is_version_2(CGROUP_ROOT))
		return CGROUP_ROOT;
	return format_string(CGROUP_ROOT "/%s",
			     controllers + (starts_with(controllers, "name=") ? strlen("name=") : 0));
}

/* Notes a folder for each mounted hierarchy. A relative `path` starts from this process's cgroup; under
 * version 2 from its parent, since a cgroup with processes can give no controllers to its children. */
static void note_folders(struct state *state, const char *path)
{
	struct json_object *folders = put_object(state->record.value, "cgroups");
	char *lines = read_file(AT_FDCWD, "/proc/self/cgroup", NULL);
	for (char *line; (line = strsep(&lines, "\n")) && strsep(&line, ":") && line;) {
		const char *listed = strsep(&line, ":"), *controllers = *listed ? listed : UNIFIED;
		const char *mount = mount_of(controllers);
		if (!line || access(format_string("%s/cgroup.procs", mount), F_OK) < 0)
			continue;
		const char *base = *path && strcmp(mount, CGROUP_ROOT) == 0 ? path_parent(line) : line;
		put_text(folders, controllers, format_string("%s%s", mount, path_from(base, path)));
	}
}

static bool needs_the_host(const struct cgroup_settings *settings)
{
	for (uint32_t i = 0; i < settings->count; i++)
		if (!settings->items[i].enforced_inside && !settings->items[i].optional)
			return true;
	return false;
}

static struct cgroup_settings settings_of(struct field resources)
{
	return resources_outside(resources, is_version_2(CGROUP_ROOT));
}

void cgroup_plan(struct state *state, struct field platform)
{
	struct field given = field_of(platform, "cgroupsPath");
	const char *path = field_string(given, "");
	struct cgroup_settings settings = settings_of(field_of(platform, "resources"));
	if (globals.ignore_cgroups || (!*path && settings.count == 0))
		return;
	if (globals.systemd_cgroup) {
		struct scope scope = scope_named(given, state->id);
		put_text(state->record.value, "slice", scope.slice);
		put_text(state->record.value, "unit", scope.unit);
		return;
	}
	const char *clean = path_from("/", *path ? path : state->id);
	if (strcmp(clean, "/") == 0)
		field_fault(given, "must name a cgroup of the container's own");
	note_folders(state, path[0] == '/' ? clean : clean + 1);
}

static bool has_controller(const char *controllers, const char *file)
{
	return strstr(format_string(",%s,", controllers), format_string(",%.*s,", (int)strcspn(file, "."), file));
}

static const char *folder_for(const struct state *state, const char *file)
{
	struct field folders = field_of(state->record, "cgroups");
	struct strings keys = field_keys(folders);
	for (uint32_t i = 0; i < keys.count; i++)
		if (has_controller(keys.items[i], file))
			return field_string(field_of(folders, keys.items[i]), NULL);
	return field_string(field_of(folders, UNIFIED), NULL);
}

static bool apply(const struct state *state, const struct cgroup_setting *setting)
{
	const char *folder = folder_for(state, setting->file);
	errno = ENOENT;
	if (folder && write_setting(format_string("%s/%s", folder, setting->file), setting->value))
		return true;
	return errno == ENOENT && (setting->optional || setting->enforced_inside);
}

/* Version 1 keeps the limit of memory below that of memory and swap, so what fails gets a second try. */
static void apply_all(const struct state *state, const struct cgroup_settings *settings)
{
	bool all_done = true;
	for (uint32_t i = 0; i < settings->count; i++)
		all_done &= apply(state, &settings->items[i]);
	for (const struct cgroup_setting *setting = settings->items;
	     !all_done && setting < settings->items + settings->count; setting++)
		if (!apply(state, setting))
			die("linux.resources: the host refuses to set the cgroup's %s to %s (%s); "
			    "--ignore-cgroups goes without",
			    setting->file, setting->value, strerrorname_np(errno));
}

/* A new version 1 cpuset has no processors and no memory. */
static void inherit_cpuset(const char *parent, const char *folder)
{
	static const char *const files[] = { "cpuset.cpus", "cpuset.mems" };
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *file = format_string("%s/%s", folder, files[i]), *own = read_file(AT_FDCWD, file, NULL);
		if (own && own[0] == '\n')
			write_setting(file, read_file(AT_FDCWD, format_string("%s/%s", parent, files[i]), NULL) ?: "");
	}
}

/* One at a time, since a controller that is not delegated would fail them all. */
static void enable_controllers(const char *folder)
{
	const char *file = format_string("%s/cgroup.subtree_control", folder);
	char *available = read_file(AT_FDCWD, format_string("%s/cgroup.controllers", folder), NULL);
	const char *enabled = read_file(AT_FDCWD, file, NULL);
	if (!available || !enabled || strcmp(available, enabled) == 0)
		return;
	for (const char *name; (name = strsep(&available, " \n")) && *name;)
		write_setting(file, format_string("+%s", name));
}

static bool make_folder(const char *controllers, const char *folder)
{
	const char *mount = mount_of(controllers);
	if (!make_folders(folder, FOLDER_MODE))
		return false;
	const char *parent = mount;
	for (const char *end = folder + strlen(mount); *end;) {
		end = strchrnul(end + 1, '/');
		const char *child = format_string("%.*s", (int)(end - folder), folder);
		if (strcmp(mount, CGROUP_ROOT) == 0)
			enable_controllers(parent);
		else if (has_controller(controllers, "cpuset"))
			inherit_cpuset(parent, child);
		parent = child;
	}
	return true;
}

/* Without privilege, a hierarchy that is out of reach is left out. */
static void make_all_folders(struct state *state)
{
	struct field folders = field_of(state->record, "cgroups");
	struct strings keys = field_keys(folders);
	for (uint32_t i = 0; i < keys.count; i++) {
		const char *folder = field_string(field_of(folders, keys.items[i]), "");
		if (make_folder(keys.items[i], folder) && access(folder, W_OK) == 0)
			continue;
		if (!is_rootless())
			die("cannot create the cgroup %s (%s); --ignore-cgroups goes without", folder,
			    strerrorname_np(errno));
		json_object_object_del(folders.value, keys.items[i]);
	}
}

static void join(const char *folder, const char *file)
{
	if (!write_setting(format_string("%s/%s", folder, file), "0"))
		die("cannot join the cgroup %s (%s); --ignore-cgroups goes without", folder, strerrorname_np(errno));
}

static int fork_into(const char *folder)
{
	AUTO_CLOSE int fd = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
	struct clone_args request = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)fd };
	int pid = fd < 0 ? -1 : (int)host_call(clone3, &request, sizeof(request));
	if (pid >= 0)
		return pid;
	pid = must(fork(), "start the monitor");
	if (pid == 0 && folder)
		join(folder, "cgroup.procs");
	return pid;
}

static int fork_into_scope(struct state *state, const struct cgroup_settings *settings)
{
	int pid = must(fork(), "start the monitor");
	if (pid > 0)
		return pid;
	struct scope scope = { state_text(state, "slice"), state_text(state, "unit") };
	scope_enter(&scope, settings);
	note_folders(state, "");
	/* Under version 1 systemd manages only some of the hierarchies. */
	struct field folders = field_of(state->record, "cgroups");
	struct strings keys = field_keys(folders);
	for (uint32_t i = 0; i < keys.count; i++)
		if (strcmp(strrchr(field_string(field_of(folders, keys.items[i]), "/"), '/') + 1, scope.unit) != 0)
			json_object_object_del(folders.value, keys.items[i]);
	apply_all(state, settings);
	return 0;
}

int cgroup_fork(struct state *state, struct field resources)
{
	struct cgroup_settings settings = settings_of(resources);
	if (*state_text(state, "unit"))
		return fork_into_scope(state, &settings);
	make_all_folders(state);
	if (!globals.ignore_cgroups)
		apply_all(state, &settings);

	struct field folders = field_of(state->record, "cgroups");
	int pid = fork_into(field_string(field_of(folders, UNIFIED), NULL));
	struct strings keys = field_keys(folders);
	for (uint32_t i = 0; pid == 0 && i < keys.count; i++)
		if (strcmp(keys.items[i], UNIFIED) != 0)
			join(field_string(field_of(folders, keys.items[i]), ""), "tasks");
	return pid;
}

void cgroup_update(const struct state *state, struct field resources)
{
	struct cgroup_settings settings = settings_of(resources);
	if (globals.ignore_cgroups)
		return;
	if (field_keys(field_of(state->record, "cgroups")).count == 0 && needs_the_host(&settings))
		die("container %s has no cgroup, so only its memory and pids limits can change", state->id);
	if (*state_text(state, "unit"))
		scope_update(state_text(state, "unit"), &settings);
	apply_all(state, &settings);
}

/* systemd removes a scope itself once it is empty. A cgroup that others share stays. */
void cgroup_remove(const struct state *state)
{
	struct field folders = field_of(state->record, "cgroups");
	struct strings keys = *state_text(state, "unit") ? (struct strings){ 0 } : field_keys(folders);
	int attempts = REMOVAL_ATTEMPTS;
	for (uint32_t i = 0; i < keys.count; i++) {
		const char *folder = field_string(field_of(folders, keys.items[i]), "");
		while (rmdir(folder) < 0 && errno == EBUSY && --attempts > 0)
			usleep(REMOVAL_PAUSE_US);
	}
}
