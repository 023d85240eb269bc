/* The top of /proc. */
#include <linux/magic.h>

#include "fs/filesystems.h"
#include "fs/locks.h"
#include "platform/base/alloc.h"
#include "sentry/ipc/ipc.h"
#include "sentry/proc/proc.h"
#include "sentry/pseudofs.h"

/* While the sandbox is set up, the caller is no task. */
static int show_self(const struct pseudo_subject *subject, struct text *out)
{
	int32_t pid = proc_number(subject, caller_ops->ids().pid);
	text_printf(out, "%d", pid);
	return pid ? 0 : -ENOENT;
}

static int show_thread_self(const struct pseudo_subject *subject, struct text *out)
{
	int err = show_self(subject, out);
	text_printf(out, "/task/%d", proc_number(subject, caller_ops->ids().tid));
	return err;
}

/* Memory is the sandbox's limit and what is charged to it. Changed files are kept in memory, so
 * they show as tmpfs does on Linux. Host files are cached by the host, at no charge. */
static int show_meminfo(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	uint64_t total = charge_limit(), used = min(charge_used(), total);
	uint64_t files = min(disk_quota.used * PAGE_BYTES, used);
	const struct {
		const char *label;
		uint64_t bytes;
	} rows[] = {
		{ "MemTotal:", total },
		{ "MemFree:", total - used },
		{ "MemAvailable:", total - used },
		{ "Buffers:", 0 },
		{ "Cached:", files },
		{ "SwapCached:", 0 },
		{ "Active:", used },
		{ "Inactive:", 0 },
		{ "Active(anon):", used },
		{ "Inactive(anon):", 0 },
		{ "Active(file):", 0 },
		{ "Inactive(file):", 0 },
		{ "SwapTotal:", 0 },
		{ "SwapFree:", 0 },
		{ "Dirty:", 0 },
		{ "Writeback:", 0 },
		{ "AnonPages:", used - files },
		{ "Shmem:", files },
		{ "Slab:", 0 },
		{ "SReclaimable:", 0 },
		{ "CommitLimit:", total },
		{ "Committed_AS:", used },
	};
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		text_printf(out, "%-16s%8lu kB\n", rows[i].label, rows[i].bytes / KIB);
	return 0;
}

/* Nothing is ever paged in or out. */
static int show_vmstat(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	uint64_t unused = charge_limit() - min(charge_used(), charge_limit());
	text_printf(out, "nr_free_pages %lu\nnr_shmem %lu\n", unused / PAGE_BYTES, disk_quota.used);
	text_puts(out, "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n");
	return 0;
}

static int show_locks(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	locks_describe(out);
	return 0;
}

const char *const filesystem_types[] = { "sysfs", "proc", "tmpfs", "devpts", "overlay", "hostfs", "cgroup2" };
const uint32_t filesystem_type_count = ARRAY_SIZE(filesystem_types);

static int show_filesystems(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	for (uint32_t i = 0; i < filesystem_type_count; i++)
		text_printf(out, "nodev\t%s\n", filesystem_types[i]);
	return 0;
}

static const struct pseudo_entry kordon_entries[] = {
	PSEUDO_FILE("instance", .show = proc_instance),
	{ 0 },
};

static const struct pseudo_entry entries[] = {
	PSEUDO_LINK("self", .show = show_self),
	PSEUDO_LINK("thread-self", .show = show_thread_self),
	PSEUDO_LINK("mounts", .fixed = "self/mounts"),
	PSEUDO_LINK("net", .fixed = "self/net"),
	PSEUDO_FOLDER("kordon", .children = kordon_entries),
	PSEUDO_FOLDER("sys", .children = proc_sys),
	PSEUDO_FOLDER("sysvipc", .children = proc_sysvipc),
	PSEUDO_FILE("cgroups", .show = proc_cgroups),
	PSEUDO_FILE("cmdline", .fixed = "\n"),
	PSEUDO_FILE("config.gz", .show = proc_config),
	PSEUDO_FILE("cpuinfo", .show = proc_cpuinfo),
	PSEUDO_FILE("diskstats", .fixed = ""),
	PSEUDO_FILE("filesystems", .show = show_filesystems),
	PSEUDO_FILE("loadavg", .show = proc_loadavg),
	PSEUDO_FILE("locks", .show = show_locks),
	PSEUDO_FILE("meminfo", .show = show_meminfo),
	PSEUDO_FILE("modules", .fixed = ""),
	PSEUDO_FILE("partitions", .fixed = ""),
	PSEUDO_FILE("stat", .show = proc_system_stat),
	PSEUDO_FILE("swaps", .fixed = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
	PSEUDO_FILE("uptime", .show = proc_uptime),
	PSEUDO_FILE("version", .fixed = "Linux version " SYSTEM_RELEASE " (kordon@kordon) " SYSTEM_VERSION "\n"),
	PSEUDO_FILE("vmstat", .show = show_vmstat),
	{ 0 },
};

int procfs_new(struct inode **out)
{
	static const struct superblock_ops ops = { "proc", PROC_SUPER_MAGIC, .release = pseudo_release,
						   .saved = &saved_procfs };
	static const struct pseudo_entry root = PSEUDO_FOLDER("/", .children = entries, .series = &proc_processes);
	return pseudo_new(&ops, &root, out);
}

int procfs_new_for(struct pid_namespace *pids, struct inode **out)
{
	int err = procfs_new(out);
	if (err == 0)
		pseudo_set_scope(*out, (struct namespace_base *)pids);
	return err;
}
