/* Descriptor tables. A table is also the owner of its processes' POSIX locks. */
#include "fs/fdtable.h"

#include <sys/resource.h>

#include "fs/locks.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

#define GROUP_SLOTS 64

/* Slots come in groups with a bit each, so that a search passes over a whole group at a time. */
struct slot_group {
	uint64_t used, close_on_exec;
	struct file *files[GROUP_SLOTS];
};

struct fdtable {
	struct ref ref;
	struct slot_group *groups;
	uint32_t capacity;
};

static struct slot_group *group_of(const struct fdtable *table, uint32_t fd)
{
	return &table->groups[fd / GROUP_SLOTS];
}

static uint64_t bit_of(uint32_t fd)
{
	return (uint64_t)1 << fd % GROUP_SLOTS;
}

static struct file *file_at(const struct fdtable *table, uint32_t fd)
{
	return fd < table->capacity ? group_of(table, fd)->files[fd % GROUP_SLOTS] : NULL;
}

/* The lowest number from `fd` on that is used, or that is free. At least the capacity if the table holds none. */
static uint32_t search(const struct fdtable *table, uint32_t fd, bool used)
{
	for (; fd < table->capacity; fd = align_down(fd, GROUP_SLOTS) + GROUP_SLOTS) {
		uint64_t bits = group_of(table, fd)->used;
		bits = (used ? bits : ~bits) >> fd % GROUP_SLOTS;
		if (bits)
			return fd + __builtin_ctzll(bits);
	}
	return fd;
}

static int make_room_for(struct fdtable *table, uint32_t fd)
{
	if (fd < table->capacity)
		return 0;
	size_t old_count = table->capacity / GROUP_SLOTS, count = max(old_count, (size_t)1);
	while (count * GROUP_SLOTS <= fd)
		count *= 2;
	struct slot_group *groups = krealloc(table->groups, old_count * sizeof(*groups), count * sizeof(*groups));
	if (!groups)
		return -ENOMEM;
	table->groups = groups;
	table->capacity = count * GROUP_SLOTS;
	return 0;
}

struct fdtable *fdtable_new(void)
{
	struct fdtable *table = kalloc(sizeof(*table));
	struct slot_group *groups = kalloc(sizeof(*groups));
	if (!table || !groups) {
		kfree(table);
		kfree(groups);
		return NULL;
	}
	*table = (struct fdtable){ .groups = groups, .capacity = GROUP_SLOTS };
	ref_init(&table->ref);
	return table;
}

struct fdtable *fdtable_copy(const struct fdtable *table)
{
	AUTO(fdtable) *copy = fdtable_new();
	if (!copy)
		return NULL;
	for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
		if (fdtable_set(copy, fd, file_at(table, fd), fdtable_is_close_on_exec(table, fd)) < 0)
			return NULL;
	return TAKE(copy);
}

struct fdtable *fdtable_ref(struct fdtable *table)
{
	if (table)
		ref_get(&table->ref);
	return table;
}

void fdtable_unref(struct fdtable *table)
{
	if (!table || !ref_put(&table->ref))
		return;
	for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
		fdtable_close(table, fd);
	kfree(table->groups);
	kfree(table);
}

int fdtable_unshare(struct fdtable **table)
{
	if ((*table)->ref.count == 1)
		return 0;
	struct fdtable *copy = fdtable_copy(*table);
	if (!copy)
		return -ENOMEM;
	fdtable_unref(*table);
	*table = copy;
	return 0;
}

struct file *fdtable_get(const struct fdtable *table, uint32_t fd)
{
	struct file *file = file_at(table, fd);
	if (!file || file->flags & O_PATH)
		return NULL;
	ref_get(&file->ref);
	return file;
}

struct file *fdtable_get_any(const struct fdtable *table, uint32_t fd)
{
	return file_ref(file_at(table, fd));
}

struct file *fdtable_peek_own(const struct fdtable *table, uint32_t fd)
{
	return table->ref.count == 1 ? file_at(table, fd) : NULL;
}

uint32_t fdtable_limit(void)
{
	return min(caller_ops->limit(RLIMIT_NOFILE), (uint64_t)NR_OPEN_MAX);
}

int fdtable_add(struct fdtable *table, struct file *file, uint32_t lowest, bool close_on_exec)
{
	uint32_t fd = search(table, lowest, false);
	if (fd >= fdtable_limit())
		return -EMFILE;
	int err = fdtable_set(table, fd, file, close_on_exec);
	return err < 0 ? err : (int)fd;
}

bool fdtable_has_room(const struct fdtable *table)
{
	return search(table, 0, false) < fdtable_limit();
}

/* Drops the reference of a slot that no longer holds the file. */
static void let_go(struct fdtable *table, struct file *file)
{
	if (file->inode->locks && !(file->flags & O_PATH))
		locks_release(file, table);
	file_unref(file);
}

int fdtable_set(struct fdtable *table, uint32_t fd, struct file *file, bool close_on_exec)
{
	if (fd >= NR_OPEN_MAX)
		return -EBADF;
	int err = make_room_for(table, fd);
	if (err < 0)
		return err;
	struct file *old = file_at(table, fd);
	struct slot_group *group = group_of(table, fd);
	group->files[fd % GROUP_SLOTS] = file_ref(file);
	group->used |= bit_of(fd);
	fdtable_set_close_on_exec(table, fd, close_on_exec);
	if (old)
		let_go(table, old);
	return 0;
}

int fdtable_close(struct fdtable *table, uint32_t fd)
{
	struct file *file = file_at(table, fd);
	if (!file)
		return -EBADF;
	struct slot_group *group = group_of(table, fd);
	group->files[fd % GROUP_SLOTS] = NULL;
	group->used &= ~bit_of(fd);
	group->close_on_exec &= ~bit_of(fd);
	let_go(table, file);
	return 0;
}

void fdtable_close_on_exec(struct fdtable *table)
{
	for (int fd = fdtable_next(table, 0); fd >= 0; fd = fdtable_next(table, fd + 1))
		if (fdtable_is_close_on_exec(table, fd))
			fdtable_close(table, fd);
}

bool fdtable_is_close_on_exec(const struct fdtable *table, uint32_t fd)
{
	return fd < table->capacity && group_of(table, fd)->close_on_exec & bit_of(fd);
}

void fdtable_set_close_on_exec(struct fdtable *table, uint32_t fd, bool close_on_exec)
{
	ASSERT(file_at(table, fd));
	if (close_on_exec)
		group_of(table, fd)->close_on_exec |= bit_of(fd);
	else
		group_of(table, fd)->close_on_exec &= ~bit_of(fd);
}

int fdtable_next(const struct fdtable *table, uint32_t fd)
{
	fd = search(table, fd, true);
	return fd < table->capacity ? (int)fd : -1;
}

uint32_t fdtable_capacity(const struct fdtable *table)
{
	return table->capacity;
}
