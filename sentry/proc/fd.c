/* /proc/PID/fd and /proc/PID/fdinfo. */
#include "fs/mount.h"
#include "sentry/proc/proc.h"

static struct file *file_of(const struct pseudo_subject *subject)
{
	return task_get_file(subject->object, (uint32_t)subject->number);
}

static int32_t next_fd(const struct pseudo_subject *folder, int32_t from)
{
	struct task *task = folder->object;
	offers_settle_descriptor(task);
	return task->fds ? fdtable_next(task->fds, (uint32_t)from) : -1;
}

/* A link's mode tells how the file is open. */
static bool select_link(struct pseudo_subject *subject)
{
	AUTO(file) *file = file_of(subject);
	if (file && (file->mode & FILE_READABLE))
		subject->permissions |= S_IRUSR | S_IXUSR;
	if (file && (file->mode & FILE_WRITABLE))
		subject->permissions |= S_IWUSR | S_IXUSR;
	return file != NULL;
}

static int show_link(const struct pseudo_subject *subject, struct text *out)
{
	AUTO(file) *file = file_of(subject);
	return proc_add_path(out, &file->path);
}

static int jump_link(const struct pseudo_subject *subject, struct path *out)
{
	AUTO(file) *file = file_of(subject);
	*out = path_copy(&file->path);
	return 0;
}

static int show_info(const struct pseudo_subject *subject, struct text *out)
{
	const struct task *task = subject->object;
	AUTO(file) *file = file_of(subject);
	uint32_t flags = file->flags | (fdtable_is_close_on_exec(task->fds, (uint32_t)subject->number) ? O_CLOEXEC : 0);
	text_printf(out, "pos:\t%ld\nflags:\t0%o\nmnt_id:\t%u\nino:\t%lu\n", file->offset, flags,
		    mount_id(file->path.mount), file->inode->ino);
	if (file->ops && file->ops->describe)
		file->ops->describe(file, out);
	return 0;
}

static const struct pseudo_entry fd_link = { "FD", S_IFLNK, .guarded = true, .show = show_link, .jump = jump_link };
static const struct pseudo_entry fd_info = PSEUDO_FILE("FD", .guarded = true, .show = show_info);

const struct pseudo_series proc_fd_links = { .entry = &fd_link, .next = next_fd, .select = select_link };
const struct pseudo_series proc_fd_infos = { .entry = &fd_info, .next = next_fd };
