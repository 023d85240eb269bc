/* The copy-on-write file system. reclaim() makes it forget all that is only a cache. */
#include <stdio.h>
#include <unistd.h>

#include "fs/attr.h"
#include "fs/host/descriptors.h"
#include "platform/base/alloc.h"
#include "tests/unit/trees.h"

#define SMALL_LIMIT 64

static const char *changes(void)
{
	AUTO_TEXT paths = { 0 };
	uint64_t count = overlayfs_changes(guest_inode("/"), UINT64_MAX, &paths);
	return sorted_words(paths.bytes, count);
}

static struct hostfile *map_from_host(const char *path)
{
	AUTO(file) *file = guest_open(path, O_RDONLY);
	struct map_source source = { 0 };
	return file->ops->map(file, false, &source) < 0 ? NULL : source.host;
}

static const char *numbered(const char *prefix, int number)
{
	static char name[32];
	snprintf(name, sizeof(name), "%s%d", prefix, number);
	return name;
}

UNIT_TEST(a_write_shows_through_earlier_opens_and_never_on_the_host)
{
	host_tree_make("d/", "d/file", NULL);
	guest_mount(TREE_OVERLAY);
	uint64_t ino = guest_inode("d/file")->ino;
	struct file *reader = guest_open("d/file", O_RDONLY), *writer = guest_open("d/file", O_WRONLY | O_APPEND);
	ck_assert_str_eq(guest_file_text(reader), "d/file");
	ck_assert_uint_eq(disk_quota.used, 0);
	MUST(guest_write(writer, 0, "+"));
	ck_assert_str_eq(guest_file_text(reader), "d/file+");
	file_unref(reader);
	file_unref(writer);
	reclaim();
	ck_assert_str_eq(guest_text("d/file"), "d/file+");
	ck_assert_uint_eq(guest_inode("d/file")->ino, ino);
	ck_assert_str_eq(host_text("d/file"), "d/file");
}

UNIT_TEST(neither_opening_nor_emptying_a_file_opens_it_on_the_host)
{
	host_tree_make("file", NULL);
	guest_mount(TREE_OVERLAY);
	int before = host_descriptors_open();
	MUST(guest_open_error("file", O_RDWR));
	MUST(guest_put("file", "new"));
	ck_assert_str_eq(guest_text("file"), "new");
	ck_assert_int_eq(host_descriptors_open(), before);
}

UNIT_TEST(a_copy_keeps_holes_and_fails_cleanly_at_the_quota)
{
	host_tree_make("sparse", NULL);
	int fd = open("sparse", O_WRONLY);
	ck_assert(pwrite(fd, "z", 1, GIB) == 1 && ftruncate(fd, 2 * GIB) == 0 && close(fd) == 0);
	guest_mount(TREE_OVERLAY);
	AUTO(file) *file = guest_open("sparse", O_RDWR);
	disk_quota.limit = 1;
	ck_assert_int_eq(guest_write(file, 0, "S"), -ENOSPC);
	ck_assert(disk_quota.used == 0 && !*changes());

	disk_quota.limit = 8 * MIB / PAGE_BYTES;
	MUST(guest_write(file, 0, "S"));
	char byte = 0;
	ck_assert(file_read_at(file, &byte, 1, GIB) == 1 && byte == 'z');
	ck_assert_int_eq(file->inode->size, 2 * GIB);
	ck_assert_str_eq(guest_file_text(file), "Sparse");
}

UNIT_TEST(hard_links_stay_one_file)
{
	host_tree_make("a/", "a/one", "b/", NULL);
	MUST(link("a/one", "b/two"));
	guest_mount(TREE_OVERLAY);
	MUST(guest_put("a/one", "new"));
	MUST(vfs_unlink(guest, NULL, "a/one"));
	reclaim();
	ck_assert_str_eq(guest_text("b/two"), "new");
	ck_assert_uint_eq(guest_inode("b/two")->nlink, 1);
	MUST(vfs_unlink(guest, NULL, "b/two"));
	ck_assert_uint_eq(disk_quota.used, 0);
}

