/* Core files, as Linux lays them out: an ELF header, a segment for the notes and one for each mapping. */
#include "sentry/core.h"

#include <elf.h>
#include <string.h>

#include "fs/attr.h"
#include "platform/base/lock.h"
#include "sentry/ptrace/internal.h"

#define CORE_NAME "core"
#define NOTE_ALIGNMENT 4
#define CHUNK_BYTES (64 * KIB)
#define CORE_SIGNALS                                                                                                 \
	(SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGBUS) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGXCPU) | SIGNAL_BIT(SIGXFSZ) | SIGNAL_BIT(SIGSYS))

struct core {
	struct abi_siginfo info;
	int32_t culprit; /* the task that took the signal, whose notes come first */
	struct cred *cred;
	struct fs_context *fs;
	struct text first_notes, other_notes;
};

struct writer {
	struct file *file;
	uint64_t limit;
	bool stopped; /* by an error or the limit */
};

bool core_is_due(const struct task *task, int signo)
{
	return (SIGNAL_BIT(signo) & CORE_SIGNALS) && task->process->limits[RLIMIT_CORE].soft >= PAGE_BYTES &&
	       task->mm && mm_image(task->mm)->dumpable;
}

void core_begin(struct task *task, const struct abi_siginfo *info)
{
	struct process *process = task->process;
	if (process->exiting || !core_is_due(task, info->signo))
		return;
	process->core = kalloc(sizeof(*process->core));
	if (process->core)
		*process->core = (struct core){ *info, task->tid, .cred = cred_ref(task->caller.cred),
						.fs = fs_context_ref(task->fs) };
}

static void core_free(struct core *core)
{
	cred_unref(core->cred);
	fs_context_unref(core->fs);
	text_free(&core->first_notes);
	text_free(&core->other_notes);
	kfree(core);
}

static void add_padded(struct text *out, const void *bytes, size_t length)
{
	text_add(out, bytes, length);
	text_add(out, "\0\0\0", align_up(length, NOTE_ALIGNMENT) - length);
}

static void add_note(struct text *out, uint32_t kind, const void *bytes, size_t length)
{
	const char *owner = kind == NT_X86_XSTATE ? "LINUX" : "CORE";
	Elf64_Nhdr header = { .n_namesz = strlen(owner) + 1, .n_descsz = length, .n_type = kind };
	text_add(out, &header, sizeof(header));
	add_padded(out, owner, header.n_namesz);
	add_padded(out, bytes, length);
}

/* May block. */
static void add_thread_notes(struct text *out, struct task *task, int signo)
{
	const struct process *process = task->process;
	AUTO_FREE uint8_t *fpu = kalloc_buffer(platform_fpu_size());
	struct signal_summary signals = signal_summary(task);
	struct abi_core_thread thread = {
		.signo = signo,
		.current_signal = (int16_t)signo,
		.pending = signals.pending,
		.blocked = signals.blocked,
		.tid = task_own_tid(task),
		.parent = pid_shown(task, process->parent->pid),
		.group = pid_shown(task, process->group->pgid),
		.session = pid_shown(task, process->group->session->sid),
		.user_time = timeval_of(task_cpu_time(task)),
		.regs = user_regs_get(task),
		.has_fpu = fpu != NULL,
	};
	if (fpu)
		user_fpu_get(task, fpu);
	add_note(out, NT_PRSTATUS, &thread, sizeof(thread));
	if (!fpu)
		return;
	add_note(out, NT_PRFPREG, fpu, ABI_FXSAVE_BYTES);
	add_note(out, NT_X86_XSTATE, fpu, platform_fpu_size());
}

