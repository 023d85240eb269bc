/* /proc/PID/mem. Access is judged when it is opened, so it reaches only the program that ran then. */
#include "sentry/guest.h"
#include "sentry/proc/proc.h"
#include "sentry/saved.h"

/* The most that one call copies, since it keeps the kernel lock. */
#define TRANSFER_LIMIT (64 * MIB)

struct memory_file {
	struct process *process;
	uint64_t executions;
};

static struct mm *memory_of(const struct file *file)
{
	const struct memory_file *self = file->data;
	const struct task *task = list_first(&self->process->tasks, struct task, process_node);
	return task && self->process->executions == self->executions ? task->mm : NULL;
}

/* Each copies at most a page, and gives the count or an error. */
static int64_t read_page(struct mm *mm, uint64_t addr, struct iter *to, size_t length)
{
	uint8_t page[PAGE_BYTES];
	size_t count = mm_read_forced(mm, addr, page, length);
	return count ? iter_put(to, page, count) : -EIO;
}

static int64_t write_page(struct mm *mm, uint64_t addr, struct iter *from, size_t length)
{
	uint8_t page[PAGE_BYTES];
	struct iter rest = *from;
	if (iter_get_all(&rest, page, length) < 0)
		return -EFAULT;
	size_t count = mm_write_forced(mm, addr, page, length);
	iter_skip(from, count);
	return count ? (int64_t)count : -EIO;
}

static int64_t transfer(struct mm *mm, struct iter *iter, int64_t *offset, __typeof__(read_page) *copy)
{
	int64_t done = 0;
	while (mm && iter->left > 0 && (uint64_t)done < TRANSFER_LIMIT) {
		uint64_t addr = (uint64_t)*offset;
		int64_t count = copy(mm, addr, iter, min(iter->left, PAGE_BYTES - addr % PAGE_BYTES));
		if (count <= 0)
			return done ?: count;
		done += count;
		*offset += count;
	}
	return done;
}

static int64_t memory_read(struct file *file, struct iter *to, int64_t *offset)
{
	return transfer(memory_of(file), to, offset, read_page);
}

static int64_t memory_write(struct file *file, struct iter *from, int64_t *offset, UNUSED bool append)
{
	return transfer(memory_of(file), from, offset, write_page);
}

static void memory_release(struct file *file)
{
	struct memory_file *self = file->data;
	process_unref(self->process);
	kfree(self);
}

extern const struct saved_type saved_memory_file;

static const struct file_ops memory_ops = {
	.read = memory_read,
	.write = memory_write,
	.seek = file_seek_by_size,
	.release = memory_release,
	.saved = &saved_memory_file,
};

static void memory_save(void *object)
{
	const struct file *file = object;
	const struct memory_file *self = file->data;
	save_file_common(file);
	save_link("process", &saved_process, self->process);
	save_uint("executions", self->executions);
}

static void *memory_create(const struct record *record)
{
	return load_file_common(record, &memory_ops, load_allocated(kalloc(sizeof(struct memory_file))));
}

static void memory_link(const struct record *record, void *object)
{
	struct memory_file *self = ((struct file *)object)->data;
	self->process = process_ref(load_object(record, "process", "process"));
	self->executions = load_uint(record, "executions", UINT64_MAX);
}

SAVED_FILE_TYPE(saved_memory_file, "proc-mem", .save = memory_save, .create = memory_create, .link = memory_link);

int proc_open_memory(const struct pseudo_subject *subject, struct file *file)
{
	struct task *task = subject->object;
	if (!task->mm)
		return -ESRCH;
	struct memory_file *self = kalloc(sizeof(*self));
	if (!self)
		return -ENOMEM;
	*self = (struct memory_file){ process_ref(task->process), task->process->executions };
	file->ops = &memory_ops;
	file->data = self;
	return 0;
}
