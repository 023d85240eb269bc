/* Exec. The new address space is built in full beside the old one, so that nearly every failure can
 * be returned to the caller. Only then do the other threads die and the task move over. */
#include "sentry/exec/exec.h"

#include <sys/personality.h>

#include "sentry/exec/privileges.h"
#include "sentry/exec/script.h"
#include "sentry/exec/stack.h"
#include "sentry/notes.h"
#include "sentry/ptrace.h"
#include "sentry/task/ids.h"
#include "sentry/task/life.h"
#include "sentry/vdso.h"

#define MOST_NESTED_SCRIPTS 5
#define SHELL "/bin/sh"
#define SECURE_STACK_LIMIT (8 * MIB)
#define INITIAL_RFLAGS 0x202 /* interrupts on, and the bit that is always set */
#define UNSAFE_PERSONALITY (READ_IMPLIES_EXEC | ADDR_NO_RANDOMIZE | ADDR_COMPAT_LAYOUT | MMAP_PAGE_ZERO)

/* All that is gathered before the point of no return. */
struct program {
	struct executable main_file, interpreter_file; /* the second has no file in a static program */
	struct elf main, interpreter;
	struct cred *cred;
	bool secure, dumpable;
	struct mm *mm;
	uint64_t entry;
};

static void program_free(struct program *program)
{
	mm_unref(program->mm);
	cred_unref(program->cred);
	elf_free(&program->interpreter);
	elf_free(&program->main);
	file_unref(program->interpreter_file.file);
	file_unref(program->main_file.file);
}

int exec_open(struct task *t, const struct path *start, const char *name, uint32_t flags, struct file **out)
{
	return vfs_open(t->fs, start, name, O_RDONLY | OPEN_EXEC | flags, 0, out);
}

/* Replaces what `executable` held. */
static int read_head(struct executable *executable, struct file *file)
{
	int err = file_deny_writes(file);
	if (err < 0)
		return err;
	file_allow_writes(file);
	file_unref(executable->file);
	executable->file = file_ref(file);
	int64_t length = file_read_at(file, executable->head, sizeof(executable->head), 0);
	if (length < 0)
		return (int)length;
	executable->head_length = (size_t)length;
	return 0;
}

static int open_and_read_head(struct task *t, struct executable *executable, const char *name)
{
	AUTO(file) *file = NULL;
	int err = exec_open(t, NULL, name, 0, &file);
	return err < 0 ? err : read_head(executable, file);
}

static bool find_script_line(const struct executable *executable, bool text_runs_in_shell, struct script_line *line)
{
	struct cursor head = { executable->head, executable->head_length };
	if (script_parse(head, line))
		return true;
	bool is_elf = head.left >= SELFMAG && memcmp(head.pos, ELFMAG, SELFMAG) == 0;
	if (!text_runs_in_shell || is_elf || memchr(head.pos, '\0', head.left))
		return false;
	*line = (struct script_line){ .interpreter = SHELL };
	return true;
}

static int pass_script_to(const struct script_line *line, const char *script, struct exec_args *args)
{
	const char *strings[3] = { line->interpreter };
	size_t count = 1;
	if (line->argument[0])
		strings[count++] = line->argument;
	strings[count++] = script;
	return exec_args_replace_first(args, strings, count);
}

/* Follows `#!` lines until `executable` is a file without one. */
static int follow_scripts(struct task *t, const struct exec_request *request, struct executable *executable)
{
	struct script_line line;
	char interpreter[sizeof(line.interpreter)];
	const char *name = request->name;
	for (int depth = 0; find_script_line(executable, request->text_runs_in_shell && depth == 0, &line); depth++) {
		if (request->name_closes)
			return -ENOENT;
		int err = pass_script_to(&line, name, request->args);
		if (err == 0)
			err = open_and_read_head(t, executable, line.interpreter);
		if (err < 0)
			return err;
		if (depth == MOST_NESTED_SCRIPTS)
			return -ELOOP;
		name = memcpy(interpreter, line.interpreter, sizeof(interpreter));
	}
	return 0;
}

