/* User ids, groups and capabilities. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

#define KEEP ((uid_t)-1)
#define BIT(capability) (1u << (capability))

#define CHECK_IDS(get, real, effective, saved)      \
	do {                                        \
		uid_t ids[3];                       \
		OK(get(&ids[0], &ids[1], &ids[2])); \
		CHECK_EQ(ids[0], real);             \
		CHECK_EQ(ids[1], effective);        \
		CHECK_EQ(ids[2], saved);            \
	} while (0)

/* The first 32 capabilities. */
static struct __user_cap_data_struct caps(void)
{
	struct __user_cap_data_struct data[2];
	OK(syscall(SYS_capget, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, data));
	return data[0];
}

static long set_caps(uint32_t effective, uint32_t permitted, uint32_t inheritable)
{
	struct __user_cap_data_struct data[2] = { { effective, permitted, inheritable } };
	return syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, data);
}

static void require_caps(void)
{
	uint32_t needed = BIT(CAP_SETPCAP) | BIT(CAP_KILL) | BIT(CAP_CHOWN);
	require_root();
	if ((caps().effective & needed) != needed)
		test_skip("needs root's capabilities");
}

TEST(an_ordinary_user_can_take_only_its_own_ids)
{
	become_ordinary_user();
	uid_t uid = getuid();
	gid_t gid = getgid();
	OK(setresuid(uid, uid, uid));
	OK(setgid(gid));
	CHECK_ERRNO(setuid(0), EPERM);
	CHECK_ERRNO(setreuid(KEEP, 0), EPERM);
	CHECK_ERRNO(setresgid(KEEP, KEEP, gid + 1), EPERM);
	CHECK_ERRNO(setgroups(0, NULL), EPERM);
	CHECK_ERRNO(setuid(KEEP), EINVAL);
	CHECK_EQ(setfsuid(0), uid);
	CHECK_EQ(setfsuid(KEEP), uid);
}

TEST(setuid_by_root_is_for_good)
{
	require_root();
	OK(setgid(200));
	OK(setuid(100));
	CHECK_IDS(getresuid, 100, 100, 100);
	CHECK_IDS(getresgid, 200, 200, 200);
	CHECK(getuid() == 100 && geteuid() == 100 && getgid() == 200 && getegid() == 200);
	CHECK_EQ(caps().permitted, 0);
	CHECK_EQ(prctl(PR_GET_DUMPABLE) == 1, false);
	CHECK_ERRNO(setuid(0), EPERM);
}

TEST(effective_capabilities_follow_the_effective_user)
{
	require_root();
	uint32_t all = caps().permitted;
	OK(seteuid(100));
	CHECK_EQ(caps().effective, 0);
	CHECK_EQ(caps().permitted, all);
	OK(seteuid(0));
	CHECK_EQ(caps().effective, all);
}

TEST(setreuid_saves_the_effective_id_unless_it_is_the_real_one)
{
	require_root();
	OK(setresuid(1, 2, 3));
	OK(setreuid(KEEP, 1));
	CHECK_IDS(getresuid, 1, 1, 3);
	CHECK_ERRNO(setreuid(3, KEEP), EPERM);
	OK(setreuid(KEEP, 3));
	OK(setreuid(3, 1));
	CHECK_IDS(getresuid, 3, 1, 1);
}

TEST(the_file_system_id_decides_access_to_files)
{
	require_caps();
	OK(close(OK(open("private", O_CREAT | O_WRONLY, 0600))));
	CHECK_EQ(setfsuid(100), 0);
	CHECK_EQ(caps().effective & (BIT(CAP_CHOWN) | BIT(CAP_KILL)), BIT(CAP_KILL));
	CHECK_ERRNO(open("private", O_RDONLY), EACCES);
	CHECK_EQ(setfsuid(0), 100);
	CHECK(caps().effective & BIT(CAP_CHOWN));
}

TEST(groups_come_back_sorted)
{
	require_root();
	gid_t groups[3];
	OK(setgroups(3, (gid_t[]){ 30, 10, 20 }));
	CHECK_EQ(getgroups(0, NULL), 3);
	CHECK_ERRNO(getgroups(2, groups), EINVAL);
	CHECK_EQ(getgroups(3, groups), 3);
	CHECK(groups[0] == 10 && groups[1] == 20 && groups[2] == 30);
	CHECK_ERRNO(syscall(SYS_setgroups, 65537, groups), EINVAL);
	CHECK_ERRNO(syscall(SYS_setgroups, 1, 8), EFAULT);
}

