/* Launches the sentry. Whether a namespace can be had shows only in the attempt (some hosts create
 * one and then refuse every mount in it), so each kind of isolation is tried in turn. */
#include "cli/launch.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/broker.h"
#include "cli/encode.h"
#include "cli/network.h"
#include "cli/paths.h"
#include "cli/platform.h"
#include "platform/base/host.h"
#include "sentry/boot/landlock.h"

#define CHILD_STACK_BYTES (64 * KIB)
#define FIRST_PID_NAMESPACE_INODE 0xeffffffc

/* Why a new process did not get as far as exec. */
struct setback {
	int error;
	const char *action, *object; /* NULL if the host lacks the namespaces */
};

/* Until exec the new process shares this memory, and the cli is suspended. */
struct launch {
	struct boot_message *message;
	int program, cli_pidfd;
	struct descriptors fds;
	struct setback setback;
	char path[PATH_MAX]; /* the program's, for the report of a crash; or empty */
};

int open_helper(const char *name)
{
	char self[PATH_MAX];
	self[must(readlink("/proc/self/exe", self, sizeof(self) - 1), "find Kordon's own folder in /proc")] = '\0';
	const char *folder = path_parent(self), *installed = path_from(folder, "../libexec/kordon");
	int fd = open(path_from(folder, name), O_PATH | O_CLOEXEC);
	if (fd < 0)
		fd = open(path_from(installed, name), O_PATH | O_CLOEXEC);
	if (fd < 0)
		die("cannot find %s in %s or %s; install Kordon again", name, folder, installed);
	return fd;
}

static void reset_signals(void)
{
	sigset_t none;
	sigemptyset(&none);
	for (int signo = 1; signo < SIGRTMIN; signo++)
		signal(signo, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static struct setback become_sentry(const struct launch *launch)
{
	const struct boot_message *message = launch->message;
	bool in_namespace = message->settings.in_mount_namespace;
	const char *culprit = NULL;
	int err = in_namespace ? walls_enter_namespaces(message, &culprit) : (int)host_call(chdir, "/");
	if (err < 0)
		return (struct setback){ -err, culprit ? "open" : NULL, culprit };

	int program = launch->program;
	err = walls_drop_privileges(in_namespace && boot_shares_a_tree(message))
		      ?: walls_tie_to_cli(launch->cli_pidfd) ?: walls_arrange_descriptors(launch->fds.of, &program);
	if (err < 0)
		return (struct setback){ -err, "confine", "the sentry" };

	reset_signals();
	char *const argv[] = { "kordon-sentry", (char *)launch->path, NULL }, *const envp[] = { NULL };
	err = (int)host_call(execveat, program, "", argv, envp, AT_EMPTY_PATH);
	return (struct setback){ -err, "run", "kordon-sentry" };
}

static int child_main(void *argument)
{
	struct launch *launch = argument;
	launch->setback = become_sentry(launch);
	return EXIT_KORDON_FAILED;
}

int reap_child(int pid)
{
	int status = 0;
	while (host_call(wait4, pid, &status, 0, NULL) == -EINTR)
		;
	return status;
}

static FILE *message_file(const struct boot_message *message)
{
	FILE *file = fdopen(must(memfd_create("kordon-boot", MFD_CLOEXEC), "create the boot message"), "w");
	if (!file || !boot_message_write(message, file))
		die("cannot write the boot message: %m");
	return file;
}

/* Returns the sentry's pid, or -errno if the host does not allow this isolation. */
static int attempt(struct launch *launch, enum isolation isolation)
{
	launch->message->settings.in_mount_namespace = isolation != NO_NAMESPACES;
	launch->message->settings.in_user_namespace = isolation == USER_NAMESPACES;
	FILE *file = message_file(launch->message);
	launch->fds.of[BOOT_FD_MESSAGE] = fileno(file);
	network_pass_descriptors(&launch->message->settings, launch->fds.of);
	launch->setback = (struct setback){ 0 };

	static _Alignas(max_align_t) char stack[CHILD_STACK_BYTES];
	int pid = clone(child_main, stack + sizeof(stack),
			isolation_flags(isolation) | CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
	const struct setback setback = pid < 0 ? (struct setback){ .error = errno } : launch->setback;
	fclose(file);
	if (!setback.error)
		return pid;
	if (pid > 0)
		reap_child(pid);
	if (setback.action)
		die("cannot %s %s: %s", setback.action, setback.object, strerror(setback.error));
	return -setback.error;
}

static void start_sentry(struct launch *launch, struct sandbox *sandbox)
{
	bool is_root = geteuid() == 0, has_landlock = landlock_abi() > 0;
	sandbox->pid = attempt(launch, is_root ? ROOT_NAMESPACES : USER_NAMESPACES);
	/* In a user namespace root would lose other users' files, so for root it is the last resort. */
	if (sandbox->pid < 0 && is_root && !has_landlock)
		sandbox->pid = attempt(launch, USER_NAMESPACES);
	if (sandbox->pid > 0)
		return;
	if (!has_landlock)
		die("this host has no Landlock and allows no mount namespace (%s), so nothing would confine the "
		    "sandbox; enable Landlock or user namespaces",
		    strerror(-sandbox->pid));

	launch->message->settings.has_broker = boot_shares_a_tree(launch->message);
	if (launch->message->settings.has_broker) {
		launch->fds.of[BOOT_FD_BROKER] = broker_start(launch->message, launch->cli_pidfd, &sandbox->broker_pid);
		sandbox->broker_exit = must((int)syscall(SYS_pidfd_open, sandbox->broker_pid, 0), "watch the broker");
	}
	sandbox->pid = attempt(launch, NO_NAMESPACES);
	if (sandbox->pid < 0)
		die("cannot start the sentry: %s", strerror(-sandbox->pid));
}

void describe_streams(struct boot_settings *settings, int count, bool relayed)
{
	for (int fd = 0; fd < count; fd++) {
		struct stat status;
		int flags = fcntl(fd, F_GETFL);
		if (flags < 0 || flags & O_PATH)
			continue;
		/* Names could be looked up from it, outside every mount. */
		if (fstat(fd, &status) < 0 || S_ISDIR(status.st_mode))
			die("a standard stream is a folder; redirect it from a file, or mount the folder with -v");
		settings->streams[fd].kind = relayed && fd < STREAM_COUNT && isatty(fd) ? STREAM_CONSOLE : STREAM_HOST;
		settings->streams[fd].flags = (uint32_t)flags;
	}
}

int streams_into_pipe(struct boot_settings *settings, struct descriptors *given)
{
	int ends[2], *streams = &given->of[BOOT_FD_STREAMS];
	must(pipe2(ends, O_CLOEXEC), "create a pipe");
	streams[STDIN_FILENO] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
	streams[STDOUT_FILENO] = ends[1];
	streams[STDERR_FILENO] = must(fcntl(ends[1], F_DUPFD_CLOEXEC, 0), "create a pipe");
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		settings->streams[fd].kind = STREAM_HOST;
		settings->streams[fd].flags = fd == STDIN_FILENO ? O_RDONLY : O_WRONLY;
	}
	return ends[0];
}

/* `*control` is our end of a new control socket. */
static struct descriptors job_descriptors(const struct boot_settings *settings, const struct descriptors *given,
					  int *control)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), "create a socket");
	*control = ends[0];
	struct descriptors fds = *given;
	fds.of[BOOT_FD_CONTROL] = ends[1];
	for (int i = 0; i < STREAM_LIMIT; i++)
		if (settings->streams[i].kind == STREAM_HOST && fds.of[BOOT_FD_STREAMS + i] < 0)
			fds.of[BOOT_FD_STREAMS + i] = i;
	return fds;
}

