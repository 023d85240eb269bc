/* User, pid and UTS namespaces, and moving between them. */
#include "tests/guest/namespaces.h"

#include <linux/nsfs.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define OVERFLOW_ID 65534

static ino_t number_of(const char *link)
{
	struct stat status;
	OK(stat(link, &status));
	return status.st_ino;
}

TEST(ids_are_unmapped_until_a_map_is_written)
{
	become_owner();
	unsigned outer = geteuid();
	unshare_or_skip(0);
	CHECK_EQ(getuid(), OVERFLOW_ID);
	CHECK_ERRNO(setuid(0), EINVAL);
	map_to_root("/proc/self/uid_map", outer);
	CHECK_EQ(getuid(), 0);
	CHECK_EQ(getgid(), OVERFLOW_ID);
	CHECK_ERRNO(write_setting("/proc/self/uid_map", "1 1 1"), EPERM);
}

TEST(an_ordinary_user_maps_only_itself)
{
	become_owner();
	char own_group[32], two_users[32];
	snprintf(own_group, sizeof(own_group), "0 %u 1", getegid());
	snprintf(two_users, sizeof(two_users), "0 %u 2", geteuid());
	unshare_or_skip(0);
	CHECK_ERRNO(write_setting("/proc/self/uid_map", "0 0 1"), EPERM);
	CHECK_ERRNO(write_setting("/proc/self/uid_map", two_users), EPERM);
	CHECK_ERRNO(write_setting("/proc/self/uid_map", "0 1"), EINVAL);
	CHECK_ERRNO(write_setting("/proc/self/uid_map", "0 4294967295 2"), EINVAL);
	CHECK_ERRNO(write_setting("/proc/self/gid_map", own_group), EPERM);
	OK(write_setting("/proc/self/setgroups", "deny"));
	OK(write_setting("/proc/self/gid_map", own_group));
	CHECK_ERRNO(setgroups(0, NULL), EPERM);
}

TEST(root_inside_has_power_over_its_own_files_alone)
{
	require_root();
	write_file("theirs", "secret");
	OK(chmod("theirs", 0600));
	enter_namespaces(0);
	struct stat status;
	OK(stat("theirs", &status));
	CHECK_EQ(status.st_uid, OVERFLOW_ID);
	CHECK_ERRNO(open("theirs", O_RDONLY), EACCES);
	CHECK_ERRNO(chmod("theirs", 0666), EPERM);
	CHECK_ERRNO(chown("theirs", 0, 0), EPERM);
	CHECK_ERRNO(mknod("device", S_IFCHR | 0600, 0x103), EPERM);

	write_file("own", "text");
	OK(chmod("own", 0));
	CHECK_STR(read_file("own"), "text");
	CHECK_ERRNO(chown("own", 1, -1), EINVAL);
}

TEST(root_inside_cannot_change_the_namespaces_that_it_came_from)
{
	enter_namespaces(0);
	OK(mkdir("point", 0755));
	CHECK_ERRNO(mount("test", "point", "tmpfs", 0, NULL), EPERM);
	CHECK_ERRNO(syscall(SYS_sethostname, "", -1), EPERM);
}

TEST(a_chrooted_process_gets_no_user_namespace)
{
	enter_namespaces(0);
	OK(chroot("."));
	CHECK_ERRNO(unshare(CLONE_NEWUSER), EPERM);
}

TEST(setns_returns_to_a_uts_namespace)
{
	enter_namespaces(CLONE_NEWUTS);
	struct utsname names;
	OK(sethostname("first", 5));
	int first = OK(open("/proc/self/ns/uts", O_RDONLY));
	ino_t number = number_of("/proc/self/ns/uts");
	OK(unshare(CLONE_NEWUTS));
	OK(sethostname("second", 6));
	CHECK(number_of("/proc/self/ns/uts") != number);
	CHECK_EQ(ioctl(first, NS_GET_NSTYPE), CLONE_NEWUTS);
	CHECK_ERRNO(setns(first, CLONE_NEWNS), EINVAL);
	OK(setns(first, 0));
	OK(uname(&names));
	CHECK_STR(names.nodename, "first");
}

TEST(there_is_no_way_back_to_an_outer_user_namespace)
{
	int users = OK(open("/proc/self/ns/user", O_RDONLY)), mounts = OK(open("/proc/self/ns/mnt", O_RDONLY));
	enter_namespaces(CLONE_NEWNS);
	CHECK_ERRNO(setns(users, 0), EPERM);
	CHECK_ERRNO(setns(mounts, 0), EPERM);
	CHECK_ERRNO(ioctl(OK(open("/proc/self/ns/user", O_RDONLY)), NS_GET_PARENT), EPERM);
}