static void add_process_note(struct text *out, struct task *task)
{
	const struct process *process = task->process;
	const struct mm_image *image = mm_image(task->mm);
	struct abi_core_process note = {
		.state_letter = 'R',
		.nice = (char)task->nice,
		.uid = uid_shown(current->cred, current->cred->uid),
		.gid = gid_shown(current->cred, current->cred->gid),
		.pid = pid_shown(task, process->pid),
		.parent = pid_shown(task, process->parent->pid),
		.group = pid_shown(task, process->group->pgid),
		.session = pid_shown(task, process->group->session->sid),
	};
	memcpy(note.name, process->leader->name, sizeof(note.name));
	size_t length = mm_read_forced(task->mm, image->arg_start, note.arguments,
				       min(image->arg_end - image->arg_start, sizeof(note.arguments) - 1));
	for (size_t i = 0; i + 1 < length; i++)
		if (!note.arguments[i])
			note.arguments[i] = ' ';
	add_note(out, NT_PRPSINFO, &note, sizeof(note));
}

#define for_each_mapping(mm, info) for (struct mapping_info info = { 0 }; mm_next_mapping(mm, (info).end, &(info));)

/* The count and the page size, a row for each mapping of a file, and then their names. */
static void add_files_note(struct text *out, struct mm *mm, const struct path *root)
{
	AUTO_TEXT rows = { 0 };
	AUTO_TEXT names = { 0 };
	uint64_t head[] = { 0, PAGE_BYTES };
	text_add(&rows, head, sizeof(head));
	for_each_mapping(mm, info) {
		char name[PATH_MAX];
		int length = info.file ? path_describe(&info.file->path, root, name, sizeof(name)) : -1;
		if (length < 0)
			continue;
		uint64_t row[] = { info.start, info.end, info.offset / PAGE_BYTES };
		text_add(&rows, row, sizeof(row));
		text_add(&names, name, (size_t)length + 1);
		head[0]++;
	}
	if (!head[0] || names.failed)
		return;
	text_add(&rows, names.bytes, names.length);
	if (!rows.failed)
		add_note(out, NT_FILE, memcpy(rows.bytes, head, sizeof(head)), rows.length);
}

static void gather_notes(struct core *core, struct task *task)
{
	struct text *out = &core->first_notes;
	add_process_note(out, task);
	add_note(out, NT_SIGINFO, &core->info, sizeof(core->info));
	add_note(out, NT_AUXV, mm_image(task->mm)->auxv, sizeof(mm_image(task->mm)->auxv));
	add_files_note(out, task->mm, &core->fs->root);
	if (core->other_notes.length && !core->other_notes.failed)
		text_add(out, core->other_notes.bytes, core->other_notes.length);
}

/* What a debugger cannot get from the files: memory of the process's own, and the ELF headers that
 * identify those files. */
