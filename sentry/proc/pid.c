/* The folders /proc/PID and /proc/PID/task/TID, and their small files. */
#include <linux/oom.h>
#include <stdlib.h>
#include <string.h>

#include "fs/mount.h"
#include "net/inet/report.h"
#include "net/proc.h"
#include "sentry/guest.h"
#include "sentry/ns/ns.h"
#include "sentry/proc/proc.h"
#include "sentry/pseudofs.h"
#include "sentry/task/life.h"

int proc_add_path(struct text *out, const struct path *path)
{
	char name[PATH_MAX];
	int length = path_describe(path, &current_task()->fs->root, name, sizeof(name));
	if (length < 0)
		return length;
	text_add(out, name, (size_t)length);
	return 0;
}

void proc_add_escaped(struct text *out, const char *name, const char *special, bool octal)
{
	for (;; name++) {
		size_t length = strcspn(name, special);
		text_add(out, name, length);
		name += length;
		if (!*name)
			return;
		if (octal)
			text_printf(out, "\\%03o", *name);
		else
			text_printf(out, "\\%c", *name == '\n' ? 'n' : *name);
	}
}

static int copy_place(const struct path *path, struct path *out)
{
	if (!path)
		return -ENOENT;
	*out = path_copy(path);
	return 0;
}

static int jump_exe(const struct pseudo_subject *subject, struct path *out)
{
	const struct task *task = subject->object;
	const struct file *exe = task->mm ? mm_image(task->mm)->exe : NULL;
	return copy_place(exe ? &exe->path : NULL, out);
}

static int jump_cwd(const struct pseudo_subject *subject, struct path *out)
{
	const struct task *task = subject->object;
	return copy_place(task->fs ? &task->fs->cwd : NULL, out);
}

static int jump_root(const struct pseudo_subject *subject, struct path *out)
{
	const struct task *task = subject->object;
	return copy_place(task->fs ? &task->fs->root : NULL, out);
}

static int show_place(int (*jump)(const struct pseudo_subject *subject, struct path *out),
		      const struct pseudo_subject *subject, struct text *out)
{
	AUTO_PATH place = { 0 };
	return jump(subject, &place) ?: proc_add_path(out, &place);
}

static int show_exe(const struct pseudo_subject *subject, struct text *out)
{
	return show_place(jump_exe, subject, out);
}

static int show_cwd(const struct pseudo_subject *subject, struct text *out)
{
	return show_place(jump_cwd, subject, out);
}

static int show_root(const struct pseudo_subject *subject, struct text *out)
{
	return show_place(jump_root, subject, out);
}

/* Programs read the mounts of pid 1, which has no root of its own, so it shows the reader's. */
static int describe_mounts(const struct task *task, bool info, struct text *out)
{
	const struct fs_context *fs = task->process->inert ? current_task()->fs : task->fs;
	if (!fs)
		return -EINVAL;
	mounts_describe(&fs->root, info, out);
	return 0;
}

static int show_mounts(const struct pseudo_subject *subject, struct text *out)
{
	return describe_mounts(subject->object, false, out);
}

static int show_mountinfo(const struct pseudo_subject *subject, struct text *out)
{
	return describe_mounts(subject->object, true, out);
}

PSEUDO_LINE(show_comm, "%s", ((struct task *)subject->object)->name)
PSEUDO_LINE(show_personality, "%08x", ((struct task *)subject->object)->personality)
PSEUDO_LINE(show_oom_score_adj, "%d", ((struct task *)subject->object)->process->oom_score_adj)

static int store_comm(const struct pseudo_subject *subject, const char *value)
{
	struct task *task = subject->object;
	if (task->process != current_task()->process)
		return -EINVAL;
	memset(task->name, 0, sizeof(task->name));
	memcpy(task->name, value, strnlen(value, sizeof(task->name) - 1));
	return 0;
}

static int store_oom_score_adj(const struct pseudo_subject *subject, const char *value)
{
	struct process *process = ((struct task *)subject->object)->process;
	char *end;
	long score = strtol(value, &end, 0);
	if (end == value || end[strspn(end, " \t\n")] || score < OOM_SCORE_ADJ_MIN || score > OOM_SCORE_ADJ_MAX)
		return -EINVAL;
	if (cred_capable(current->cred, CAP_SYS_RESOURCE))
		process->oom_score_adj_min = (int)score;
	else if (score < process->oom_score_adj_min)
		return -EACCES;
	process->oom_score_adj = (int)score;
	return 0;
}

static int show_children(const struct pseudo_subject *subject, struct text *out)
{
	const struct task *task = subject->object;
	list_for_each(&task->process->children, struct process, child, sibling_node)
		if (child->parent_task == task)
			text_printf(out, "%d ", proc_number(subject, child->pid));
	return 0;
}