int sandbox_spawn(int via, const struct boot_message *message, const struct descriptors *given)
{
	int control;
	struct descriptors fds = job_descriptors(&message->settings, given, &control);
	FILE *file = message_file(message);
	fds.of[BOOT_FD_MESSAGE] = fileno(file);
	int err = command_send(via, (struct control_command){ .kind = COMMAND_SPAWN }, &fds);
	if (err < 0)
		die("cannot reach the sandbox: %s", strerror(-err));
	fclose(file);
	close(fds.of[BOOT_FD_CONTROL]);
	return control;
}

struct sandbox sandbox_launch(int program, struct boot_message *message, const struct descriptors *given)
{
	int log[2];
	must(pipe2(log, O_CLOEXEC), "create a pipe");
	must(fcntl(log[0], F_SETFL, O_NONBLOCK), "set up a pipe");
	signal(SIGCHLD, SIG_DFL);

	AUTO_CLOSE int cli_pidfd = must(syscall(SYS_pidfd_open, getpid(), 0), "open a pidfd, which needs Linux 5.15");
	struct sandbox sandbox = { .log = log[0] };
	struct launch launch = { message, program, cli_pidfd,
				 .fds = job_descriptors(&message->settings, given, &sandbox.control) };
	host_call(readlink, format_string("/proc/self/fd/%d", program), launch.path, sizeof(launch.path) - 1);
	for (int fd = 0; fd <= BOOT_FD_LOG; fd++)
		launch.fds.of[fd] = log[1];
	message->settings.host_uid = geteuid();
	message->settings.host_gid = getegid();

	AUTO_CLOSE int device = platform_prepare(&message->settings);
	launch.fds.of[BOOT_FD_PLATFORM] = device;

	start_sentry(&launch, &sandbox);
	close(launch.fds.of[BOOT_FD_CONTROL]);
	close(log[1]);
	host_close(launch.fds.of[BOOT_FD_BROKER]);
	return sandbox;
}

void sandbox_signal(const struct sandbox *sandbox, int signo)
{
	if (sandbox->pid > 0)
		host_call(kill, -sandbox->pid, signo);
}

bool orphans_are_reaped(void)
{
	struct stat status;
	return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == FIRST_PID_NAMESPACE_INODE;
}

int sandbox_wait(const struct sandbox *sandbox)
{
	int status = reap_child(sandbox->pid);
	if (sandbox->broker_pid) {
		kill(sandbox->broker_pid, SIGKILL);
		reap_child(sandbox->broker_pid);
	}
	return status;
}
