/* The sentry's main: puts up the walls, builds the sandbox that the boot message describes, starts its
 * first process and then serves events until that process ends. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/filesystems.h"
#include "fs/host/descriptors.h"
#include "fs/hoststream.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/log.h"
#include "sentry/boot/boot.h"
#include "sentry/crash.h"
#include "sentry/init.h"
#include "sentry/syscall.h"

#define CAP(name) ((uint64_t)1 << CAP_##name)
/* The set that Docker gives a container. */
#define GUEST_CAPS                                                                                              \
	(CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(FSETID) | CAP(FOWNER) | CAP(MKNOD) | CAP(NET_RAW) | CAP(SETGID) | \
	 CAP(SETUID) | CAP(SETFCAP) | CAP(SETPCAP) | CAP(NET_BIND_SERVICE) | CAP(SYS_CHROOT) | CAP(KILL) |      \
	 CAP(AUDIT_WRITE))

/* Room for the boot message's lists, until the message has given the real limit. */
#define BOOT_CHARGE_LIMIT (64 * MIB)
#define USUAL_DESCRIPTORS ((uint64_t)4096)

static struct boot_message message;
static struct layout layout;
static struct tty *console;

static _Noreturn void finish(const struct control_report *report)
{
	/* The cli kills the sandbox once it has the report, and the platform logs its figures as it shuts down. */
	if (!log_debug_enabled)
		boot_report(report);
	platform_shutdown();
	if (log_debug_enabled)
		boot_report(report);
	_exit(EXIT_SUCCESS);
}

static void started(int error)
{
	struct control_report report = { .kind = REPORT_STARTED, .value = -error };
	if (error < 0)
		finish(&report);
	boot_report(&report);
}

static void stopped(void)
{
	boot_report(&(struct control_report){ .kind = REPORT_STOPPED });
}

static void tally(struct control_report *report)
{
	AUTO_TEXT first = { 0 };
	if (layout.project)
		report->changed.count = overlayfs_changes(layout.project, 1, &first);
	snprintf(report->changed.first, REPORT_PATH_SIZE, "%s", first.bytes ?: "");
	const char *hidden = NULL;
	report->hidden.count = hidden_refusals(&hidden);
	snprintf(report->hidden.first, REPORT_PATH_SIZE, "%s", hidden ?: "");
}

static void ended(int status)
{
	struct control_report report = { .kind = REPORT_ENDED, .value = status };
	if (console)
		console_flush(console);
	if (message.settings.wants_tallies)
		tally(&report);
	finish(&report);
}

static void signal_foreground(int signo)
{
	int32_t pgid = init_group();
	const struct process_group *own = process_group_find(pgid);
	uint64_t device;
	/* A stopped command is continued even if it has left another group in the foreground. */
	if (own && signo != SIGCONT)
		tty_of_session(own->session->sid, &device, &pgid);
	caller_ops->signal_group(pgid, signo);
}

static void obey(const struct control_command *command)
{
	struct tty_size size = { command->rows, command->columns, command->width, command->height };
	if (command->kind == COMMAND_SIGNAL)
		init_signal(command->signo);
	else if (command->kind == COMMAND_SIGNAL_GROUP)
		signal_foreground(command->signo);
	else if (console)
		tty_resize(console, &size);
}

static void control_ready(UNUSED struct host_watch *watch, UNUSED uint32_t events)
{
	struct control_command command = { 0 };
	int64_t length;
	while ((length = host_call(read, BOOT_FD_CONTROL, &command, sizeof(command))) == sizeof(command))
		obey(&command);
	if (length != -EAGAIN) {
		platform_shutdown();
		_exit(EXIT_KORDON_FAILED);
	}
}

static uint64_t raise_to_hard_limit(int resource)
{
	struct rlimit limit = { 0 };
	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
	return limit.rlim_max;
}

/* Once the descriptor table is shared, each doubling of it waits milliseconds for an RCU grace period. */
static void make_room_for_descriptors(void)
{
	uint64_t limit = raise_to_hard_limit(RLIMIT_NOFILE);
	host_descriptors_set_limit(limit);
	host_close(fcntl(BOOT_FD_LOG, F_DUPFD_CLOEXEC, (int)min(limit, USUAL_DESCRIPTORS) - 1));
}

