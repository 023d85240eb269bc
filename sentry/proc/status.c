/* /proc/PID/stat, status and limits. */
#include "fs/tty.h"
#include "sentry/mm/mm.h"
#include "sentry/proc/proc.h"
#include "sentry/ptrace.h"

#define NICE_TO_PRIORITY 20
#define OLD_SIGNALS 0x7fffffff
/* The bits of stat's flags field that tools look at. */
#define FLAG_EXITING 0x4
#define FLAG_FORKED_WITHOUT_EXEC 0x40

static const char *state_of(struct task *task)
{
	if (!list_linked(&task->process_node) || task->process->zombie)
		return "Z (zombie)";
	if (ptrace_is_stopped(task))
		return "t (tracing stop)";
	if (task->signals.stopped)
		return "T (stopped)";
	return caller_is_asleep(&task->caller) || task->process->inert ? "S (sleeping)" : "R (running)";
}

static int32_t parent_of(const struct process *process)
{
	return process->parent ? process->parent->pid : 0;
}

uint32_t proc_thread_count(const struct process *process)
{
	return process->task_count + !list_linked(&process->leader->process_node);
}

static struct usage usage_of(struct task *task)
{
	struct usage usage = task->usage;
	usage.cpu_time = task_cpu_time(task);
	return usage;
}

static void add_identity_fields(struct text *out, const struct pseudo_subject *subject)
{
	struct task *task = subject->object;
	const struct process *process = task->process;
	int32_t sid = process->group->session->sid, foreground = -1;
	uint64_t terminal = 0;
	if (!process->left_terminal)
		tty_of_session(sid, &terminal, &foreground);
	text_printf(out, "%d (%s) %c %d %d %d %lu %d %u", proc_number(subject, task->tid), task->name, *state_of(task),
		    proc_number(subject, parent_of(process)), proc_number(subject, process->group->pgid),
		    proc_number(subject, sid), terminal, foreground < 0 ? foreground : proc_number(subject, foreground),
		    (task->exiting ? FLAG_EXITING : 0) | (process->executions ? 0 : FLAG_FORKED_WITHOUT_EXEC));
}

/* No fault is major, and all time is user time. */
static void add_time_fields(struct text *out, const struct task *task, const struct usage *usage)
{
	const struct process *process = task->process;
	const struct usage *children = &process->children_usage;
	int priority = task->scheduling.priority ? -1 - (int)task->scheduling.priority : task->nice + NICE_TO_PRIORITY;
	nanos start = task == process->leader ? process->start_time : task->start_time;
	text_printf(out, " %lu %lu 0 0 %ld 0 %ld 0", usage->faults, children->faults, ticks_of(usage->cpu_time),
		    ticks_of(children->cpu_time));
	text_printf(out, " %d %d %u 0 %ld", priority, task->nice, proc_thread_count(process),
		    ticks_of(start - this_system.boot_time));
}

static int add_stat(struct text *out, const struct pseudo_subject *subject, struct usage usage)
{
	static const struct mm_image no_image;
	struct task *task = subject->object;
	const struct process *process = task->process;
	const struct mm_image *image = task->mm && !subject->off_limits ? mm_image(task->mm) : &no_image;
	struct mm_usage memory = task->mm ? mm_usage(task->mm) : (struct mm_usage){ 0 };
	struct signal_summary signals = signal_summary(task);

	add_identity_fields(out, subject);
	add_time_fields(out, task, &usage);
	text_printf(out, " %lu %lu %lu %lu %lu %lu 0 0", memory.mapped, memory.resident / PAGE_BYTES,
		    process->limits[RLIMIT_RSS].soft, image->code_start, image->code_end, image->stack_start);
	text_printf(out, " %lu %lu %lu %lu 0 0 0", signals.pending & OLD_SIGNALS, signals.blocked & OLD_SIGNALS,
		    signals.ignored & OLD_SIGNALS, signals.caught & OLD_SIGNALS);
	text_printf(out, " %d 0 %u %u 0 0 0", task == process->leader ? process->exit_signal : -1,
		    task->scheduling.priority, task->scheduling.policy);
	text_printf(out, " %lu %lu %lu %lu %lu %lu %lu %d\n", image->data_start, image->data_end, image->brk_start,
		    image->arg_start, image->arg_end, image->env_start, image->env_end,
		    process->zombie && !subject->off_limits ? process->exit_status : 0);
	return 0;
}

