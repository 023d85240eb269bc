/* `kordon doctor`: tries each wall and fast path in a process of its own, and then a whole sandbox. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/doctor_platforms.h"
#include "cli/globals.h"
#include "cli/launch.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/trees.h"

/* These are newer than the oldest headers that Kordon builds with. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define NOTIFY_SYNC_WAKE_UP 1
#define HAS_FSGSBASE 2

static const char usage[] =
	"Usage: kordon doctor [--bench]\n\n"
	"Says which walls, fast paths and platforms this host has. Exits with 1 if no sandbox can start.\n";

static bool bench, time_calls;
static const struct flag doctor_flags[] = {
	{ "bench", 0, FLAG_SWITCH, NULL, "time the platforms, and have --platform auto take the faster", .on = &bench },
	{ "time-calls", 0, FLAG_SWITCH, NULL, "only print the times of --bench, without a sandbox", .on = &time_calls },
	{ 0 },
};

/* Has no trees, so a wall around it leaves nothing in sight. */
static struct boot_message nothing;

/* Returns what seccomp() does for a filter that answers getppid with `action`. */
static int install_filter(uint32_t action, unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };
	return walls_drop_privileges(false) ?: (int)host_call(seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

static int expect_refusal(int64_t result)
{
	return result < 0 ? 0 : -EOPNOTSUPP;
}

static int try_seccomp(void)
{
	return install_filter(SECCOMP_RET_ERRNO | EPERM, 0) ?: expect_refusal(host_call(getppid));
}

static int try_namespaces(void)
{
	const char *culprit;
	return walls_enter_namespaces(&nothing, &culprit) ?: expect_refusal(host_call(access, "/proc", F_OK));
}

static int try_user_namespace(void)
{
	nothing.settings.in_user_namespace = true;
	return try_namespaces();
}

static int try_landlock(void)
{
	return walls_drop_privileges(false) ?: landlock_confine(&nothing, NULL, false)
		?: expect_refusal(host_call(openat, AT_FDCWD, "/", O_RDONLY));
}

static int try_landlock_scopes(void)
{
	return try_landlock() ?: expect_refusal(host_call(kill, getppid(), 0));
}

static int open_listener(void)
{
	return install_filter(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

static int try_notify(void)
{
	return min(open_listener(), 0);
}

static int try_sync_wake_up(void)
{
	int listener = open_listener();
	return listener < 0 ? listener : (int)host_call(ioctl, listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
}

static int try_fsgsbase(void)
{
	return getauxval(AT_HWCAP2) & HAS_FSGSBASE ? 0 : -EOPNOTSUPP;
}

static const struct probe {
	const char *heading, *name;
	int (*attempt)(void);
	enum isolation isolation;
	const char *if_missing;
} probes[] = {
	{ "Walls", "seccomp filters", try_seccomp, NO_NAMESPACES, "no sandbox can start" },
	{ NULL, "namespaces, as root", try_namespaces, ROOT_NAMESPACES, "only root has these" },
	{ NULL, "user namespaces", try_user_namespace, USER_NAMESPACES, "ordinary users rely on Landlock" },
	{ NULL, "Landlock", try_landlock, NO_NAMESPACES, "namespaces are needed" },
	{ NULL, "Landlock signal scope", try_landlock_scopes, NO_NAMESPACES, "it needs Linux 6.12" },
	{ "Fast paths", "user notification", try_notify, NO_NAMESPACES, "calls are slower on a busy host" },
	{ NULL, "same-core wake-up", try_sync_wake_up, NO_NAMESPACES, "it needs Linux 6.6" },
	{ NULL, "FSGSBASE", try_fsgsbase, NO_NAMESPACES, "it needs a newer processor" },
};

/* Returns 0 or an errno. */
static int run_probe(const struct probe *probe)
{
	int pid = (int)host_call(clone, isolation_flags(probe->isolation) | SIGCHLD);
	if (pid == 0)
		_exit(-probe->attempt());
	if (pid < 0)
		return -pid;
	int status = reap_child(pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

void doctor_print_row(const char *name, bool works, const char *detail)
{
	printf("  %-24s%s%s%s\n", name, works ? "yes" : "no", *detail ? ": " : "", detail);
}

int doctor_command(UNUSED int argc, char **argv)
{
	if (*command_flags(argv + 1, "kordon doctor", doctor_flags, usage))
		die("kordon doctor takes no arguments");
	if (time_calls) {
		doctor_time_calls();
		return EXIT_SUCCESS;
	}
	nothing.settings.host_uid = geteuid();
	nothing.settings.host_gid = getegid();
	signal(SIGCHLD, SIG_DFL);
	struct utsname host;
	must(uname(&host), "name the host's kernel");
	printf("Linux %s, Landlock ABI %d, user %u\n", host.release, landlock_abi(), geteuid());

	for (const struct probe *probe = probes; probe < probes + ARRAY_SIZE(probes); probe++) {
		if (probe->heading)
			puts(probe->heading);
		int error = run_probe(probe);
		doctor_print_row(probe->name, !error,
				 error ? format_string("%s; %s", strerror(error), probe->if_missing) : "");
	}
	bool works = doctor_try_platforms();
	if (bench)
		doctor_compare_platforms();
	return works ? EXIT_SUCCESS : EXIT_FAILURE;
}