static const struct pseudo_entry task_entries[] = {
	{ "fd", S_IFDIR | 0500, .series = &proc_fd_links },
	PSEUDO_FOLDER("fdinfo", .guarded = true, .series = &proc_fd_infos),
	{ "ns", S_IFDIR | 0511, .children = proc_namespaces },
	PSEUDO_FOLDER("net", .children = proc_net, .more_children = proc_net_inet),
	PSEUDO_LINK("exe", .guarded = true, .show = show_exe, .jump = jump_exe),
	PSEUDO_LINK("cwd", .guarded = true, .show = show_cwd, .jump = jump_cwd),
	PSEUDO_LINK("root", .guarded = true, .show = show_root, .jump = jump_root),
	PSEUDO_FILE("maps", .guarded = true, .show = proc_maps),
	PSEUDO_FILE("smaps", .guarded = true, .show = proc_smaps),
	PSEUDO_FILE("smaps_rollup", .guarded = true, .show = proc_smaps_rollup),
	PSEUDO_FILE("status", .show = proc_status),
	PSEUDO_FILE("statm", .show = proc_statm),
	PSEUDO_FILE("cmdline", .show = proc_cmdline),
	PSEUDO_FILE("limits", .show = proc_limits),
	PSEUDO_FILE("mounts", .show = show_mounts),
	PSEUDO_FILE("mountinfo", .show = show_mountinfo),
	PSEUDO_FILE("cgroup", .fixed = "0::/\n"),
	{ "environ", S_IFREG | 0400, .guarded = true, .show = proc_environ },
	{ "auxv", S_IFREG | 0400, .guarded = true, .show = proc_auxv },
	{ "personality", S_IFREG | 0400, .guarded = true, .show = show_personality },
	{ "mem", S_IFREG | 0600, .guarded = true, .open = proc_open_memory },
	{ "uid_map", S_IFREG | 0644, .variant = SETTING_UID_MAP, .open = proc_open_user_setting },
	{ "gid_map", S_IFREG | 0644, .variant = SETTING_GID_MAP, .open = proc_open_user_setting },
	{ "setgroups", S_IFREG | 0644, .variant = SETTING_SETGROUPS, .open = proc_open_user_setting },
	{ "comm", S_IFREG | 0644, .show = show_comm, .store = store_comm },
	{ "oom_score_adj", S_IFREG | 0644, .show = show_oom_score_adj, .store = store_oom_score_adj },
	{ 0 },
};

static bool select_task(struct pseudo_subject *subject)
{
	struct task *task = task_find(pid_id_in(proc_pids(subject), subject->number));
	if (!task)
		return false;
	bool own = task->process == current_task()->process;
	subject->object = task;
	subject->birth = task->process->start_time;
	subject->uid = task->caller.cred->euid;
	subject->gid = task->caller.cred->egid;
	/* A process can always list its own descriptors. */
	subject->root_owns_files = !own && !(task->mm && mm_image(task->mm)->dumpable);
	subject->off_limits = !own && !task_may_inspect(task);
	return true;
}

static bool select_thread(struct pseudo_subject *subject)
{
	const struct process *process = ((struct task *)subject->object)->process;
	return select_task(subject) && ((struct task *)subject->object)->process == process;
}

static int32_t next_thread(const struct pseudo_subject *folder, int32_t from)
{
	const struct process *process = ((struct task *)folder->object)->process;
	const struct task *task = task_after_in(proc_pids(folder), max(from - 1, 0));
	while (task && task->process != process)
		task = task_after_in(proc_pids(folder), proc_number(folder, task->tid));
	return task ? proc_number(folder, task->tid) : -1;
}

/* No task reaches a block device. */
static int add_io(struct text *out, const struct usage *usage)
{
	text_printf(out, "rchar: %lu\nwchar: %lu\nsyscr: %lu\nsyscw: %lu\n", usage->read.bytes, usage->written.bytes,
		    usage->read.calls, usage->written.calls);
	text_puts(out, "read_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0\n");
	return 0;
}

static int show_thread_io(const struct pseudo_subject *subject, struct text *out)
{
	return add_io(out, &((struct task *)subject->object)->usage);
}

static const struct pseudo_entry thread_entries[] = {
	PSEUDO_FILE("stat", .show = proc_thread_stat),
	{ "io", S_IFREG | 0400, .guarded = true, .show = show_thread_io },
	PSEUDO_FILE("children", .show = show_children),
	{ 0 },
};
static const struct pseudo_entry thread_folder =
	PSEUDO_FOLDER("TID", .children = thread_entries, .more_children = task_entries);
static const struct pseudo_series threads = { .entry = &thread_folder, .next = next_thread, .select = select_thread };

static int32_t next_process(const struct pseudo_subject *folder, int32_t from)
{
	const struct process *process = process_after_in(proc_pids(folder), max(from - 1, 0));
	return process ? proc_number(folder, process->pid) : -1;
}

static uint32_t count_threads(const struct pseudo_subject *subject)
{
	return proc_thread_count(((struct task *)subject->object)->process);
}

static int show_process_io(const struct pseudo_subject *subject, struct text *out)
{
	struct process *process = ((struct task *)subject->object)->process;
	struct usage usage = process_usage(process);
	usage_add(&usage, &process->children_usage);
	return add_io(out, &usage);
}

static const struct pseudo_entry process_entries[] = {
	PSEUDO_FILE("stat", .show = proc_process_stat),
	{ "io", S_IFREG | 0400, .guarded = true, .show = show_process_io },
	PSEUDO_FOLDER("task", .series = &threads, .count_subfolders = count_threads),
	{ 0 },
};
static const struct pseudo_entry process_folder =
	PSEUDO_FOLDER("PID", .children = process_entries, .more_children = task_entries);
/* As on Linux, a thread's id can be looked up here though it is not listed. */
const struct pseudo_series proc_processes = { .entry = &process_folder, .next = next_process, .select = select_task };

int procfs_task_of(struct inode *folder, struct task **out)
{
	struct pseudo_subject subject;
	int err = pseudo_subject_of(folder, &process_folder, &subject);
	if (err == 0)
		*out = subject.object;
	return err;
}
