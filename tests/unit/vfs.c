/* The VFS over tmp file systems: what guest tests cannot see, such as memory, depth and locks. */
#include "fs/vfs.h"

#include <stdio.h>

#include "fs/filesystems.h"
#include "fs/mount.h"
#include "platform/base/alloc.h"
#include "tests/unit/unit.h"

/* Deep enough that recursion would overflow even a main thread's stack. */
#define GREAT_DEPTH 300000

static struct fs_context *fs;

static struct inode *new_tmpfs(void)
{
	struct inode *root;
	ck_assert_int_eq(tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | 0755 }, &root), 0);
	return root;
}

static void mount_the_root(void)
{
	AUTO(inode) *inode = new_tmpfs();
	AUTO_PATH root = { 0 };
	ck_assert_int_eq(mount_root(inode, "root", 0, &root), 0);
	fs = fs_context_new(&root);
	ck_assert_ptr_nonnull(fs);
}

static struct path find(const char *name)
{
	struct path path;
	ck_assert_int_eq(vfs_lookup(fs, NULL, name, LOOKUP_FOLLOW, &path), 0);
	return path;
}

static int probe(const char *name)
{
	AUTO_PATH path = { 0 };
	return vfs_lookup(fs, NULL, name, LOOKUP_FOLLOW, &path);
}

static void make_folder(const char *name)
{
	ck_assert_int_eq(vfs_make(fs, NULL, name, S_IFDIR | 0755, 0, NULL, NULL), 0);
}

static void mount_tmpfs(const char *name, uint32_t flags)
{
	AUTO(inode) *root = new_tmpfs();
	AUTO_PATH at = find(name);
	ck_assert_int_eq(mount_attach(&at, root, "tmpfs", flags), 0);
}

UNIT_TEST(a_walk_through_known_names_allocates_nothing)
{
	mount_the_root();
	make_folder("mounted");
	mount_tmpfs("mounted", 0);
	make_folder("mounted/dir");
	ck_assert_int_eq(vfs_make(fs, NULL, "link", S_IFLNK, 0, "/mounted/dir", NULL), 0);
	ck_assert_int_eq(probe("link/missing"), -ENOENT);

	charge_set_limit(charge_used());
	ck_assert_int_eq(probe("link/../../link"), 0);
	ck_assert_int_eq(probe("link/missing"), -ENOENT);
	ck_assert(!charge_was_refused());
}

static void probe_missing_names(int first, int count)
{
	int missing = 0;
	for (int i = first; i < first + count; i++) {
		char name[16];
		snprintf(name, sizeof(name), "%08d", i);
		missing += probe(name) == -ENOENT;
	}
	ck_assert_int_eq(missing, count);
}

UNIT_TEST(the_cache_stops_growing_and_gives_its_memory_back)
{
	enum {
		MANY = 100000
	};
	mount_the_root();
	probe_missing_names(0, MANY);
	uint64_t full = charge_used();
	probe_missing_names(MANY, MANY);
	ck_assert_uint_le(charge_used(), full + full / 100);
	reclaim();
	ck_assert_uint_lt(charge_used(), full / 4);
}

UNIT_TEST(unmounting_a_very_deep_tree_frees_it)
{
	mount_the_root();
	make_folder("mounted");
	uint64_t before = charge_used();
	mount_tmpfs("mounted", MOUNT_BY_GUEST);
	struct path top = find("mounted"), at = path_copy(&top);
	for (int depth = 0; depth < GREAT_DEPTH; depth++) {
		AUTO_PATH inner = { 0 };
		if (vfs_make(fs, &at, "d", S_IFDIR | 0755, 0, NULL, &inner) < 0)
			ck_abort_msg("no folder at depth %d", depth);
		path_set(&at, &inner);
	}
	uint64_t grown = charge_used() - before;
	char name[64];
	ck_assert_int_eq(path_describe(&at, &fs->root, name, sizeof(name)), -ENAMETOOLONG);
	path_put(&at);
	ck_assert_int_eq(mount_detach(&top, false), 0);
	path_put(&top);
	/* The hash tables keep their buckets. */
	ck_assert_uint_lt(charge_used() - before, grown / 10);
}

static void release_held_file(struct file *file)
{
	file_unref(file->data);
}

UNIT_TEST(a_very_long_chain_of_files_that_hold_each_other_is_released)
{
	static const struct file_ops holder_ops = { .release = release_held_file };
	uint64_t before = charge_used();
	struct file *last = NULL;
	for (int i = 0; i < GREAT_DEPTH; i++) {
		last = file_new_anonymous(0, "[holder]", &holder_ops, last, O_RDONLY);
		if (!last)
			ck_abort_msg("no file at depth %d", i);
	}
	file_unref(last);
	ck_assert_uint_eq(charge_used(), before);
}

UNIT_TEST(a_rename_without_memory_changes_nothing)
{
	mount_the_root();
	make_folder("from");
	int err = -ENOMEM, failures = -1;
	for (uint64_t spare = 0; err < 0; spare += 8, failures++) {
		ck_assert_int_eq(probe("from"), 0);
		ck_assert_int_eq(probe("to"), -ENOENT);
		reclaim();
		charge_set_limit(charge_used() + spare);
		err = vfs_rename(fs, NULL, "from", NULL, "to", 0);
		charge_set_limit(GIB);
		ck_assert(err == 0 || err == -ENOMEM || err == -ENOSPC);
	}
	ck_assert_int_gt(failures, 0);
	ck_assert_int_eq(probe("from"), -ENOENT);
	ck_assert_int_eq(probe("to"), 0);
}

UNIT_TEST(a_guest_cannot_undo_the_sandboxs_mounts)
{
	mount_the_root();
	make_folder("outer");
	make_folder("outer/locked");
	make_folder("copy");
	mount_tmpfs("outer/locked", MOUNT_READ_ONLY);
	AUTO_PATH outer = find("outer");
	AUTO_PATH copy = find("copy");
	ck_assert_int_eq(mount_copy(&copy, &outer, false), -EINVAL);
	ck_assert_int_eq(mount_copy(&copy, &outer, true), 0);

	const char *views[] = { "outer/locked", "copy/locked" };
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		AUTO_PATH locked = find(views[i]);
		ck_assert_int_eq(mount_detach(&locked, true), -EINVAL);
		ck_assert_int_eq(mount_set_flags(&locked, 0), -EPERM);
		ck_assert_int_eq(mount_set_flags(&locked, MOUNT_READ_ONLY | MOUNT_NO_EXEC), 0);
	}
}

UNIT_TEST(detaching_a_copy_does_not_uncover_what_a_locked_mount_hides)
{
	mount_the_root();
	make_folder("outer");
	make_folder("outer/locked");
	make_folder("outer/locked/hidden");
	make_folder("copy");
	mount_tmpfs("outer/locked", 0);
	AUTO_PATH outer = find("outer");
	AUTO_PATH point = find("copy");
	ck_assert_int_eq(mount_copy(&point, &outer, true), 0);
	AUTO_PATH copy = find("copy");
	ck_assert_int_eq(vfs_chdir(fs, &copy), 0);
	ck_assert_int_eq(mount_detach(&copy, true), 0);
	ck_assert_int_eq(probe("locked/hidden"), -ENOENT);
}
