/* The caches of host descriptors. Each is a list with the least recently used first. */
#include "fs/host/descriptors.h"

#include <sys/resource.h>

#include "platform/base/alloc.h"
#include "platform/base/hash.h"
#include "platform/base/host.h"

#define ASSUMED_LIMIT 1024
#define CACHE_MIN 4
#define CACHE_MAX 512
/* Mapped files that are still in use cannot go, so each eviction looks at a few. */
#define EVICTION_TRIES 4

struct cache {
	struct list members;
	uint64_t count, capacity;
};

struct stable_file {
	struct hash_node by_id;
	struct list cache_node;
	struct cache *cache;
	struct host_id id;
	struct hostfile *file;
};

static struct cache folders, read_files, mapped_files;
static struct hash_table stable_files;
/* Mapped files count as reserved. */
static uint64_t reserved, reserved_max;

static void cache_add(struct cache *cache, struct list *node)
{
	list_append(&cache->members, node);
	cache->count++;
}

static void cache_remove(struct cache *cache, struct list *node)
{
	list_remove(node);
	cache->count--;
}

static void cache_touch(struct cache *cache, struct list *node)
{
	list_remove(node);
	list_append(&cache->members, node);
}

static void forget_file(struct stable_file *stable)
{
	if (stable->cache == &mapped_files)
		host_descriptor_release();
	cache_remove(stable->cache, &stable->cache_node);
	hash_remove(&stable_files, &stable->by_id);
	hostfile_unref(stable->file);
	kfree(stable);
}

static bool is_idle(const struct stable_file *stable)
{
	return stable->file->ref.count == 1;
}

static void forget_idle_mapped_files(void)
{
	list_for_each(&mapped_files.members, struct stable_file, stable, cache_node)
		if (is_idle(stable))
			forget_file(stable);
}

void host_descriptors_set_limit(uint64_t limit)
{
	uint64_t share = limit / 2;
	folders.capacity = min(max(share / 8, (uint64_t)CACHE_MIN), (uint64_t)CACHE_MAX / 2);
	read_files.capacity = min(max(share / 4, (uint64_t)CACHE_MIN), (uint64_t)CACHE_MAX);
	mapped_files.capacity = read_files.capacity;
	reserved_max = share - min(share, folders.capacity + read_files.capacity);

	static struct reclaimer reclaimer = { .shrink = forget_idle_mapped_files };
	if (!list_linked(&reclaimer.node))
		reclaimer_register(&reclaimer);
}

