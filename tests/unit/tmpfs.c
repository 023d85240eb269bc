/* What guests cannot see of the tmp file system, or what other file systems do not promise. */
#include <stdio.h>
#include <string.h>

#include "platform/base/alloc.h"
#include "tests/unit/trees.h"

static const struct inode_spec folder_spec = { .mode = S_IFDIR | 0755 };

static struct inode *new_root(void)
{
	struct inode *root = NULL;
	MUST(tmpfs_new(&folder_spec, &root));
	return root;
}

UNIT_TEST(a_very_deep_tree_is_freed_whole_with_its_root)
{
	inode_unref(new_root());
	uint64_t before = charge_used();
	struct inode *root = new_root(), *folder = root;
	int err = 0;
	for (int depth = 0; depth < 200000 && err == 0; depth++) {
		AUTO(inode) *inner = NULL;
		err = folder->ops->create(folder, "d", &folder_spec, &inner);
		folder = inner;
	}
	MUST(err);
	inode_unref(root);
	ck_assert_uint_eq(charge_used(), before);
}

UNIT_TEST(a_folder_that_outlives_its_root_takes_no_new_entries)
{
	struct inode *root = new_root(), *inner = NULL;
	AUTO(inode) *folder = NULL;
	MUST(root->ops->create(root, "folder", &folder_spec, &folder));
	inode_unref(root);
	ck_assert_int_eq(folder->ops->create(folder, "inner", &folder_spec, &inner), -ENOENT);
}

UNIT_TEST(space_comes_back_when_a_removed_file_is_closed)
{
	disk_quota.limit = 1;
	guest_mount(TREE_TMP);
	struct fs_usage usage;
	struct superblock *sb = guest_inode("/")->sb;
	sb->ops->usage(sb, &usage);
	ck_assert(usage.free_blocks == 1 && usage.blocks > 1);
	MUST(guest_put("first", "data"));
	sb->ops->usage(sb, &usage);
	ck_assert_uint_eq(usage.free_blocks, 0);

	struct file *open = guest_open("first", O_RDONLY);
	MUST(vfs_unlink(guest, NULL, "first"));
	ck_assert_int_eq(guest_put("second", "data"), -ENOSPC);
	file_unref(open);
	MUST(guest_put("second", "data"));
}

UNIT_TEST(running_out_of_memory_leaves_a_rename_undone)
{
	guest_mount(TREE_TMP);
	MUST(guest_put("old", "data"));
	struct inode *root = guest_inode("/"), *file = guest_inode("old");
	charge_set_limit(charge_used());
	ck_assert_int_eq(root->ops->rename(root, "old", file, root, "new", NULL, 0), -ENOSPC);
	charge_set_limit(GIB);
	ck_assert_str_eq(guest_names("/"), "old");
}

struct one_name {
	struct dir_sink sink;
	char name[32];
};

static bool take_one(struct dir_sink *sink, const char *name, uint64_t ino UNUSED, uint8_t type UNUSED,
		     int64_t next UNUSED)
{
	struct one_name *one = container_of(sink, struct one_name, sink);
	if (one->name[0])
		return false;
	if (name[0] != '.')
		snprintf(one->name, sizeof(one->name), "%s", name);
	return true;
}

/* Replaces "b" and renames what it lists, after every entry. */
static void check_listing_while_renaming(void)
{
	AUTO(file) *folder = guest_open("/", O_RDONLY);
	char seen[8] = { 0 };
	for (size_t count = 0; count < sizeof(seen) / 2; count++) {
		struct one_name one = { .sink.emit = take_one };
		MUST(folder->ops->readdir(folder, &one.sink));
		ck_assert_int_eq(strlen(one.name), count < 3);
		seen[2 * count] = one.name[0];
		MUST(guest_put("next", ""));
		MUST(guest_rename("next", "b", 0));
		if (count < 3)
			MUST(guest_rename(one.name, (char[]){ one.name[0], '2', '\0' }, 0));
	}
	ck_assert_str_eq(sorted_words(seen, 3), "a b c");
}

UNIT_TEST(a_listing_ends_and_misses_nothing_while_entries_are_renamed)
{
	guest_mount(TREE_TMP);
	ck_assert(guest_put("a", "") == 0 && guest_put("b", "") == 0 && guest_put("c", "") == 0);
	check_listing_while_renaming();
}

UNIT_TEST(the_same_holds_for_entries_of_the_host)
{
	host_tree_make("a", "b", "c", NULL);
	guest_mount(TREE_OVERLAY);
	check_listing_while_renaming();
}
