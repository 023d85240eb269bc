/* `kordon doctor`: tries each wall and fast path in a process of its own, and then a whole sandbox. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/globals.h"
#include "cli/launch.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/trees.h"

/* These are newer than the oldest headers that Kordon builds with. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define NOTIFY_SYNC_WAKE_UP 1
#define HAS_FSGSBASE 2

static const char usage[] = "Usage: kordon doctor\n\n"
			    "Says which walls and fast paths this host has. Exits with 1 if no sandbox can start.\n";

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

static void print_row(const char *name, bool works, const char *detail)
{
	printf("  %-24s%s%s%s\n", name, works ? "yes" : "no", *detail ? ": " : "", detail);
}

static double milliseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)(now.tv_sec * SECOND + now.tv_nsec) / MILLISECOND;
}

/* If it fails, it says why on stderr. */
static bool try_sandbox(void)
{
	puts("Sandbox");
	fflush(stdout);
	double start = milliseconds();
	int pid = must(fork(), "start a process");
	if (pid == 0) {
		char *argv[] = { "do", "true", NULL };
		close(STDIN_FILENO);
		must(open("/", O_PATH), "open /");
		exit(do_command(ARRAY_SIZE(argv) - 1, argv));
	}
	bool works = reap_child(pid) == 0;
	print_row("kordon do true", works, works ? format_string("%.1f ms", milliseconds() - start) : "");
	return works;
}

int doctor_command(UNUSED int argc, char **argv)
{
	if (*command_flags(argv + 1, "kordon doctor", NULL, usage))
		die("kordon doctor takes no arguments");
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
		print_row(probe->name, !error,
			  error ? format_string("%s; %s", strerror(error), probe->if_missing) : "");
	}
	return try_sandbox() ? EXIT_SUCCESS : EXIT_FAILURE;
}