static void size_caches(void)
{
	if (likely(folders.capacity))
		return;
	struct rlimit limit = { 0 };
	bool known = host_call(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0;
	host_descriptors_set_limit(known ? limit.rlim_cur : ASSUMED_LIMIT);
}

int host_descriptor_reserve(void)
{
	size_caches();
	if (reserved >= reserved_max)
		forget_idle_mapped_files();
	if (reserved >= reserved_max)
		return -ENFILE;
	reserved++;
	return 0;
}

void host_descriptor_release(void)
{
	reserved--;
}

void host_folder_close(struct host_entry *folder)
{
	if (list_linked(&folder->cache_node))
		cache_remove(&folders, &folder->cache_node);
	host_close(folder->fd);
	folder->fd = -1;
}

static bool is_same_file(int fd, const struct host_id *id)
{
	struct statx status;
	if (host_stat(fd, "", &status) < 0)
		return false;
	struct host_id found = host_id_of(&status);
	return host_id_equal(&found, id);
}

/* For reading where the host allows it, so that one descriptor serves lookups and the listing. */
static int open_folder(const struct host_view *view, int parent_fd, struct host_entry *folder)
{
	int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	int fd = (int)host_call(openat, parent_fd, folder->trail.name, O_RDONLY | flags);
	folder->fd_lists = fd >= 0;
	folder->fd_has_listed = false;
	if (fd == -EACCES)
		fd = (int)host_call(openat, parent_fd, folder->trail.name, O_PATH | flags);
	if (fd >= 0 && view->changing && !is_same_file(fd, &folder->id)) {
		host_close(fd);
		return -ENOENT;
	}
	return fd == -ENOTDIR || fd == -ELOOP ? -ENOENT : fd;
}

/* Goes down from the nearest folder that is open. Those on the way are not cached, so that one
 * call evicts at most one descriptor. */
static int reopen_folder(const struct host_view *view, struct host_entry *folder)
{
	struct host_entry *start = folder;
	for (; start->fd < 0; start = start->parent)
		start->parent->toward = start;
	if (start->parent)
		cache_touch(&folders, &start->cache_node);

	int fd = start->fd;
	for (struct host_entry *at = start; at != folder && fd >= 0; at = at->toward) {
		int next = open_folder(view, fd, at->toward);
		if (at != start)
			host_close(fd);
		fd = next;
	}
	return fd;
}

int host_folder_fd(const struct host_view *view, struct host_entry *folder)
{
	if (folder->fd >= 0) {
		if (folder->parent)
			cache_touch(&folders, &folder->cache_node);
		return folder->fd;
	}
	int fd = reopen_folder(view, folder);
	if (fd < 0)
		return fd;
	size_caches();
	if (folders.count >= folders.capacity)
		host_folder_close(list_first(&folders.members, struct host_entry, cache_node));
	folder->fd = fd;
	cache_add(&folders, &folder->cache_node);
	return fd;
}

static struct stable_file *find_file(const struct host_id *id)
{
	uint64_t hash = hash_pair(id->dev, id->ino);
	for (struct hash_node *node = NULL; (node = hash_find(&stable_files, hash, node));) {
		struct stable_file *stable = container_of(node, struct stable_file, by_id);
		if (host_id_equal(&stable->id, id))
			return stable;
	}
	return NULL;
}

static int open_file(const struct host_view *view, struct host_entry *entry, struct stable_file **out)
{
	AUTO_FREE struct stable_file *stable = kalloc(sizeof(*stable));
	if (!stable)
		return -ENOMEM;
	struct statx status;
	int fd = host_entry_open(view, entry);
	int err = host_check_regular(fd, &status);
	if (err < 0)
		return err;
	stable->file = hostfile_new(fd, status.stx_size, true);
	if (!stable->file)
		return -ENOMEM;

	size_caches();
	if (read_files.count >= read_files.capacity)
		forget_file(list_first(&read_files.members, struct stable_file, cache_node));
	/* An editor on the host may have replaced the file since the lookup. */
	stable->id = entry->id = host_id_of(&status);
	stable->cache = &read_files;
	cache_add(&read_files, &stable->cache_node);
	hash_insert(&stable_files, &stable->by_id, hash_pair(stable->id.dev, stable->id.ino));
	*out = TAKE(stable);
	return 0;
}

static int move_to_mapped_files(struct stable_file *stable)
{
	for (int i = 0; i < EVICTION_TRIES && mapped_files.count >= mapped_files.capacity; i++) {
		struct stable_file *oldest = list_first(&mapped_files.members, struct stable_file, cache_node);
		if (is_idle(oldest))
			forget_file(oldest);
		else
			cache_touch(&mapped_files, &oldest->cache_node);
	}
	int err = host_descriptor_reserve();
	if (err < 0)
		return err;
	cache_remove(&read_files, &stable->cache_node);
	stable->cache = &mapped_files;
	cache_add(&mapped_files, &stable->cache_node);
	return 0;
}

int host_stable_file(const struct host_view *view, struct host_entry *entry, bool for_mapping, struct hostfile **out)
{
	struct stable_file *stable = find_file(&entry->id);
	int err = stable ? 0 : open_file(view, entry, &stable);
	if (err == 0 && for_mapping && stable->cache != &mapped_files)
		err = move_to_mapped_files(stable);
	if (err < 0)
		return err;
	cache_touch(stable->cache, &stable->cache_node);
	*out = hostfile_ref(stable->file);
	return 0;
}
