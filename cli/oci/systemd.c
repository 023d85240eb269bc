/* Transient scopes. systemd's own busctl makes the D-Bus calls, so Kordon needs no client of its own. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/files.h"
#include "platform/base/host.h"

#define MOVE_PAUSE_US 1000
#define MOVE_ATTEMPTS 10000

struct properties {
	struct strings words;
	unsigned count;
};

struct scope scope_named(struct field cgroups_path, const char *id)
{
	const char *given = field_string(cgroups_path, "");
	char *name = *given ? format_string("%s", given) : format_string(":kordon:%s", id);
	const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");
	if (!name || !*name || strpbrk(name, ":/") || strchr(slice, '/'))
		field_fault(cgroups_path, "must be SLICE:PREFIX:NAME with --systemd-cgroup, not '%s'", given);
	if (!*slice)
		slice = is_rootless() ? "user.slice" : "system.slice";
	return (struct scope){ slice, format_string("%s%s%s.scope", prefix, *prefix ? "-" : "", name) };
}

static void add_words(struct strings *list, const char *const *words)
{
	for (; words && *words; words++)
		strings_add(list, *words);
}

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void add_property(struct properties *properties, const char *const *words)
{
	add_words(&properties->words, words);
	properties->count++;
}

static struct properties properties_of(const struct cgroup_settings *settings)
{
	struct properties properties = { 0 };
	for (const struct cgroup_setting *setting = settings->items; setting < settings->items + settings->count;
	     setting++)
		if (setting->property)
			add_property(&properties,
				     WORDS(setting->property, "t", format_string("%" PRIu64, setting->number)));
	return properties;
}

/* `method` is its name, its signature and the arguments before the properties. `last` follows them. */
static void call_manager(const char *const *method, const struct properties *properties, const char *last)
{
	struct strings argv = { 0 };
	add_words(&argv,
		  WORDS("busctl", is_rootless() ? "--user" : "--system", "call", "--", "org.freedesktop.systemd1",
			"/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"));
	add_words(&argv, method);
	strings_add(&argv, format_string("%u", properties->count));
	add_words(&argv, properties->words.items);
	add_words(&argv, WORDS(last));

	AUTO_CLOSE int output = must(memfd_create("busctl", MFD_CLOEXEC), "call systemd");
	int pid = must(fork(), "call systemd");
	if (pid == 0) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		execvp(argv.items[0], (char *const *)argv.items);
		say("busctl is not installed");
		_exit(EXIT_FAILURE);
	}
	if (reap_child(pid) == 0)
		return;
	const char *text = lseek(output, 0, SEEK_SET) == 0 ? read_to_end(output, NULL) : NULL;
	die("--systemd-cgroup: %s failed: %.*s", method[0], (int)strcspn(text ?: "", "\n"), text ?: "");
}

static bool is_in_unit(const char *ending)
{
	char *lines = read_file(AT_FDCWD, "/proc/self/cgroup", NULL);
	bool found = lines && strstr(lines, ending);
	free(lines);
	return found;
}

void scope_enter(const struct scope *scope, const struct cgroup_settings *settings)
{
	static const char *const switched_on[] = { "Delegate", "MemoryAccounting", "CPUAccounting", "IOAccounting",
						   "TasksAccounting" };
	struct properties properties = properties_of(settings);
	add_property(&properties, WORDS("Slice", "s", scope->slice));
	add_property(&properties, WORDS("PIDs", "au", "1", format_string("%d", getpid())));
	add_property(&properties, WORDS("DefaultDependencies", "b", "false"));
	add_property(&properties, WORDS("CollectMode", "s", "inactive-or-failed"));
	for (size_t i = 0; i < ARRAY_SIZE(switched_on); i++)
		add_property(&properties, WORDS(switched_on[i], "b", "true"));
	call_manager(WORDS("StartTransientUnit", "ssa(sv)a(sa(sv))", scope->unit, "replace"), &properties, "0");

	/* The call only queues a job. */
	const char *ending = format_string("/%s\n", scope->unit);
	for (int attempt = 0; !is_in_unit(ending); attempt++) {
		if (attempt == MOVE_ATTEMPTS)
			die("--systemd-cgroup: systemd did not move the container into %s", scope->unit);
		usleep(MOVE_PAUSE_US);
	}
}

void scope_update(const char *unit, const struct cgroup_settings *settings)
{
	struct properties properties = properties_of(settings);
	if (properties.count > 0)
		call_manager(WORDS("SetUnitProperties", "sba(sv)", unit, "true"), &properties, NULL);
}
