/* /sys: the processors, and the folders that programs expect to find, if only empty. */
#include <linux/magic.h>
#include <string.h>

#include "fs/mount.h"
#include "net/inet/report.h"
#include "sentry/proc/proc.h"
#include "sentry/pseudofs.h"

static int show_set(void (*add)(struct text *out, const struct cpu_mask *cpus), int32_t only, struct text *out)
{
	struct cpu_mask cpus = { 0 };
	if (only < 0)
		memset(&cpus, 0xff, sizeof(cpus));
	else
		cpus.words[only / 64] = 1ull << only % 64;
	add(out, &cpus);
	return 0;
}

int proc_all_cpus(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	return show_set(proc_add_cpu_list, -1, out);
}

static int show_all_mask(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	return show_set(proc_add_cpu_mask, -1, out);
}

static int show_own_mask(const struct pseudo_subject *subject, struct text *out)
{
	return show_set(proc_add_cpu_mask, subject->number, out);
}

PSEUDO_LINE(show_own_number, "%d", subject->number)
PSEUDO_LINE(show_highest_number, "%d", CPU_LIMIT - 1)

/* One package, with one thread in each core. */
static const struct pseudo_entry topology_entries[] = {
	PSEUDO_FILE("core_cpus", .show = show_own_mask),
	PSEUDO_FILE("core_cpus_list", .show = show_own_number),
	PSEUDO_FILE("core_id", .show = show_own_number),
	PSEUDO_FILE("core_siblings", .show = show_all_mask),
	PSEUDO_FILE("core_siblings_list", .show = proc_all_cpus),
	PSEUDO_FILE("die_id", .fixed = "0\n"),
	PSEUDO_FILE("package_cpus", .show = show_all_mask),
	PSEUDO_FILE("package_cpus_list", .show = proc_all_cpus),
	PSEUDO_FILE("physical_package_id", .fixed = "0\n"),
	PSEUDO_FILE("thread_siblings", .show = show_own_mask),
	PSEUDO_FILE("thread_siblings_list", .show = show_own_number),
	{ 0 },
};

static const struct pseudo_entry processor_entries[] = {
	PSEUDO_FILE("online", .fixed = "1\n"),
	PSEUDO_FOLDER("topology", .children = topology_entries),
	{ 0 },
};

static int32_t next_processor(UNUSED const struct pseudo_subject *folder, int32_t from)
{
	return (unsigned)from < min(this_system.cpus, (unsigned)CPU_LIMIT) ? from : -1;
}

static const struct pseudo_entry processor = PSEUDO_FOLDER("cpuN", .children = processor_entries);
static const struct pseudo_series processors = { .prefix = "cpu", .entry = &processor, .next = next_processor };

static const struct pseudo_entry cpu_entries[] = {
	PSEUDO_FILE("isolated", .fixed = "\n"),
	PSEUDO_FILE("kernel_max", .show = show_highest_number),
	PSEUDO_FILE("offline", .fixed = "\n"),
	PSEUDO_FILE("online", .show = proc_all_cpus),
	PSEUDO_FILE("possible", .show = proc_all_cpus),
	PSEUDO_FILE("present", .show = proc_all_cpus),
	{ 0 },
};

/* A table of one entry. */
#define ONLY(...) ((const struct pseudo_entry[]){ __VA_ARGS__, { 0 } })

static const struct pseudo_entry system_entries[] = {
	PSEUDO_FOLDER("cpu", .children = cpu_entries, .series = &processors),
	{ 0 },
};

static const struct pseudo_entry huge_page_entries[] = {
	PSEUDO_FILE("defrag", .fixed = "always defer defer+madvise madvise [never]\n"),
	PSEUDO_FILE("enabled", .fixed = "always madvise [never]\n"),
	{ 0 },
};

static const struct pseudo_entry mm_entries[] = {
	PSEUDO_FOLDER("transparent_hugepage", .children = huge_page_entries),
	{ 0 },
};

static const struct pseudo_entry entries[] = {
	PSEUDO_FOLDER("block"),
	PSEUDO_FOLDER("bus"),
	PSEUDO_FOLDER("class", .children = ONLY(PSEUDO_FOLDER("net", .children = sys_class_net))),
	PSEUDO_FOLDER("dev", .children = ONLY(PSEUDO_FOLDER("block"))),
	PSEUDO_FOLDER("devices", .children = ONLY(PSEUDO_FOLDER("system", .children = system_entries))),
	PSEUDO_FOLDER("fs", .children = ONLY(PSEUDO_FOLDER("cgroup"))),
	PSEUDO_FOLDER("kernel", .children = ONLY(PSEUDO_FOLDER("mm", .children = mm_entries))),
	{ 0 },
};

int sysfs_new(struct inode **out)
{
	static const struct superblock_ops ops = { "sysfs", SYSFS_MAGIC, .release = pseudo_release,
						   .saved = &saved_sysfs };
	static const struct pseudo_entry root = PSEUDO_FOLDER("/", .children = entries);
	return pseudo_new(&ops, &root, out);
}

int sysfs_mount_cgroup(const struct fs_context *fs)
{
	AUTO_PATH place = { 0 };
	AUTO(inode) *root = NULL;
	if (vfs_lookup(fs, NULL, "/sys/fs/cgroup", 0, &place) < 0 || path_inode(&place)->sb->ops->magic != SYSFS_MAGIC)
		return 0;
	uint32_t flags = MOUNT_READ_ONLY | MOUNT_NO_SUID | MOUNT_NO_DEV | MOUNT_NO_EXEC;
	return cgroupfs_new(&root) ?: mount_attach(&place, root, "cgroup", flags);
}