int proc_process_stat(const struct pseudo_subject *subject, struct text *out)
{
	return add_stat(out, subject, process_usage(((struct task *)subject->object)->process));
}

int proc_thread_stat(const struct pseudo_subject *subject, struct text *out)
{
	return add_stat(out, subject, usage_of(subject->object));
}

/* Its number in each pid namespace from that of this /proc down to the task's own. */
static void add_nested_numbers(struct text *out, const struct pseudo_subject *subject, const char *label, int32_t id)
{
	const struct pid_namespace *inner[MAX_NAMESPACE_DEPTH], *pids = ((struct task *)subject->object)->process->pids;
	size_t count = 0;
	for (; pids != proc_pids(subject); pids = pids->parent)
		inner[count++] = pids;
	text_printf(out, "%s:\t%d", label, proc_number(subject, id));
	while (count > 0)
		text_printf(out, "\t%d", pid_number_in(inner[--count], id));
	text_puts(out, "\n");
}

static void add_ids(struct text *out, const struct pseudo_subject *subject)
{
	const struct task *task = subject->object;
	const struct process *process = task->process;
	const struct cred *cred = task->caller.cred, *own = current->cred;
	text_printf(out, "Tgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n",
		    proc_number(subject, process->pid), proc_number(subject, task->tid),
		    proc_number(subject, parent_of(process)),
		    task->tracer ? proc_number(subject, task->tracer->tid) : 0);
	text_printf(out, "Uid:\t%u\t%u\t%u\t%u\n", uid_shown(own, cred->uid), uid_shown(own, cred->euid),
		    uid_shown(own, cred->suid), uid_shown(own, cred->fsuid));
	text_printf(out, "Gid:\t%u\t%u\t%u\t%u\n", gid_shown(own, cred->gid), gid_shown(own, cred->egid),
		    gid_shown(own, cred->sgid), gid_shown(own, cred->fsgid));
	text_printf(out, "FDSize:\t%u\nGroups:\t", task->fds ? fdtable_capacity(task->fds) : 0);
	for (uint32_t i = 0; i < cred->group_count; i++)
		text_printf(out, "%s%u", i ? " " : "", gid_shown(own, cred->groups[i]));
	text_puts(out, " \n");
	add_nested_numbers(out, subject, "NStgid", process->pid);
	add_nested_numbers(out, subject, "NSpid", task->tid);
	add_nested_numbers(out, subject, "NSpgid", process->group->pgid);
	add_nested_numbers(out, subject, "NSsid", process->group->session->sid);
}

