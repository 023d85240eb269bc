/* What the parts of /proc share. Below /proc/PID a subject's object is a task, which for a process
 * is its leader. It may be a zombie, or have no mm, fds or fs. */
#pragma once

#include "fs/pseudo.h"
#include "sentry/pseudofs.h"
#include "sentry/system.h"
#include "sentry/task.h"

typedef int proc_show(const struct pseudo_subject *subject, struct text *out);

/* The pid namespace that this /proc shows, and an id's number there. */
static inline const struct pid_namespace *proc_pids(const struct pseudo_subject *subject)
{
	return (struct pid_namespace *)subject->scope;
}

static inline int32_t proc_number(const struct pseudo_subject *subject, int32_t id)
{
	return pid_number_in(proc_pids(subject), id);
}

#define UUID_BYTES 16

/* Summed over the processors. */
struct proc_times {
	nanos busy, idle;
	int64_t switches;
};

/* What later reads must agree with. */
extern struct proc_history {
	uint8_t boot_id[UUID_BYTES];
	bool has_boot_id;
	uint64_t boot_id_forks; /* as they were counted when it was chosen: a copy gets another */
	struct proc_times reported, last_sum;
	uint64_t loads[LOAD_AVERAGES];
	nanos loads_time, loads_busy; /* when those were worked out */
} proc_history;

/* saved.c */
extern const struct saved_type saved_procfs, saved_sysfs, saved_cgroupfs;

/* namespaces.c */
extern const struct pseudo_entry proc_namespaces[];
MUST_USE int proc_open_user_setting(const struct pseudo_subject *subject, struct file *file);

/* pid.c */
extern const struct pseudo_series proc_processes;
/* Adds the place's name as the current task sees it. */
MUST_USE int proc_add_path(struct text *out, const struct path *path);
/* Adds a name with each byte of `special` as a backslash and three octal digits, or as C has it. */
void proc_add_escaped(struct text *out, const char *name, const char *special, bool octal);

/* status.c */
proc_show proc_process_stat, proc_thread_stat, proc_status, proc_limits;
/* A leader that has exited counts until it is reaped. */
uint32_t proc_thread_count(const struct process *process);

/* memory.c */
proc_show proc_statm, proc_maps, proc_smaps, proc_smaps_rollup, proc_cmdline, proc_environ, proc_auxv;

/* mem.c */
MUST_USE int proc_open_memory(const struct pseudo_subject *subject, struct file *file);

/* fd.c */
extern const struct pseudo_series proc_fd_links, proc_fd_infos;

/* load.c */
proc_show proc_system_stat, proc_uptime, proc_loadavg;
/* The processor time that all tasks have used. */
nanos proc_busy_time(void);

/* cgroup.c */
proc_show proc_cgroups;
MUST_USE int cgroupfs_new(struct inode **out);

/* sysfs.c */
proc_show proc_all_cpus;

/* config.c */
proc_show proc_config;

/* cpuinfo.c */
proc_show proc_cpuinfo;

/* cpuset.c: sets of processors, as "0-2,5" and as "27". */
void proc_add_cpu_list(struct text *out, const struct cpu_mask *cpus);
void proc_add_cpu_mask(struct text *out, const struct cpu_mask *cpus);

/* sysctl.c */
extern const struct pseudo_entry proc_sys[];
proc_show proc_instance;