static uint64_t bytes_to_dump(struct mm *mm, const struct mapping_info *info)
{
	if (info->not_dumped)
		return 0;
	uint64_t length = info->end - info->start;
	bool has_frames = mm_next_frame(mm, info->start, info->end) < info->end;
	if (!info->file)
		return has_frames || (info->label && (info->prot & PROT_EXEC)) ? length : 0;
	if (info->shared)
		return info->file->inode->nlink == 0 ? length : 0;
	if (has_frames)
		return length;
	char magic[SELFMAG];
	bool is_elf = info->offset == 0 && (info->prot & PROT_READ) &&
		      mm_read_forced(mm, info->start, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
	return is_elf ? PAGE_BYTES : 0;
}

static void gather_segments(struct text *out, struct mm *mm)
{
	for_each_mapping(mm, info) {
		Elf64_Phdr segment = {
			.p_type = PT_LOAD,
			.p_flags = (info.prot & PROT_READ ? PF_R : 0) | (info.prot & PROT_WRITE ? PF_W : 0) |
				   (info.prot & PROT_EXEC ? PF_X : 0),
			.p_vaddr = info.start,
			.p_filesz = bytes_to_dump(mm, &info),
			.p_memsz = info.end - info.start,
			.p_align = PAGE_BYTES,
		};
		text_add(out, &segment, sizeof(segment));
	}
}

static void write_at(struct writer *writer, uint64_t offset, const void *bytes, size_t length)
{
	writer->stopped |= offset + length > writer->limit;
	if (writer->stopped)
		return;
	struct iter from = iter_of_buffer((void *)bytes, length);
	int64_t position = (int64_t)offset;
	while (from.left > 0 && !writer->stopped)
		writer->stopped = writer->file->ops->write(writer->file, &from, &position, false) <= 0;
}

/* Anonymous pages that were never touched become holes. */
static void write_segment(struct writer *writer, struct mm *mm, const Elf64_Phdr *segment)
{
	uint64_t start = segment->p_vaddr, end = start + segment->p_filesz;
	struct mapping_info info;
	bool sparse = mm_next_mapping(mm, start, &info) && !info.file && !info.shared && !(info.prot & PROT_EXEC);
	for (uint64_t addr = start; !writer->stopped;) {
		addr = sparse ? mm_next_frame(mm, addr, end) : addr;
		if (addr >= end)
			return;
		uint8_t chunk[CHUNK_BYTES];
		size_t length = mm_read_forced(mm, addr, chunk, min(end - addr, sizeof(chunk)));
		if (!length)
			return;
		write_at(writer, segment->p_offset + (addr - start), chunk, length);
		addr += length;
		/* A large dump must not keep other tasks waiting. */
		kernel_unlock();
		kernel_lock();
	}
}

static void write_contents(struct writer *writer, struct mm *mm, const struct text *notes, Elf64_Phdr *segments,
			   size_t count)
{
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(*segments),
		.e_phnum = (uint16_t)count,
	};
	segments[0].p_offset = sizeof(header) + count * sizeof(*segments);
	uint64_t size = page_up(segments[0].p_offset + notes->length);
	for (size_t i = 1; i < count; size += segments[i++].p_filesz)
		segments[i].p_offset = size;
	write_at(writer, 0, &header, sizeof(header));
	write_at(writer, sizeof(header), segments, count * sizeof(*segments));
	write_at(writer, segments[0].p_offset, notes->bytes, notes->length);
	for (size_t i = 1; i < count; i++)
		write_segment(writer, mm, &segments[i]);
	if (!writer->stopped && size <= writer->limit)
		writer->stopped = vfs_set_size(&writer->file->path, writer->file, (int64_t)size) < 0;
}

/* Whether there is a file now, though the limit may have cut it short. */
static bool write_core(struct core *core, struct task *task)
{
	/* An old one may belong to another user, or have other names. */
	UNUSED int ignored = vfs_unlink(core->fs, NULL, CORE_NAME);
	AUTO(file) *file = NULL;
	if (vfs_open(core->fs, NULL, CORE_NAME, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR, &file) < 0)
		return false;
	mm_stop_patching(task->mm);
	gather_notes(core, task);
	AUTO_TEXT segments = { 0 };
	Elf64_Phdr notes = { .p_type = PT_NOTE, .p_filesz = core->first_notes.length, .p_align = NOTE_ALIGNMENT };
	text_add(&segments, &notes, sizeof(notes));
	gather_segments(&segments, task->mm);
	if (segments.failed || core->first_notes.failed)
		return false;
	const struct limit *limits = task->process->limits;
	struct writer writer = { .file = file, .limit = min(limits[RLIMIT_CORE].soft, limits[RLIMIT_FSIZE].soft) };
	write_contents(&writer, task->mm, &core->first_notes, (Elf64_Phdr *)segments.bytes,
		       segments.length / sizeof(notes));
	return true;
}

void core_task_exits(struct task *task)
{
	struct process *process = task->process;
	struct core *core = process->core;
	add_thread_notes(task->tid == core->culprit ? &core->first_notes : &core->other_notes, task, core->info.signo);
	if (process->task_count > 1)
		return;
	struct cred *own = task->caller.cred;
	task->caller.cred = core->cred;
	if (write_core(core, task))
		process->exit_status |= STATUS_DUMPED_CORE;
	task->caller.cred = own;
	core_free(TAKE(process->core));
}