static void add_memory_use(struct text *out, struct mm *mm)
{
	struct mm_usage usage = mm_usage(mm);
	const struct mm_image *image = mm_image(mm);
	uint64_t program = min(page_up(image->code_end) - page_down(image->code_start), usage.code);
	const struct {
		const char *label;
		uint64_t bytes;
	} rows[] = {
		{ "VmPeak", usage.peak_mapped },
		{ "VmSize", usage.mapped },
		{ "VmLck", usage.locked },
		{ "VmHWM", usage.peak_resident },
		{ "VmRSS", usage.resident },
		{ "RssAnon", usage.anonymous },
		{ "RssFile", usage.file },
		{ "RssShmem", usage.shared },
		{ "VmData", usage.data },
		{ "VmStk", usage.stack },
		{ "VmExe", program },
		{ "VmLib", usage.code - program },
		{ "VmPTE", usage.tables },
		{ "VmSwap", 0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		text_printf(out, "%s:\t%8lu kB\n", rows[i].label, rows[i].bytes / KIB);
}

static void add_masks(struct text *out, const struct task *task)
{
	const struct cred *cred = task->caller.cred;
	struct signal_summary signals = signal_summary(task);
	text_printf(out, "SigPnd:\t%016lx\nShdPnd:\t%016lx\nSigBlk:\t%016lx\nSigIgn:\t%016lx\nSigCgt:\t%016lx\n",
		    signals.pending, signals.shared_pending, signals.blocked, signals.ignored, signals.caught);
	text_printf(out, "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\nCapBnd:\t%016lx\nCapAmb:\t%016lx\n",
		    cred->inheritable, cred->permitted, cred->effective, cred->bounding, cred->ambient);
}

int proc_status(const struct pseudo_subject *subject, struct text *out)
{
	struct task *task = subject->object;
	text_puts(out, "Name:\t");
	proc_add_escaped(out, task->name, "\n\\", false);
	if (task->fs)
		text_printf(out, "\nUmask:\t%04o", task->fs->umask);
	text_printf(out, "\nState:\t%s\n", state_of(task));
	add_ids(out, subject);
	if (task->mm)
		add_memory_use(out, task->mm);
	text_printf(out, "Threads:\t%u\n", proc_thread_count(task->process));
	add_masks(out, task);
	text_printf(out, "NoNewPrivs:\t%d\nSeccomp:\t%u\nSeccomp_filters:\t%u\nCpus_allowed:\t", task->no_new_privs,
		    task->seccomp.mode, seccomp_filter_count(task));
	proc_add_cpu_mask(out, &task->scheduling.affinity);
	text_puts(out, "Cpus_allowed_list:\t");
	proc_add_cpu_list(out, &task->scheduling.affinity);
	text_puts(out, "Mems_allowed:\t00000001\nMems_allowed_list:\t0\n");
	text_printf(out, "voluntary_ctxt_switches:\t%lu\nnonvoluntary_ctxt_switches:\t0\n", task->usage.sleeps);
	return 0;
}

static void add_limit(struct text *out, uint64_t value)
{
	if (value == RLIM_INFINITY)
		text_printf(out, "%-20s ", "unlimited");
	else
		text_printf(out, "%-20lu ", value);
}

int proc_limits(const struct pseudo_subject *subject, struct text *out)
{
	static const struct {
		const char *name, *unit;
	} resources[RLIM_NLIMITS] = {
		[RLIMIT_CPU] = { "cpu time", "seconds" },
		[RLIMIT_FSIZE] = { "file size", "bytes" },
		[RLIMIT_DATA] = { "data size", "bytes" },
		[RLIMIT_STACK] = { "stack size", "bytes" },
		[RLIMIT_CORE] = { "core file size", "bytes" },
		[RLIMIT_RSS] = { "resident set", "bytes" },
		[RLIMIT_NPROC] = { "processes", "processes" },
		[RLIMIT_NOFILE] = { "open files", "files" },
		[RLIMIT_MEMLOCK] = { "locked memory", "bytes" },
		[RLIMIT_AS] = { "address space", "bytes" },
		[RLIMIT_LOCKS] = { "file locks", "locks" },
		[RLIMIT_SIGPENDING] = { "pending signals", "signals" },
		[RLIMIT_MSGQUEUE] = { "msgqueue size", "bytes" },
		[RLIMIT_NICE] = { "nice priority", NULL },
		[RLIMIT_RTPRIO] = { "realtime priority", NULL },
		[RLIMIT_RTTIME] = { "realtime timeout", "us" },
	};
	const struct limit *limits = ((struct task *)subject->object)->process->limits;
	text_printf(out, "%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
	for (int i = 0; i < RLIM_NLIMITS; i++) {
		text_printf(out, "Max %-21s ", resources[i].name);
		add_limit(out, limits[i].soft);
		add_limit(out, limits[i].hard);
		if (resources[i].unit)
			text_printf(out, "%-10s", resources[i].unit);
		text_puts(out, "\n");
	}
	return 0;
}
