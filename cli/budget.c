/* Works out a sandbox's memory, disk, process and resource limits. */
#include "cli/budget.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "cli/flags.h"
#include "platform/base/host.h"

#define MOST_OPEN_FILES (1 << 20)
#define DEFAULT_TASKS 2048u
/* Each guest thread is two host tasks: one that runs its code, and one in the sentry. */
#define HOST_TASKS_PER_TASK 2

/* Linux's own defaults. The stack and open files follow the caller's, and all else is unlimited. */
static const struct {
	int resource;
	struct limit limit;
} resource_limits[] = {
	{ RLIMIT_CORE, { 0, RLIM_INFINITY } },
	{ RLIMIT_MEMLOCK, { 8 * MIB, 8 * MIB } },
	{ RLIMIT_SIGPENDING, { 65536, 65536 } },
	{ RLIMIT_MSGQUEUE, { 819200, 819200 } },
	{ RLIMIT_NICE, { 0, 0 } },
	{ RLIMIT_RTPRIO, { 0, 0 } },
};

/* Inside a container these hold its own limit, under cgroups version 2 and 1. */
static const char *const container_limits[] = { "/sys/fs/cgroup/memory.max",
						"/sys/fs/cgroup/memory/memory.limit_in_bytes" };

static struct limit callers_limit(int resource, uint64_t highest)
{
	struct rlimit host;
	must(getrlimit(resource, &host), "find your resource limits");
	return (struct limit){ min(host.rlim_cur, highest), min(host.rlim_max, highest) };
}

/* The lowest of `highest` and the numbers in these files. */
static uint64_t lowest_setting(const char *const *files, size_t count, uint64_t highest)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_CLOSE int fd = open(files[i], O_RDONLY | O_CLOEXEC);
		char text[sizeof("18446744073709551615\n")] = "";
		if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
			continue;
		text[strcspn(text, "\n")] = '\0';
		uint64_t lower;
		if (parse_number(text, highest, &lower))
			highest = lower;
	}
	return highest;
}

static uint64_t host_memory(void)
{
	struct sysinfo host;
	must(sysinfo(&host), "find how much memory the host has");
	return lowest_setting(container_limits, ARRAY_SIZE(container_limits), (uint64_t)host.totalram * host.mem_unit);
}

uint32_t budget_host_watches(void)
{
	static const char *const files[] = { "/proc/sys/fs/inotify/max_user_watches",
					     "/proc/sys/user/max_inotify_watches" };
	return (uint32_t)max(lowest_setting(files, ARRAY_SIZE(files), UINT32_MAX) / 2, 1u);
}

uint64_t budget_all_memory(void)
{
	return page_down(min(host_memory(), MOST_MEMORY));
}

uint32_t budget_usable_cpus(void)
{
	cpu_set_t set;
	return (uint32_t)(sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : get_nprocs());
}

void budget_default_rlimits(struct limit limits[RLIM_NLIMITS])
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		limits[resource] = (struct limit){ RLIM_INFINITY, RLIM_INFINITY };
	for (size_t i = 0; i < ARRAY_SIZE(resource_limits); i++)
		limits[resource_limits[i].resource] = resource_limits[i].limit;
	limits[RLIMIT_STACK] = callers_limit(RLIMIT_STACK, RLIM_INFINITY);
	limits[RLIMIT_NOFILE] = callers_limit(RLIMIT_NOFILE, MOST_OPEN_FILES);
}

static uint32_t default_tasks(void)
{
	uint64_t half_of_callers = callers_limit(RLIMIT_NPROC, RLIM_INFINITY).hard / 2;
	return (uint32_t)max(min(half_of_callers / HOST_TASKS_PER_TASK, DEFAULT_TASKS), 1u);
}

void budget_apply(const struct limit_policy *limits, struct boot_settings *settings)
{
	settings->memory_limit = page_down(limits->memory ?: min(host_memory() / 2, MOST_MEMORY));
	/* Changed files are held in memory, so they must leave room for the programs. */
	settings->disk_limit = limits->disk ?: settings->memory_limit / 2;
	settings->max_tasks = limits->pids ?: default_tasks();
	settings->cpus = min(limits->cpus ?: MOST_CPUS, budget_usable_cpus());
	budget_default_rlimits(settings->limits);
}
