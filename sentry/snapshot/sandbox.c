/* An image's first record, from which all others are reached. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "net/saved.h"
#include "platform/base/host.h"
#include "platform/base/saved/engine.h"
#include "sentry/saved.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/system.h"
#include "sentry/task/freeze.h"

/* The parts that have state beyond what tasks lead to. */
static const struct saved_type *const parts[] = { &saved_fs_globals, &saved_network, &saved_pid_numbers,
						  &saved_first_ipc_namespace };

static const struct saved_member system_members[] = {
	SAVED_TEXT("hostname", struct system, hostname),
	SAVED_TEXT("domainname", struct system, domainname),
	SAVED_BOUNDED("cpus", struct system, cpus, CPU_LIMIT),
	SAVED_BOUNDED("boot-time", struct system, boot_time, SAVED_TIME_MAX),
	SAVED_BOUNDED("restores", struct system, restores, INT64_MAX),
	SAVED_BOUNDED("forks", struct system, forks, INT64_MAX),
	{ 0 },
};

static struct snapshot_roots roots;
static struct {
	void *bytes;
	size_t size;
} state;

static void save_sandbox(void *unused UNUSED)
{
	save_int("time", clock_monotonic());
	save_members(system_members, &this_system);
	save_processor_features();
	save_layout();
	save_vdso();
	save_id_totals();
	save_link("container", &saved_container, roots.container);
	save_link("command", &saved_process, roots.command);
	save_inode_link("project", roots.project);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		save_link("part", parts[i], parts[i]);
	for (const struct task *task = task_after(0); task; task = task_after(task->tid)) {
		if (task->process->container != roots.container)
			save_refuse("it is a pod with other containers in it");
		save_link("task", &saved_task, task);
	}
}

/* It needs nothing, so it is made first. */
static void *create_sandbox(const struct record *record)
{
	LOAD_CHECK(!tasks_are_frozen);
	tasks_are_frozen = true;
	load_processor_features(record);
	load_members(record, system_members, &this_system);
	LOAD_CHECK(this_system.cpus > 0 && this_system.boot_time <= clock_monotonic());
	load_layout(record);
	load_vdso(record);
	return &roots;
}

static void link_sandbox(const struct record *record, void *unused UNUSED)
{
	load_id_totals(record);
	roots.container = container_ref(load_object(record, "container", "container"));
	roots.command = load_optional(record, "command", "process");
	roots.project = inode_ref(load_overlay_root(record, "project"));
	const struct process *command = roots.command;
	LOAD_CHECK(!command || (!command->zombie && command->parent == roots.container->reaper->process));
	for (const struct task *task = task_after(0); task; task = task_after(task->tid))
		LOAD_CHECK(task->process->container == roots.container);
}

SAVED_TYPE(saved_sandbox, .name = "sandbox", .save = save_sandbox, .create = create_sandbox, .link = link_sandbox);

const char *snapshot_save(const struct snapshot_roots *from, int state_fd, int pages_fd)
{
	roots = *from;
	return save_all(&saved_sandbox, state_fd, pages_fd);
}

void snapshot_open(int state_fd, int pages_fd, void (*fail)(const char *message))
{
	int64_t size = host_call(lseek, state_fd, 0, SEEK_END), page_bytes = host_call(lseek, pages_fd, 0, SEEK_END);
	/* A copy, since the file could change under the parser. */
	void *bytes =
		size > 0 ? mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_POPULATE, state_fd, 0)
			 : MAP_FAILED;
	host_close(state_fd);
	if (bytes == MAP_FAILED || page_bytes < 0)
		fail("the image's files are empty, or cannot be read");
	state.bytes = bytes;
	state.size = (size_t)size;
	memfile_use_image(pages_fd, (uint64_t)page_bytes);
	clock_go_on_from(load_int(load_open(bytes, state.size, fail), "time", 0, SAVED_TIME_MAX));
}

struct snapshot_roots snapshot_load(bool is_copy)
{
	roots = (struct snapshot_roots){ 0 };
	load_all(&saved_sandbox);
	munmap(state.bytes, state.size);
	this_system.restores++;
	this_system.forks += is_copy;
	return roots;
}