UNIT_TEST(a_renamed_folder_takes_its_contents_along)
{
	host_tree_make("old/", "old/inner/", "old/inner/same", "old/inner/edited", "to/", NULL);
	guest_mount(TREE_OVERLAY);
	MUST(guest_put("old/inner/edited", "new"));
	MUST(guest_rename("old", "to/new", 0));
	MUST(guest_mkdir("old"));
	reclaim();
	ck_assert_str_eq(guest_text("to/new/inner/same"), "old/inner/same");
	ck_assert_str_eq(guest_text("to/new/inner/edited"), "new");
	ck_assert_str_eq(guest_names("old"), "");
	ck_assert_str_eq(changes(), "old to/new to/new/inner/edited");
}

UNIT_TEST(exchanged_entries_of_the_host_stay_exchanged)
{
	host_tree_make("file", "folder/", "folder/inner", NULL);
	guest_mount(TREE_OVERLAY);
	MUST(guest_rename("file", "folder", RENAME_EXCHANGE));
	reclaim();
	ck_assert_str_eq(guest_text("folder"), "file");
	ck_assert_str_eq(guest_names("file"), "inner");
	ck_assert_str_eq(guest_names("/"), "file folder");
}

UNIT_TEST(a_folder_is_empty_once_the_hosts_entries_are_removed)
{
	host_tree_make("d/", "d/one", "d/two", NULL);
	guest_mount(TREE_OVERLAY);
	MUST(vfs_unlink(guest, NULL, "d/one"));
	reclaim();
	ck_assert_str_eq(guest_names("d"), "two");
	ck_assert_int_eq(vfs_rmdir(guest, NULL, "d"), -ENOTEMPTY);
	MUST(vfs_unlink(guest, NULL, "d/two"));
	MUST(vfs_rmdir(guest, NULL, "d"));
	MUST(guest_mkdir("d"));
	ck_assert_ptr_null(guest_inode("d/one"));
	ck_assert_str_eq(host_text("d/one"), "d/one");
}

UNIT_TEST(changes_are_what_differs_from_the_host)
{
	host_tree_make("d/", "d/read", "d/edited", "d/removed", "d/mode", NULL);
	guest_mount(TREE_OVERLAY);
	ck_assert_ptr_nonnull(guest_text("d/read"));
	MUST(guest_put("d/temporary", ""));
	MUST(vfs_unlink(guest, NULL, "d/temporary"));
	ck_assert_str_eq(changes(), "");

	MUST(guest_put("d/edited", "new"));
	MUST(guest_put("d/removed", "new"));
	MUST(vfs_unlink(guest, NULL, "d/removed"));
	MUST(guest_mkdir("new"));
	MUST(guest_put("new/file", ""));
	struct file *file = guest_open("d/mode", O_RDONLY);
	MUST(vfs_chmod(&file->path, 0600));
	file_unref(file);
	reclaim();
	ck_assert_str_eq(changes(), "d/edited d/mode d/removed new new/file");
}

UNIT_TEST(a_folder_with_many_failed_lookups_answers_from_its_listing)
{
	host_tree_make("present", NULL);
	guest_mount(TREE_OVERLAY);
	for (int i = 0; i < 100; i++)
		ck_assert_ptr_null(guest_inode(numbered("absent", i)));
	ck_assert_ptr_nonnull(guest_inode("present"));
	host_put("late", "");
	ck_assert_str_eq(guest_names("/"), "present");
}

UNIT_TEST(unchanged_nodes_and_their_descriptors_can_be_reclaimed)
{
	host_tree_make("a/", "a/b/", "a/b/file", NULL);
	guest_mount(TREE_OVERLAY);
	int descriptors = host_descriptors_open();
	ck_assert_str_eq(guest_names("a/b"), "file");
	reclaim();
	uint64_t memory = charge_used();
	ck_assert_str_eq(guest_names("a/b"), "file");
	ck_assert_uint_gt(charge_used(), memory);
	reclaim();
	ck_assert_uint_eq(charge_used(), memory);
	ck_assert_int_eq(host_descriptors_open(), descriptors);
}