TEST(the_first_child_is_pid_1_and_sees_nobody_outside)
{
	enter_namespaces(CLONE_NEWPID);
	pid_t outer = getpid();
	IN_CHILD({
		CHECK_EQ(getpid(), 1);
		CHECK_EQ(gettid(), 1);
		CHECK_EQ(getppid(), 0);
		CHECK_EQ(getpgrp(), 0);
		CHECK_ERRNO(kill(outer, 0), ESRCH);
		pid_t child = SPAWN(CHECK_EQ(getppid(), 1));
		CHECK_EQ(child, 2);
		CHECK_EQ(wait(NULL), 2);
	});
	CHECK_ERRNO(fork(), ENOMEM);
}

static void *check_thread_ids(void *unused)
{
	CHECK_EQ(gettid(), 2);
	OK(tgkill(1, 2, 0));
	return unused;
}

TEST(threads_are_numbered_in_their_namespace)
{
	enter_namespaces(CLONE_NEWPID);
	IN_CHILD(CHECK_EQ(pthread_join(start_thread(check_thread_ids, NULL), NULL), 0));
}

TEST(pid_1_is_shielded_from_inside_but_not_from_outside)
{
	enter_namespaces(CLONE_NEWPID);
	struct gate survived = gate_new();
	pid_t init = SPAWN({
		IN_CHILD(OK(kill(1, SIGKILL)); OK(kill(1, SIGTERM)));
		gate_open(survived);
		pause_forever(NULL);
	});
	gate_wait(survived);
	OK(kill(init, SIGKILL));
	CHECK_EQ(wait_for(init), 128 + SIGKILL);
}

TEST(pid_1_dies_of_its_own_fault)
{
	enter_namespaces(CLONE_NEWPID);
	CHECK_EQ(wait_for(SPAWN(__builtin_trap())), 128 + SIGILL);
}

TEST(pid_1_adopts_orphans_and_takes_the_rest_with_it)
{
	enter_namespaces(CLONE_NEWPID);
	int ends[2];
	OK(pipe2(ends, O_NONBLOCK));
	IN_CHILD({
		IN_CHILD(SPAWN(_exit(7)));
		CHECK_EQ(wait_for(3), 7);
		SPAWN(pause_forever(NULL));
	});
	close(ends[1]);
	char byte;
	CHECK_EQ(read(ends[0], &byte, 1), 0);
}

TEST(a_new_proc_shows_the_new_numbers)
{
	enter_namespaces(CLONE_NEWPID | CLONE_NEWNS);
	OK(mkdir("proc", 0755));
	CHECK_ERRNO(mount("proc", "proc", "proc", 0, NULL), EPERM);
	int status = wait_for(SPAWN({
		if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) != 0)
			_exit(EPERM);
		CHECK(strstr(read_file("proc/self/status"), "\nPid:\t1\nPPid:\t0\n"));
		CHECK(strstr(read_file("/proc/self/status"), "\t1\nNSpgid:"));
		CHECK_ERRNO(access("proc/2", F_OK), ENOENT);
	}));
	if (status == EPERM)
		test_skip("parts of /proc are covered");
	CHECK_EQ(status, 0);
}

TEST(credentials_on_a_socket_are_translated)
{
	enter_namespaces(CLONE_NEWPID);
	int ends[2];
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	IN_CHILD({
		struct ucred peer;
		OK(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }));
		CHECK_EQ(peer.pid, 0);
		CHECK_EQ(peer.uid, 0);
	});
}

TEST(a_pidfd_leads_into_the_namespaces_of_a_child)
{
	enter_namespaces(0);
	struct gate ready = gate_new();
	pid_t child = SPAWN({
		OK(unshare(CLONE_NEWNS | CLONE_NEWUTS));
		OK(sethostname("inner", 5));
		gate_open(ready);
		pause_forever(NULL);
	});
	gate_wait(ready);
	OK(setns(OK(syscall(SYS_pidfd_open, child, 0)), CLONE_NEWNS | CLONE_NEWUTS));
	CHECK_STR(read_file("/proc/sys/kernel/hostname"), "inner\n");
	OK(kill(child, SIGKILL));
}

TEST(ipc_keys_are_private_to_their_namespace)
{
	const key_t key = 1;
	enter_namespaces(CLONE_NEWIPC);
	OK(msgget(key, IPC_CREAT | IPC_EXCL | 0600));
	IN_CHILD(OK(unshare(CLONE_NEWIPC)); CHECK_ERRNO(msgget(key, 0), ENOENT));
	OK(msgget(key, 0));
}