static void prepare_process(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(0);
	make_room_for_descriptors();
	raise_to_hard_limit(RLIMIT_NPROC);
	raise_to_hard_limit(RLIMIT_FSIZE);
	raise_to_hard_limit(RLIMIT_AS);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	log_fd = BOOT_FD_LOG;
	log_debug_enabled = message.settings.debug;
	if (message.settings.strace && strace_enable(message.strace_calls) < 0)
		boot_fail("--strace=%s names an unknown call; see kordon syscalls", message.strace_calls);
}

static struct cred *new_cred(uint32_t uid, uint32_t gid, uint64_t capabilities)
{
	struct cred *cred = cred_new(NULL, message.groups, message.group_count);
	boot_check(cred ? 0 : -ENOMEM, "make credentials");
	cred->uid = cred->euid = cred->suid = cred->fsuid = uid;
	cred->gid = cred->egid = cred->sgid = cred->fsgid = gid;
	cred->bounding = capabilities;
	cred->effective = cred->permitted = uid == 0 ? capabilities : 0;
	return cred;
}

static void open_streams(struct file *streams[STREAM_COUNT])
{
	const struct boot_settings *settings = &message.settings;
	AUTO(file) *terminal = NULL;
	if (settings->has_console)
		boot_check(console_new(layout.fs, BOOT_FD_CONSOLE, &settings->console_settings, &settings->console_size,
				       &terminal, &console),
			   "open the console");
	for (int i = 0; i < STREAM_COUNT; i++) {
		if (settings->streams[i].kind == STREAM_CONSOLE)
			streams[i] = file_ref(terminal);
		else if (settings->streams[i].kind == STREAM_HOST)
			boot_check(hoststream_new(BOOT_FD_STREAMS + i, settings->streams[i].flags, &streams[i]),
				   "pass on a standard stream");
	}
}

static void start_command(void)
{
	const struct boot_settings *settings = &message.settings;
	cred_unref(current->cred);
	current->cred = new_cred(settings->uid, settings->gid, GUEST_CAPS);
	struct init_spec spec = {
		.argv = (char *const *)message.argv.items,
		.envp = (char *const *)message.envp.items,
		.cred = current->cred,
		.fs = layout.fs,
		.max_tasks = settings->max_tasks,
		.hostname = message.hostname,
		.cpus = settings->cpus,
		.started = started,
		.ended = ended,
		.stopped = settings->streams[STDIN_FILENO].kind == STREAM_CONSOLE ? stopped : NULL,
	};
	memcpy(spec.limits, settings->limits, sizeof(spec.limits));
	open_streams(spec.streams);
	spec.console = console;
	boot_check(init_start(&spec), "start the first process");
	for (int i = 0; i < STREAM_COUNT; i++)
		file_unref(spec.streams[i]);
	fs_context_unref(TAKE(layout.fs));
}

int main(void)
{
	static struct caller boot_caller;
	static struct host_watch control = { .ready = control_ready };

	crash_handler_install();
	kernel_lock();
	charge_set_limit(BOOT_CHARGE_LIMIT);
	boot_receive(&message);
	prepare_process();
	int *tree_fds = confine_to_trees(&message);

	charge_set_limit(message.settings.memory_limit);
	boot_check(memfile_init(), "create the memory file (under ulimit -v or -f, lower --memory)");
	boot_check(events_init(), "create the event loop");
	boot_network(&message.settings);
	tasks_init();
	boot_caller.cred = new_cred(0, 0, CAPS_ALL);
	current = &boot_caller;

	const char *why = "";
	if (platform_init(message.settings.cpus, &why) < 0)
		boot_fail("this host cannot run a sandbox: %s", why);
	confine_calls(&message);

	layout = layout_build(&message, tree_fds);
	kfree(tree_fds);
	boot_check(host_watch_start(&control, BOOT_FD_CONTROL, POLLIN), "watch the control socket");
	start_command();
	events_run();
}