static int read_interpreter(struct task *t, struct program *program)
{
	const Elf64_Phdr *segment = elf_find_segment(&program->main, PT_INTERP);
	if (!segment)
		return 0;
	char name[PATH_MAX];
	int err = elf_read_interpreter(&program->main, segment, name);
	if (err == 0)
		err = open_and_read_head(t, &program->interpreter_file, name);
	if (err < 0)
		return err;
	if (program->interpreter_file.head_length < sizeof(Elf64_Ehdr))
		return -EIO;
	err = elf_read(&program->interpreter_file, &program->interpreter);
	return err == -ENOEXEC ? -ELIBBAD : err;
}

/* Another process could then change the folders of a privileged program under it. */
static bool shares_fs_with_other_process(const struct task *t)
{
	uint64_t own = 0;
	list_for_each(&t->process->tasks, struct task, task, process_node)
		own += task->fs == t->fs;
	return t->fs->ref.count > own;
}

/* Not on another namespace's mount, whose owner may have arranged it, nor for ids that are not mapped. */
static bool honours_set_id(const struct task *t, const struct file *file)
{
	const struct user_namespace *users = t->caller.cred->users;
	return !t->no_new_privs && !(path_mount_flags(&file->path) & MOUNT_NO_SUID) &&
	       fs_context_holds(t->fs, &file->path) && id_to_inner(users, ID_USER, file->inode->uid) != UNMAPPED_ID &&
	       id_to_inner(users, ID_GROUP, file->inode->gid) != UNMAPPED_ID;
}

static bool has_ordinary_tracer(const struct task *t)
{
	return t->tracer && !ptrace_is_privileged(t);
}

static int choose_credentials(struct task *t, struct program *program)
{
	const struct cred *old = t->caller.cred;
	const struct file *file = program->main_file.file;
	struct exec_grant grant = {
		.mode = file->inode->mode,
		.uid = file->inode->uid,
		.gid = file->inode->gid,
		.confined = t->no_new_privs || ((shares_fs_with_other_process(t) || has_ordinary_tracer(t)) &&
						!cred_capable_here(old, CAP_SETUID)),
	};
	if (!honours_set_id(t, file))
		grant.mode &= ~(uint32_t)(S_ISUID | S_ISGID);
	program->cred = cred_copy(old);
	if (!program->cred)
		return -ENOMEM;
	program->secure = privileges_for_exec(program->cred, &grant);
	program->dumpable = !program->secure && inode_permission(file->inode, MAY_READ) == 0;
	return 0;
}

static int map_files(struct program *program)
{
	const struct mm_layout *layout = mm_layout();
	struct elf *main = &program->main, *interpreter = &program->interpreter;
	bool dynamic = program->interpreter_file.file != NULL;
	int err = elf_map(main, program->mm, dynamic ? layout->pie_base : 0);
	if (err == 0 && dynamic)
		err = elf_map(interpreter, program->mm, 0);
	if (err < 0)
		return err;
	const struct elf *first_to_run = dynamic ? interpreter : main;
	program->entry = first_to_run->bias + first_to_run->header.e_entry;

	/* A static PIE sits among the other mappings, where its heap could not grow. */
	bool static_pie = !dynamic && main->header.e_type == ET_DYN;
	struct mm_image *image = mm_image(program->mm);
	image->brk_start = (static_pie ? layout->pie_base : main->bias + main->high) + layout->brk_gap;
	elf_record_extents(main, image);
	return 0;
}

static int build_memory(struct task *t, const struct exec_request *request, struct program *program)
{
	int err = mm_new(program->main_file.file, &program->mm);
	if (err == 0)
		err = map_files(program);
	if (err < 0)
		return err;
	struct stack_spec stack = {
		.args = request->args,
		.name = request->name,
		.program = &program->main,
		.interpreter_base = program->interpreter.bias,
		.cred = program->cred,
		.secure = program->secure,
		.limit = t->process->limits[RLIMIT_STACK].soft,
	};
	err = vdso_map(program->mm, &stack.vdso_base);
	return err < 0 ? err : stack_build(program->mm, &stack);
}

