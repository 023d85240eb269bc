/* F_NOTIFY, as a watch on the folder that hangs from the open file. */
#include "sentry/dnotify.h"

#include "fs/hook.h"
#include "fs/notify.h"
#include "fs/saved.h"
#include "sentry/sigio.h"

struct dnotify {
	struct file_hook hook;
	struct watch watch;
	struct file *file;
	uint32_t fd;
	uint32_t changes; /* DN_*; none once a single shot is spent */
	uint32_t move_cookie; /* of the last entry that was moved away */
};

extern const struct saved_type saved_dnotify;

static uint32_t changes_of(const struct dnotify *dnotify, const struct notice *notice)
{
	uint32_t events = notice->events;
	bool renamed = events & IN_MOVED_TO && notice->cookie == dnotify->move_cookie;
	return (events & IN_ACCESS ? DN_ACCESS : 0) | (events & IN_MODIFY ? DN_MODIFY : 0) |
	       (events & (IN_CREATE | IN_MOVED_TO) ? DN_CREATE : 0) |
	       (events & (IN_DELETE | IN_MOVED_FROM) ? DN_DELETE : 0) | (events & IN_ATTRIB ? DN_ATTRIB : 0) |
	       (renamed ? DN_RENAME : 0);
}

static void deliver(struct watch *watch, const struct notice *notice)
{
	struct dnotify *dnotify = container_of(watch, struct dnotify, watch);
	if (notice->events & IN_MOVED_FROM)
		dnotify->move_cookie = notice->cookie;
	if (!(changes_of(dnotify, notice) & dnotify->changes))
		return;
	if (!(dnotify->changes & DN_MULTISHOT))
		dnotify->changes = 0;
	sigio_send_message(dnotify->file, dnotify->fd);
}

static void dnotify_free(struct file_hook *hook, UNUSED struct file *file)
{
	struct dnotify *dnotify = container_of(hook, struct dnotify, hook);
	list_remove(&hook->node);
	watch_stop(&dnotify->watch);
	kfree(dnotify);
}

static struct dnotify *dnotify_new(struct file *file)
{
	struct dnotify *dnotify = kalloc(sizeof(*dnotify));
	if (!dnotify)
		return NULL;
	dnotify->file = file;
	dnotify->hook = (struct file_hook){ .closing = dnotify_free, .saved = &saved_dnotify };
	dnotify->watch.deliver = deliver;
	list_append(&file->hooks, &dnotify->hook.node);
	watch_start(&dnotify->watch, file->inode);
	return dnotify;
}

int dnotify_set(struct file *file, uint32_t fd, uint32_t changes)
{
	struct file_hook *hook = file_find_hook(file, dnotify_free);
	if (!(changes & ~DN_MULTISHOT)) {
		if (hook)
			dnotify_free(hook, file);
		return 0;
	}
	if (!S_ISDIR(file->inode->mode))
		return -ENOTDIR;
	const struct abi_owner self = { F_OWNER_PID, caller_ops->pid_shown(current_task()->process->pid) };
	int err = file->signal_owner ? 0 : sigio_set_owner(file, self);
	if (err < 0)
		return err;
	struct dnotify *dnotify = hook ? container_of(hook, struct dnotify, hook) : dnotify_new(file);
	if (!dnotify)
		return -ENOMEM;
	dnotify->fd = fd;
	dnotify->changes |= changes;
	return 0;
}

static const struct saved_member dnotify_members[] = {
	SAVED_NUMBER("fd", struct dnotify, fd),
	SAVED_NUMBER("changes", struct dnotify, changes),
	SAVED_NUMBER("move-cookie", struct dnotify, move_cookie),
	{ 0 },
};

static void dnotify_save(void *object)
{
	const struct dnotify *dnotify = container_of(object, struct dnotify, hook);
	save_file("file", dnotify->file);
	save_members(dnotify_members, dnotify);
}

static void *dnotify_create(const struct record *record)
{
	return load_allocated(dnotify_new(load_object(record, "file", "file")));
}

/* Until now it wants no changes, so it sends no signal while tasks are half made. */
static void dnotify_finish(const struct record *record, void *dnotify)
{
	load_members(record, dnotify_members, dnotify);
}

SAVED_TYPE(saved_dnotify, .name = "dnotify", .save = dnotify_save, .create = dnotify_create, .finish = dnotify_finish);
