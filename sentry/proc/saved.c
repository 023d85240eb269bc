/* Saves the file systems of /proc and /sys, and the little that /proc remembers. */
#include "sentry/saved.h"
#include "sentry/proc/proc.h"

static struct inode *made_by(int (*constructor)(struct inode **out))
{
	struct inode *root = NULL;
	load_must(constructor(&root));
	return root;
}

static void *sysfs_create(UNUSED const struct record *record)
{
	return made_by(sysfs_new);
}

static void *cgroupfs_create(UNUSED const struct record *record)
{
	return made_by(cgroupfs_new);
}

SAVED_PSEUDO_TYPE(saved_sysfs, "sysfs", .save = pseudo_save_nothing, .create = sysfs_create);
SAVED_PSEUDO_TYPE(saved_cgroupfs, "cgroupfs", .save = pseudo_save_nothing, .create = cgroupfs_create);

/* Times are bounded so that no sum of them overflows. */
#define SAVED_SUM(name, member) SAVED_BOUNDED(name, struct proc_history, member, INT64_MAX / 4)

static const struct saved_member history_members[] = {
	SAVED_BYTES("boot-id", struct proc_history, boot_id),
	SAVED_NUMBER("has-boot-id", struct proc_history, has_boot_id),
	SAVED_NUMBER("boot-id-forks", struct proc_history, boot_id_forks),
	SAVED_SUM("busy", reported.busy),
	SAVED_SUM("idle", reported.idle),
	SAVED_SUM("switches", reported.switches),
	SAVED_SUM("last-busy", last_sum.busy),
	SAVED_SUM("last-switches", last_sum.switches),
	SAVED_NUMBER("load-1", struct proc_history, loads[0]),
	SAVED_NUMBER("load-5", struct proc_history, loads[1]),
	SAVED_NUMBER("load-15", struct proc_history, loads[2]),
	SAVED_SUM("loads-time", loads_time),
	SAVED_SUM("loads-busy", loads_busy),
	{ 0 },
};

static void history_save(void *history)
{
	save_members(history_members, history);
}

static void *history_create(const struct record *record)
{
	load_members(record, history_members, &proc_history);
	return &proc_history;
}

SAVED_TYPE(saved_proc_history, .name = "proc-history", .save = history_save, .create = history_create);

static void procfs_save(void *root)
{
	save_needed("pids", &saved_pid_namespace, pseudo_scope(root));
	save_link("history", &saved_proc_history, &proc_history);
}

static void *procfs_create(const struct record *record)
{
	struct inode *root = NULL;
	load_must(procfs_new_for(load_optional(record, "pids", "pid-namespace"), &root));
	return root;
}

SAVED_PSEUDO_TYPE(saved_procfs, "procfs", .save = procfs_save, .create = procfs_create);
