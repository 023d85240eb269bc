/* Mount namespaces: what they keep apart, what they lock, moves and pivots. */
#include <sys/syscall.h>

#include "tests/guest/namespaces.h"

TEST(a_mount_stays_in_its_namespace)
{
	enter_namespaces(0);
	OK(mkdir("point", 0755));
	IN_CHILD({
		OK(unshare(CLONE_NEWNS));
		mount_tmpfs("point", 0);
		write_file("point/file", "inner");
	});
	CHECK_ERRNO(access("point/file", F_OK), ENOENT);
}

TEST(inherited_mounts_are_locked_for_a_new_owner)
{
	enter_namespaces(CLONE_NEWNS);
	OK(mkdir("parent", 0755));
	OK(mkdir("view", 0755));
	mount_tmpfs("parent/cover", MS_RDONLY);
	unshare_as_root(CLONE_NEWNS);
	CHECK_ERRNO(umount2("parent/cover", MNT_DETACH), EINVAL);
	CHECK_ERRNO(mount(NULL, "parent/cover", NULL, MS_REMOUNT | MS_BIND, NULL), EPERM);
	CHECK_ERRNO(mount("parent/cover", "view", NULL, MS_MOVE, NULL), EINVAL);
	CHECK_ERRNO(mount("parent", "view", NULL, MS_BIND, NULL), EINVAL);
	CHECK_ERRNO(rename("parent/cover", "parent/other"), EBUSY);

	OK(mount("parent", "view", NULL, MS_BIND | MS_REC, NULL));
	CHECK_ERRNO(umount2("view/cover", MNT_DETACH), EINVAL);
	CHECK_ERRNO(mkdir("view/cover/folder", 0755), EROFS);
	OK(umount2("view", MNT_DETACH));
	OK(mount(NULL, "parent/cover", NULL, MS_UNBINDABLE, NULL));
	CHECK_ERRNO(mount("parent", "view", NULL, MS_BIND | MS_REC, NULL), EPERM);
}

TEST(a_descriptor_gives_no_right_over_another_namespace)
{
	enter_namespaces(CLONE_NEWNS);
	mount_tmpfs("point", 0);
	int outer = OK(open("point", O_PATH));
	unshare_as_root(CLONE_NEWNS);
	OK(fchdir(outer));
	CHECK(mount("test", ".", "tmpfs", 0, NULL) == -1 && (errno == EINVAL || errno == ENOENT));
	CHECK_ERRNO(umount2(".", MNT_DETACH), EINVAL);
}

TEST(a_mount_in_another_namespace_does_not_pin_a_name)
{
	enter_namespaces(0);
	struct gate mounted = gate_new(), removed = gate_new();
	pid_t child = SPAWN({
		OK(unshare(CLONE_NEWNS));
		mount_tmpfs("point", 0);
		gate_open(mounted);
		gate_wait(removed);
		CHECK_ERRNO(access("point", F_OK), ENOENT);
	});
	gate_wait(mounted);
	OK(rmdir("point"));
	gate_open(removed);
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_move_takes_along_what_is_on_the_mount)
{
	enter_namespaces(CLONE_NEWNS);
	mount_tmpfs("from", 0);
	mount_tmpfs("from/inner", 0);
	mount_tmpfs("to", 0);
	write_file("from/inner/file", "moved");
	CHECK_ERRNO(mount("from", "from/inner", NULL, MS_MOVE, NULL), ELOOP);
	OK(mount("from", "to", NULL, MS_MOVE, NULL));
	CHECK_STR(read_file("to/inner/file"), "moved");
	CHECK_ERRNO(access("from/inner", F_OK), ENOENT);
}

TEST(a_recursive_bind_leaves_out_unbindable_mounts)
{
	enter_namespaces(CLONE_NEWNS);
	mount_tmpfs("tree", 0);
	mount_tmpfs("tree/private", 0);
	write_file("tree/private/file", "");
	OK(mkdir("view", 0755));
	OK(mount(NULL, "tree/private", NULL, MS_UNBINDABLE, NULL));
	CHECK_ERRNO(mount("tree/private", "view", NULL, MS_BIND, NULL), EINVAL);
	OK(mount("tree", "view", NULL, MS_BIND | MS_REC, NULL));
	CHECK_ERRNO(access("view/private/file", F_OK), ENOENT);
}

TEST(pivot_root_swaps_the_root_and_lets_the_old_one_go)
{
	enter_namespaces(CLONE_NEWNS);
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	mount_tmpfs("root", 0);
	OK(mkdir("root/old", 0755));
	CHECK_ERRNO(syscall(SYS_pivot_root, "root/old", "root/old"), EINVAL);
	OK(syscall(SYS_pivot_root, "root", "root/old"));
	OK(access("/old/proc/self", F_OK));
	OK(umount2("/old", MNT_DETACH));
	CHECK_ERRNO(access("/old/proc", F_OK), ENOENT);
}

TEST(pivot_root_can_stack_the_old_root_on_the_new)
{
	enter_namespaces(CLONE_NEWNS);
	OK(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL));
	mount_tmpfs("root", 0);
	write_file("root/file", "new");
	OK(chdir("root"));
	OK(syscall(SYS_pivot_root, ".", "."));
	OK(umount2(".", MNT_DETACH));
	CHECK_STR(read_file("/../file"), "new");
	CHECK_ERRNO(access("/proc", F_OK), ENOENT);
}
