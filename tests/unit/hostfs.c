/* The shared file system, seen from both sides. */
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/attr.h"
#include "fs/host/descriptors.h"
#include "tests/unit/trees.h"

#define SMALL_LIMIT 64

static mode_t host_mode(const char *path)
{
	struct stat status;
	MUST(lstat(path, &status));
	return status.st_mode;
}

UNIT_TEST(the_hosts_changes_show_at_once)
{
	host_tree_make("edited", "replaced", "removed", "folder/", NULL);
	guest_mount(TREE_SHARED);
	AUTO(file) *replaced = guest_open("replaced", O_RDONLY);
	ck_assert(guest_text("edited") && guest_text("removed") && !guest_text("folder/new"));
	host_put("edited", "longer than before");
	host_put("next", "successor");
	ck_assert(rename("next", "replaced") == 0 && unlink("removed") == 0);
	ck_assert(rename("folder", "moved") == 0 && mkdir("folder", 0755) == 0);
	host_put("folder/new", "new");

	ck_assert_str_eq(guest_text("edited"), "longer than before");
	ck_assert_str_eq(guest_text("replaced"), "successor");
	ck_assert_str_eq(guest_file_text(replaced), "replaced");
	ck_assert_ptr_null(guest_inode("removed"));
	ck_assert_str_eq(guest_names("folder"), "new");
	ck_assert_str_eq(guest_names("moved"), "");
}

UNIT_TEST(the_guests_changes_reach_the_host_and_leave_no_file_open)
{
	host_tree_make("old", NULL);
	guest_mount(TREE_SHARED);
	int before = host_descriptors_open();
	MUST(guest_put("new", "data"));
	MUST(guest_rename("old", "new", RENAME_EXCHANGE));
	MUST(guest_put("new", "cut"));
	MUST(vfs_make(guest, NULL, "link", S_IFLNK, 0, "old", NULL));
	MUST(vfs_make(guest, NULL, "fifo", S_IFIFO | 0644, 0, NULL, NULL));
	ck_assert_str_eq(host_text("link"), "data");
	ck_assert_str_eq(host_text("new"), "cut");
	ck_assert_uint_eq(host_mode("fifo"), S_IFIFO | 0644);
	ck_assert_int_eq(host_descriptors_open(), before);
}

UNIT_TEST(appends_of_both_sides_follow_one_another)
{
	host_tree_make("log", NULL);
	guest_mount(TREE_SHARED);
	AUTO(file) *log = guest_open("log", O_WRONLY | O_APPEND);
	MUST(guest_write(log, 0, "1"));
	host_put("log", "log12");
	MUST(guest_write(log, 0, "3"));
	ck_assert_str_eq(host_text("log"), "log123");
}

UNIT_TEST(the_host_gets_no_setuid_file_and_no_device)
{
	host_tree_make("was-setuid", NULL);
	MUST(chmod("was-setuid", 04755));
	guest_mount(TREE_SHARED);
	MUST(vfs_make(guest, NULL, "made", S_IFREG | 06755, 0, NULL, NULL));
	ck_assert_uint_eq(host_mode("made"), S_IFREG | 0755);
	AUTO(file) *made = guest_open("made", O_RDONLY);
	MUST(vfs_chmod(&made->path, 06711));
	ck_assert_uint_eq(host_mode("made"), S_IFREG | 0711);
	MUST(guest_put("was-setuid", "other code"));
	ck_assert_uint_eq(host_mode("was-setuid"), S_IFREG | 0755);
	ck_assert_int_eq(vfs_make(guest, NULL, "device", S_IFCHR | 0666, makedev(1, 3), NULL, NULL), -EPERM);
}

UNIT_TEST(a_folder_may_be_setgid_but_not_setuid)
{
	host_tree_make(NULL);
	guest_mount(TREE_SHARED);
	MUST(vfs_chmod(&guest->root, 06750));
	ck_assert_uint_eq(host_mode("."), S_IFDIR | 02750);
}

UNIT_TEST(a_change_through_an_open_file_never_hits_what_took_its_name)
{
	host_tree_make("file", "other", NULL);
	guest_mount(TREE_SHARED);
	AUTO(file) *file = guest_open("file", O_RDONLY);
	ck_assert(rename("file", "moved") == 0 && symlink("other", "file") == 0);
	ck_assert_int_eq(vfs_chmod(&file->path, 0600), -ESTALE);
	ck_assert_int_eq(vfs_truncate(&file->path, 0), -ENOENT);
	ck_assert_uint_eq(host_mode("other"), S_IFREG | 0644);
	ck_assert_str_eq(host_text("other"), "other");
}

UNIT_TEST(a_read_only_tree_refuses_changes_whatever_its_mount_says)
{
	host_tree_make("file", NULL);
	guest_mount(TREE_SHARED_READ_ONLY);
	ck_assert_int_eq(guest_put("file", "new"), -EROFS);
	ck_assert_int_eq(guest_mkdir("new"), -EROFS);
	ck_assert_int_eq(guest_rename("file", "new", 0), -EROFS);
	ck_assert_int_eq(vfs_unlink(guest, NULL, "file"), -EROFS);
	ck_assert_int_eq(vfs_chmod(&guest->root, 0777), -EROFS);
	ck_assert_str_eq(guest_text("file"), "file");
}

UNIT_TEST(all_opens_of_a_file_lock_on_one_descriptor_that_can_write)
{
	host_tree_make("file", NULL);
	MUST(link("file", "link"));
	guest_mount(TREE_SHARED);
	AUTO(file) *reader = guest_open("file", O_RDONLY);
	int fd = reader->ops->lock_fd(reader);
	AUTO(file) *writer = guest_open("link", O_RDWR);
	ck_assert_int_eq(writer->ops->lock_fd(writer), fd);
	ck_assert_int_eq(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDWR);
}

UNIT_TEST(open_files_cannot_use_up_the_descriptors)
{
	host_descriptors_set_limit(SMALL_LIMIT);
	host_tree_make(NULL);
	guest_mount(TREE_SHARED);
	struct file *files[SMALL_LIMIT];
	int count = 0, err;
	while ((err = vfs_open(guest, NULL, (char[]){ (char)('0' + count), 0 }, O_RDWR | O_CREAT, 0644,
			       &files[count])) == 0)
		ck_assert_int_lt(++count, SMALL_LIMIT / 2);
	ck_assert_int_eq(err, -ENFILE);
	while (count > 0)
		file_unref(files[--count]);
	MUST(guest_put("again", "data"));
}
