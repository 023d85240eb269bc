/* Saves advisory locks. A restore takes each again as a guest would, so that the host learns of it too. */
#include <string.h>

#include "fs/fdtable.h"
#include "fs/lock_set.h"
#include "fs/saved/types.h"

static const struct saved_member lock_members[] = {
	SAVED_BOUNDED("kind", struct file_lock, kind, LOCK_KIND_FLOCK),
	SAVED_NUMBER("pid", struct file_lock, pid),
	SAVED_BOUNDED("type", struct file_lock, type, F_WRLCK),
	SAVED_BOUNDED("start", struct file_lock, start, LOCK_END_OF_FILE),
	SAVED_BOUNDED("last", struct file_lock, last, LOCK_END_OF_FILE),
	{ 0 },
};

/* A table that holds locks has the inode open. A writer serves for locks of both types. */
static int descriptor_for(const struct fdtable *table, const struct inode *inode)
{
	int found = -1;
	for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1)) {
		AUTO(file) *file = fdtable_get(table, fd);
		if (!file || file->inode != inode)
			continue;
		found = fd;
		if (file->mode & FILE_WRITABLE)
			break;
	}
	return found;
}

static void save_locks(const struct list *locks, const struct inode *inode)
{
	const struct fdtable *table = NULL;
	int fd = -1;
	list_for_each(locks, struct held_lock, held, node) {
		const struct file_lock *lock = &held->lock;
		save_begin("lock");
		save_members(lock_members, lock);
		if (lock->kind == LOCK_KIND_POSIX) {
			fd = lock->owner == table ? fd : descriptor_for(lock->owner, inode);
			table = lock->owner;
			save_link("table", &saved_fdtable, table);
			save_int("fd", fd);
		} else {
			save_file_link("file", lock->owner);
		}
		save_end();
	}
}

static void set_save(void *object)
{
	const struct lock_set *set = object;
	save_locks(&set->ranges, set->inode);
	save_locks(&set->flocks, set->inode);
}

static void load_lock(const struct record *group)
{
	char buffer[PATH_MAX];
	struct file_lock lock = { 0 };
	load_members(group, lock_members, &lock);
	bool is_posix = lock.kind == LOCK_KIND_POSIX;
	void *owner = is_posix ? load_object(group, "table", "fdtable") : load_object(group, "file", "file");
	AUTO(file) *file = is_posix ? fdtable_get(owner, load_int(group, "fd", 0, NR_OPEN_MAX)) : file_ref(owner);
	LOAD_CHECK(file && lock.start <= lock.last);
	lock.owner = owner;
	int err = locks_set(file, &lock, false);
	if (err == -EAGAIN)
		load_fail("%s was locked, and another process or sandbox has locked it now; try again once that has "
			  "ended",
			  saved_path_text(&file->path, buffer));
	if (err < 0)
		load_fail("%s was locked, and cannot be locked again: %s", saved_path_text(&file->path, buffer),
			  strerror(-err));
}

/* Nothing asks for the object. */
static void *set_create(const struct record *record)
{
	return (void *)record;
}

static void set_finish(const struct record *record, UNUSED void *object)
{
	load_each(record, "lock", group)
		load_lock(group);
}

SAVED_TYPE(saved_lock_set, .name = "locks", .save = set_save, .create = set_create, .finish = set_finish);
