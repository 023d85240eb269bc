/* The files of /proc/PID that come from an address space. They are empty for a task without one. */
#include <elf.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "sentry/guest.h"
#include "sentry/proc/proc.h"

#define NAME_COLUMN 73
#define AUXV_PAIR 2

static struct mm *mm_of(const struct pseudo_subject *subject)
{
	return ((struct task *)subject->object)->mm;
}

int proc_statm(const struct pseudo_subject *subject, struct text *out)
{
	struct mm *mm = mm_of(subject);
	struct mm_usage usage = mm ? mm_usage(mm) : (struct mm_usage){ 0 };
	text_printf(out, "%lu %lu %lu %lu 0 %lu 0\n", usage.mapped / PAGE_BYTES, usage.resident / PAGE_BYTES,
		    (usage.file + usage.shared) / PAGE_BYTES, usage.code / PAGE_BYTES,
		    (usage.data + usage.stack) / PAGE_BYTES);
	return 0;
}

static void add_mapped_name(struct text *out, const struct file *file)
{
	char name[PATH_MAX];
	if (path_describe(&file->path, &current_task()->fs->root, name, sizeof(name)) >= 0)
		proc_add_escaped(out, name, "\n", true);
}

static void add_mapping(struct text *out, const struct mapping_info *mapping)
{
	const struct inode *inode = mapping->file ? mapping->file->inode : NULL;
	uint64_t dev = inode ? inode->sb->dev : 0;
	size_t line_start = out->length;
	text_printf(out, "%08lx-%08lx %c%c%c%c %08lx %02x:%02x %lu ", mapping->start, mapping->end,
		    mapping->prot & PROT_READ ? 'r' : '-', mapping->prot & PROT_WRITE ? 'w' : '-',
		    mapping->prot & PROT_EXEC ? 'x' : '-', mapping->shared ? 's' : 'p', inode ? mapping->offset : 0,
		    major(dev), minor(dev), inode ? inode->ino : 0);
	if (inode || mapping->label)
		text_printf(out, "%*s", max(NAME_COLUMN - (int)(out->length - line_start), 1), "");
	if (inode)
		add_mapped_name(out, mapping->file);
	else if (mapping->label)
		text_puts(out, mapping->label);
	text_puts(out, "\n");
}

static void add_size(struct text *out, const char *label, uint64_t bytes)
{
	text_printf(out, "%-16s%8lu kB\n", label, bytes / KIB);
}

/* Sharing and dirtiness are not tracked page by page, so they follow from the kind of mapping. */
struct residence {
	uint64_t shared_clean, shared_dirty, private_dirty;
};

static void count_resident(struct residence *sum, const struct mapping_info *mapping)
{
	bool writable = mapping->prot & PROT_WRITE;
	if (mapping->shared && writable)
		sum->shared_dirty += mapping->resident;
	else if (mapping->shared || (mapping->file && !writable))
		sum->shared_clean += mapping->resident;
	else
		sum->private_dirty += mapping->resident;
}

static void add_residence(struct text *out, const struct residence *sum)
{
	uint64_t resident = sum->shared_clean + sum->shared_dirty + sum->private_dirty;
	add_size(out, "Rss:", resident);
	add_size(out, "Pss:", resident);
	add_size(out, "Shared_Clean:", sum->shared_clean);
	add_size(out, "Shared_Dirty:", sum->shared_dirty);
	add_size(out, "Private_Clean:", 0);
	add_size(out, "Private_Dirty:", sum->private_dirty);
	add_size(out, "Referenced:", resident);
	add_size(out, "Anonymous:", sum->private_dirty);
	add_size(out, "AnonHugePages:", 0);
	add_size(out, "Swap:", 0);
	add_size(out, "SwapPss:", 0);
}

static void add_detailed_mapping(struct text *out, const struct mapping_info *mapping)
{
	struct residence sum = { 0 };
	count_resident(&sum, mapping);
	add_mapping(out, mapping);
	add_size(out, "Size:", mapping->end - mapping->start);
	add_size(out, "KernelPageSize:", PAGE_BYTES);
	add_size(out, "MMUPageSize:", PAGE_BYTES);
	add_residence(out, &sum);
	add_size(out, "Locked:", mapping->locked ? mapping->resident : 0);
	text_printf(out, "VmFlags: %s%s%s%s%s\n", mapping->prot & PROT_READ ? "rd " : "",
		    mapping->prot & PROT_WRITE ? "wr " : "", mapping->prot & PROT_EXEC ? "ex " : "",
		    mapping->shared ? "sh " : "", mapping->locked ? "lo " : "");
}

static int add_mappings(struct mm *mm, struct text *out,
			void (*add)(struct text *out, const struct mapping_info *mapping))
{
	for (struct mapping_info mapping = { 0 }; mm && !out->failed && mm_next_mapping(mm, mapping.end, &mapping);)
		add(out, &mapping);
	return 0;
}

int proc_maps(const struct pseudo_subject *subject, struct text *out)
{
	return add_mappings(mm_of(subject), out, add_mapping);
}

int proc_smaps(const struct pseudo_subject *subject, struct text *out)
{
	return add_mappings(mm_of(subject), out, add_detailed_mapping);
}

int proc_smaps_rollup(const struct pseudo_subject *subject, struct text *out)
{
	struct mm *mm = mm_of(subject);
	struct mapping_info all = { .label = "[rollup]" }, mapping;
	struct residence sum = { 0 };
	if (!mm)
		return -ESRCH;
	for (; mm_next_mapping(mm, all.end, &mapping); all.end = mapping.end) {
		all.start = all.start ?: mapping.start;
		count_resident(&sum, &mapping);
	}
	add_mapping(out, &all);
	add_residence(out, &sum);
	return 0;
}

/* Stops at a page that cannot be read. */
static void add_memory(struct text *out, struct mm *mm, uint64_t start, uint64_t end)
{
	while (start < end && !out->failed) {
		char bytes[PAGE_BYTES];
		size_t length = min(end - start, PAGE_BYTES - start % PAGE_BYTES);
		if (mm_read(mm, start, bytes, length) < 0)
			return;
		text_add(out, bytes, length);
		start += length;
	}
}

int proc_cmdline(const struct pseudo_subject *subject, struct text *out)
{
	struct mm *mm = mm_of(subject);
	if (!mm)
		return 0;
	const struct mm_image *image = mm_image(mm);
	add_memory(out, mm, image->arg_start, image->arg_end);
	if (out->failed || !out->length || !out->bytes[out->length - 1])
		return 0;
	/* The program has written a title over its arguments, and it may run on into the environment. */
	if (image->env_start == image->arg_end)
		add_memory(out, mm, image->env_start, image->env_end);
	if (!out->failed)
		out->length = min(out->length, strlen(out->bytes) + 1);
	return 0;
}

int proc_environ(const struct pseudo_subject *subject, struct text *out)
{
	struct mm *mm = mm_of(subject);
	if (mm)
		add_memory(out, mm, mm_image(mm)->env_start, mm_image(mm)->env_end);
	return 0;
}

int proc_auxv(const struct pseudo_subject *subject, struct text *out)
{
	struct mm *mm = mm_of(subject);
	for (size_t i = 0; mm && i < MM_AUXV_WORDS; i += AUXV_PAIR) {
		const uint64_t *pair = &mm_image(mm)->auxv[i];
		text_add(out, pair, AUXV_PAIR * sizeof(*pair));
		if (pair[0] == AT_NULL)
			break;
	}
	return 0;
}