static void *drop_root_alone(void *unused)
{
	OK(syscall(SYS_setuid, 100));
	CHECK_EQ(getuid(), 100);
	return unused;
}

TEST(each_thread_has_its_own_credentials)
{
	require_root();
	CHECK_EQ(pthread_join(start_thread(drop_root_alone, NULL), NULL), 0);
	CHECK_EQ(getuid(), 0);
}

TEST(capget_names_its_version_and_checks_the_pid)
{
	struct __user_cap_header_struct header = { 0 };
	struct __user_cap_data_struct data[2];
	OK(syscall(SYS_capget, &header, NULL));
	CHECK_EQ(header.version, _LINUX_CAPABILITY_VERSION_3);
	header.pid = NO_SUCH_PID;
	CHECK_ERRNO(syscall(SYS_capget, &header, data), ESRCH);
	CHECK_ERRNO(syscall(SYS_capset, &header, data), EPERM);
	header.version = 1;
	CHECK_ERRNO(syscall(SYS_capget, &header, data), EINVAL);
}

TEST(capset_cannot_bring_back_what_was_dropped)
{
	require_caps();
	OK(set_caps(0, BIT(CAP_KILL), 0));
	OK(set_caps(BIT(CAP_KILL), BIT(CAP_KILL), BIT(CAP_KILL)));
	CHECK_ERRNO(set_caps(0, BIT(CAP_KILL) | BIT(CAP_CHOWN), 0), EPERM);
	CHECK_ERRNO(set_caps(BIT(CAP_CHOWN), BIT(CAP_KILL), 0), EPERM);
	CHECK_ERRNO(set_caps(0, BIT(CAP_KILL), BIT(CAP_CHOWN)), EPERM);
}

HELPER(exit_with_low_capabilities)
{
	CHECK_EQ(prctl(PR_GET_KEEPCAPS), 0);
	return (int)(caps().effective & (BIT(CAP_CHOWN) | BIT(CAP_KILL)));
}

/* By descriptor, since another user may be unable to reach the program's folder. */
static int caps_after_exec(int program)
{
	char *argv[] = { "test", "--helper", "exit_with_low_capabilities", NULL };
	return wait_for(SPAWN(OK(fexecve(program, argv, environ))));
}

TEST(root_regains_the_bounding_set_at_exec)
{
	require_caps();
	int program = OK(open(test_program, O_RDONLY));
	OK(prctl(PR_CAPBSET_DROP, CAP_CHOWN));
	CHECK_EQ(prctl(PR_CAPBSET_READ, CAP_CHOWN), 0);
	CHECK_ERRNO(prctl(PR_CAPBSET_READ, 200), EINVAL);
	OK(set_caps(0, 0, 0));
	CHECK_ERRNO(prctl(PR_CAPBSET_DROP, CAP_KILL), EPERM);
	CHECK_EQ(caps_after_exec(program), prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) ? 0 : BIT(CAP_KILL));
}

TEST(only_ambient_capabilities_survive_an_ordinary_users_exec)
{
	require_caps();
	int program = OK(open(test_program, O_RDONLY));
	OK(prctl(PR_SET_KEEPCAPS, 1));
	become_ordinary_user();
	CHECK_ERRNO(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
	OK(set_caps(0, BIT(CAP_KILL) | BIT(CAP_CHOWN), BIT(CAP_KILL)));
	CHECK_EQ(caps_after_exec(program), 0);
	OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
	CHECK_EQ(caps_after_exec(program), BIT(CAP_KILL));
	OK(set_caps(0, BIT(CAP_KILL), 0));
	CHECK_EQ(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 0);
}

TEST(secure_bits_make_root_ordinary_and_can_be_locked)
{
	require_caps();
	OK(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED));
	CHECK_ERRNO(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT_LOCKED), EPERM);
	CHECK_ERRNO(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT), EPERM);
	CHECK_EQ(caps_after_exec(OK(open(test_program, O_RDONLY))), 0);
}