UNIT_TEST(few_descriptors_serve_many_folders_and_keep_a_programs_identity)
{
	host_descriptors_set_limit(SMALL_LIMIT);
	host_tree_make("program", NULL);
	guest_mount(TREE_OVERLAY);
	int before = host_descriptors_open();
	struct hostfile *program = map_from_host("program");
	uint64_t id = program->id;
	hostfile_unref(program);

	char path[4 * SMALL_LIMIT] = "";
	for (size_t depth = 0; depth < SMALL_LIMIT; depth++) {
		memcpy(path + 2 * depth, "d", 2);
		MUST(mkdir(path, 0755));
		memcpy(path + 2 * depth + 1, "/f", 3);
		host_put(path, "data");
	}
	for (size_t depth = SMALL_LIMIT; depth-- > 0;) {
		memcpy(path + 2 * depth + 1, "/f", 3);
		ck_assert_pstr_eq(guest_text(path), "data");
	}
	ck_assert_int_le(host_descriptors_open() - before, SMALL_LIMIT / 2);
	AUTO(hostfile) *again = map_from_host("program");
	ck_assert_uint_eq(again->id, id);
}

UNIT_TEST(mappings_cannot_use_up_the_descriptors)
{
	host_descriptors_set_limit(SMALL_LIMIT);
	host_tree_make(NULL);
	for (int i = 0; i < SMALL_LIMIT; i++)
		host_put(numbered("f", i), "data");
	guest_mount(TREE_OVERLAY);
	struct hostfile *mapped[SMALL_LIMIT];
	int count = 0;
	while ((mapped[count] = map_from_host(numbered("f", count))))
		ck_assert_int_lt(++count, SMALL_LIMIT / 2);
	for (int i = 0; i < count; i++)
		hostfile_unref(mapped[i]);
	AUTO(hostfile) *next = map_from_host(numbered("f", count));
	ck_assert_ptr_nonnull(next);
}

UNIT_TEST(what_the_host_swaps_in_after_a_lookup_is_not_followed_or_read)
{
	host_tree_make("to-link", "to-fifo", "folder/", "other/", "other/file", NULL);
	guest_mount(TREE_OVERLAY);
	ck_assert(guest_inode("to-link") && guest_inode("to-fifo") && guest_inode("folder"));
	ck_assert(unlink("to-link") == 0 && symlink("other/file", "to-link") == 0);
	ck_assert(unlink("to-fifo") == 0 && mkfifo("to-fifo", 0644) == 0);
	ck_assert(rmdir("folder") == 0 && symlink("other", "folder") == 0);
	ck_assert_ptr_null(guest_text("to-link"));
	ck_assert_ptr_null(guest_text("to-fifo"));
	ck_assert_ptr_null(guest_text("folder/file"));
}

UNIT_TEST(symlinks_of_the_host_resolve_inside_the_tree)
{
	host_tree_make("inside/", "inside/file", "file", NULL);
	ck_assert(symlink("../file", "inside/up") == 0 && symlink("/file", "inside/absolute") == 0);
	guest_mount_tree(TREE_OVERLAY, &(struct host_tree){ .fd = open("inside", O_PATH) });
	ck_assert_str_eq(guest_text("up"), "inside/file");
	ck_assert_str_eq(guest_text("absolute"), "inside/file");
}

UNIT_TEST(the_hosts_proc_appears_empty)
{
	guest_mount_tree(TREE_OVERLAY, &(struct host_tree){ .fd = open("/", O_PATH) });
	ck_assert_str_eq(guest_names("proc"), "");
	ck_assert_ptr_null(guest_inode("proc/self"));
}

UNIT_TEST(a_single_file_can_be_the_tree_and_shows_the_guests_owner)
{
	host_tree_make("file", NULL);
	struct host_tree tree = { .fd = open("file", O_RDONLY), .host_uid = getuid(), .guest_uid = 1234 };
	guest_mount_tree(TREE_OVERLAY, &tree);
	AUTO(file) *file = NULL;
	MUST(vfs_open_path(&guest->root, O_RDWR, &file));
	MUST(guest_write(file, 0, "m"));
	ck_assert_str_eq(guest_file_text(file), "mile");
	ck_assert_uint_eq(file->inode->uid, 1234);
}
