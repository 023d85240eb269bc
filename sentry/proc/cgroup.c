/* /sys/fs/cgroup: the sandbox's limits as one read-only cgroup, which is where runtimes look to size their
 * heaps and thread pools. */
#include <linux/magic.h>

#include "fs/filesystems.h"
#include "platform/base/alloc.h"
#include "sentry/proc/proc.h"

static int show_processes(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	for (const struct process *process = process_after(0); process; process = process_after(process->pid))
		if (!process->zombie)
			text_printf(out, "%d\n", process->pid);
	return 0;
}

static int show_cpu_stat(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	nanos busy = proc_busy_time() / MICROSECOND;
	text_printf(out, "usage_usec %ld\nuser_usec %ld\nsystem_usec 0\n", busy, busy);
	return 0;
}

static int show_memory_stat(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	uint64_t files = min(disk_quota.used * PAGE_BYTES, charge_used());
	text_printf(out, "anon %lu\nfile %lu\nshmem %lu\n", charge_used() - files, files, files);
	text_puts(out, "inactive_file 0\nactive_file 0\n");
	return 0;
}

PSEUDO_LINE(show_memory_current, "%lu", charge_used())
PSEUDO_LINE(show_memory_max, "%lu", charge_limit())
PSEUDO_LINE(show_memory_peak, "%lu", charge_peak())
PSEUDO_LINE(show_pids_current, "%u", task_totals().tasks)
PSEUDO_LINE(show_pids_max, "%u", task_totals().limit)

static const struct pseudo_entry entries[] = {
	PSEUDO_FILE("cgroup.controllers", .fixed = "cpuset cpu memory pids\n"),
	PSEUDO_FILE("cgroup.procs", .show = show_processes),
	PSEUDO_FILE("cgroup.subtree_control", .fixed = ""),
	PSEUDO_FILE("cgroup.type", .fixed = "domain\n"),
	/* The processors that the sandbox may use are all that it sees. */
	PSEUDO_FILE("cpu.max", .fixed = "max 100000\n"),
	PSEUDO_FILE("cpu.stat", .show = show_cpu_stat),
	PSEUDO_FILE("cpu.weight", .fixed = "100\n"),
	PSEUDO_FILE("cpuset.cpus", .fixed = "\n"),
	PSEUDO_FILE("cpuset.cpus.effective", .show = proc_all_cpus),
	PSEUDO_FILE("cpuset.mems", .fixed = "\n"),
	PSEUDO_FILE("cpuset.mems.effective", .fixed = "0\n"),
	PSEUDO_FILE("memory.current", .show = show_memory_current),
	PSEUDO_FILE("memory.high", .fixed = "max\n"),
	PSEUDO_FILE("memory.low", .fixed = "0\n"),
	PSEUDO_FILE("memory.max", .show = show_memory_max),
	PSEUDO_FILE("memory.peak", .show = show_memory_peak),
	PSEUDO_FILE("memory.stat", .show = show_memory_stat),
	PSEUDO_FILE("memory.swap.current", .fixed = "0\n"),
	PSEUDO_FILE("memory.swap.max", .fixed = "0\n"),
	PSEUDO_FILE("pids.current", .show = show_pids_current),
	PSEUDO_FILE("pids.max", .show = show_pids_max),
	{ 0 },
};

/* The JVM takes a controller that is missing here for a host without cgroups. */
int proc_cgroups(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	static const char *const controllers[] = { "cpuset", "cpu", "cpuacct", "blkio", "memory", "pids" };
	text_puts(out, "#subsys_name\thierarchy\tnum_cgroups\tenabled\n");
	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
		text_printf(out, "%s\t0\t1\t1\n", controllers[i]);
	return 0;
}

int cgroupfs_new(struct inode **out)
{
	static const struct superblock_ops ops = { "cgroup2", CGROUP2_SUPER_MAGIC, .release = pseudo_release,
						   .saved = &saved_cgroupfs };
	static const struct pseudo_entry root = PSEUDO_FOLDER("/", .children = entries);
	return pseudo_new(&ops, &root, out);
}