static int prepare(struct task *t, const struct exec_request *request, struct program *program)
{
	int err = read_head(&program->main_file, request->file);
	if (err == 0)
		err = follow_scripts(t, request, &program->main_file);
	if (err == 0)
		err = elf_read(&program->main_file, &program->main);
	if (err == 0)
		err = read_interpreter(t, program);
	if (err == 0)
		err = choose_credentials(t, program);
	return err < 0 ? err : build_memory(t, request, program);
}

/* Leaves `t` alone in its process, as the leader. Fails if `t` is killed first, perhaps by another exec. */
static int end_other_threads(struct task *t)
{
	struct process *process = t->process;
	if (t->exiting)
		return -ERESTARTNOINTR;
	list_for_each(&process->tasks, struct task, other, process_node)
		if (other != t)
			task_kill(other);

	struct waiter waiter = { 0 };
	waitq_add_caller(&process->exit_events, &waiter, ANY_EVENT);
	while (process->task_count > 1 && caller_sleep_killable(FOREVER) == 0)
		continue;
	waitq_remove(&waiter);
	if (t->exiting)
		return -ERESTARTNOINTR;
	if (t == process->leader)
		return 0;
	if (process->leader->tracer)
		ptrace_detach(process->leader);
	task_replace_leader(t);
	return 0;
}

static void switch_memory(struct task *t, struct program *program)
{
	task_leave_mm(t);
	t->mm = TAKE(program->mm);
	t->process->executions++;
	mm_enter(t->mm, t->context);
	context_reset_fpu(t->context);
	t->regs = (struct regs){ .rip = program->entry, .rsp = mm_image(t->mm)->stack_start, .rflags = INITIAL_RFLAGS };
}

static void switch_credentials(struct task *t, const struct program *program)
{
	/* One that attached while the program was being loaded was not taken into account. */
	const struct cred *old = t->caller.cred, *cred = program->cred;
	if (has_ordinary_tracer(t) && !cred_capable_here(old, CAP_SETUID) &&
	    (cred->euid != cred->uid || cred->egid != cred->gid || (cred->permitted & ~old->permitted)))
		ptrace_detach(t);
	task_set_cred(t, program->cred);
	mm_image(t->mm)->dumpable = program->dumpable;
	namespace_unref(t->process->program_users);
	/* A program that it may not read is guarded from all who lack the right over the whole sandbox. */
	t->process->program_users = program->dumpable || program->secure ? namespace_ref(program->cred->users) : NULL;
	if (!program->secure)
		return;
	struct limit *stack = &t->process->limits[RLIMIT_STACK];
	stack->soft = min(stack->soft, SECURE_STACK_LIMIT);
	t->parent_death_signal = 0;
	t->personality &= ~(uint32_t)UNSAFE_PERSONALITY;
}

static int commit(struct task *t, const struct exec_request *request, struct program *program)
{
	struct process *process = t->process;
	int32_t former_tid = t->tracer ? pid_shown(t->tracer, t->tid) : 0;
	int err = end_other_threads(t);
	if (err < 0)
		return err;
	if (fdtable_unshare(&t->fds) < 0 || signal_exec(t) < 0) {
		process_kill(process, SIGKILL);
		return -ENOMEM;
	}
	switch_memory(t, program);
	switch_credentials(t, program);
	fdtable_close_on_exec(t->fds);
	timers_exec(process);
	task_set_name(t, basename(request->name));
	note_exec(t, request);
	t->restart.valid = false;
	process->exit_signal = SIGCHLD;
	if (unlikely(t->tracer))
		ptrace_executed(t, former_tid);
	return 0;
}

int task_exec(struct task *t, const struct exec_request *request)
{
	__attribute__((cleanup(program_free))) struct program program = { 0 };
	int err = prepare(t, request, &program);
	return err < 0 ? err : commit(t, request, &program);
}
