/* Streams, terminals and signals between an engine and a job. An engine's pty is raw, and goes to the
 * sentry as it is: the guest's console is then the only line discipline, and no process copies its bytes. */
#include "cli/oci/relay.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/launch.h"
#include "cli/oci/files.h"
#include "cli/oci/sockets.h"
#include "cli/terminal.h"
#include "platform/base/host.h"

struct streams streams_inherit(const struct stream_flags *flags)
{
	uint64_t more = 0;
	if (flags->preserve_fds && !parse_number(flags->preserve_fds, STREAM_LIMIT - STREAM_COUNT, &more))
		die("--preserve-fds %s is not a number from 0 to %d", flags->preserve_fds, STREAM_LIMIT - STREAM_COUNT);
	struct streams streams = { .count = STREAM_COUNT + (int)more, .console = -1 };
	for (int fd = STREAM_COUNT; fd < streams.count; fd++)
		if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
			die("--preserve-fds %s: descriptor %d is not open", flags->preserve_fds, fd);
	host_call(close_range, streams.count, UINT32_MAX, 0);
	return streams;
}

static int open_pty(const char *console_socket, struct field size, struct boot_settings *settings)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	AUTO_CLOSE int master = must(posix_openpt(flags), "open a pty");
	must(unlockpt(master), "open a pty");
	int slave = must(ioctl(master, TIOCGPTPEER, flags | O_NONBLOCK), "open a pty");
	struct winsize window = { .ws_row = (uint16_t)field_unsigned(field_of(size, "height"), UINT16_MAX),
				  .ws_col = (uint16_t)field_unsigned(field_of(size, "width"), UINT16_MAX) };
	settings->has_console = true;
	settings->console_size = (struct tty_size){ .rows = window.ws_row, .columns = window.ws_col };
	must(ioctl(slave, TIOCSWINSZ, &window), "set up a pty");
	must(ioctl(slave, TCGETS, &settings->console_settings), "set up a pty");
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		settings->streams[fd].kind = STREAM_CONSOLE;

	struct termios raw;
	must(tcgetattr(slave, &raw), "set up a pty");
	cfmakeraw(&raw);
	must(tcsetattr(slave, TCSANOW, &raw), "set up a pty");
	socket_hand_over(console_socket, master, "/dev/ptmx");
	return slave;
}

void streams_plan(struct streams *streams, const struct stream_flags *flags, struct field process,
		  struct boot_settings *settings)
{
	bool wants_terminal = field_bool(field_of(process, "terminal"));
	if (wants_terminal && flags->detach && !flags->console_socket)
		die("a detached process with a terminal needs --console-socket; or set process.terminal to false");
	if (flags->console_socket && !(wants_terminal && flags->detach))
		die("--console-socket is only for a detached process with a terminal");
	describe_streams(settings, streams->count, !flags->detach);
	streams->is_pty = flags->console_socket != NULL;
	if (streams->is_pty)
		streams->console = open_pty(flags->console_socket, field_of(process, "consoleSize"), settings);
	else
		streams->console = terminal_open(settings);
	if (wants_terminal && streams->console < 0)
		die("the process wants a terminal, and none of Kordon's streams is one; set process.terminal to false");
}

void streams_let_go(struct streams *streams, bool keep_stderr)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	for (int fd = 0; fd < streams->count; fd++)
		if (fd != STDERR_FILENO || !keep_stderr)
			dup2(null, fd);
}

void announce_pid(const struct stream_flags *flags, int pid)
{
	if (flags->pidfd_socket) {
		AUTO_CLOSE int pidfd = must(syscall(SYS_pidfd_open, pid, 0), "open a pidfd");
		socket_hand_over(flags->pidfd_socket, pidfd, "standard");
	}
	write_pid_file(flags->pid_file, pid);
}

int relay_catch_signals(void)
{
	sigset_t set;
	sigfillset(&set);
	sigdelset(&set, SIGTTIN);
	sigdelset(&set, SIGTTOU);
	sigprocmask(SIG_SETMASK, &set, NULL);
	return must(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "catch signals");
}

bool signal_asks_to_end(int signo)
{
	return signo == SIGTERM || signo == SIGINT || signo == SIGHUP || signo == SIGQUIT;
}

static void send_size(const struct streams *streams, int control)
{
	struct tty_size size = { 0 };
	if (streams->is_pty)
		ioctl(streams->console, TIOCGWINSZ, &size);
	else
		size = terminal_size();
	command_send(control, resize_command(size), NULL);
}

void relay_detach(const struct streams *streams, int control)
{
	setsid();
	UNUSED int ignored = chdir("/");
	if (streams->is_pty && ioctl(streams->console, TIOCSCTTY, 0) == 0)
		send_size(streams, control);
}

void relay_signal(int signals, const struct streams *streams, int control)
{
	struct signalfd_siginfo info;
	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return;
	bool from_terminal = info.ssi_code == SI_KERNEL;
	bool is_our_own = info.ssi_pid == (uint32_t)getpid() || (info.ssi_signo == SIGCHLD && info.ssi_code > 0);
	struct control_command command = { .kind = from_terminal ? COMMAND_SIGNAL_GROUP : COMMAND_SIGNAL,
					   .signo = (int32_t)info.ssi_signo };
	if (info.ssi_signo == SIGWINCH && from_terminal)
		send_size(streams, control);
	else if (!is_our_own)
		command_send(control, command, NULL);
}

struct control_report relay_until_ended(int signals, const struct streams *streams, int control)
{
	enum {
		CONTROL,
		SIGNALS,
		TERMINAL,
		COUNT = TERMINAL + TERMINAL_WATCHES
	};
	struct pollfd fds[COUNT] = { { .fd = control, .events = POLLIN }, { .fd = signals, .events = POLLIN } };
	struct control_report report;
	terminal_claim();
	do {
		if (poll(fds, COUNT, terminal_watch(&fds[TERMINAL])) < 0)
			continue;
		terminal_relay(&fds[TERMINAL]);
		if (fds[SIGNALS].revents)
			relay_signal(signals, streams, control);
	} while (!fds[CONTROL].revents || !report_receive(control, &report));
	terminal_close();
	return report;
}

const char *relay_load_error(const char *command, int error)
{
	if (error == ENOENT && !strchr(command, '/'))
		return format_string("exec: \"%s\": executable file not found in $PATH", command);
	return format_string("exec: \"%s\": %s", command, strerror(error));
}

const char *relay_await_load(int control, const char *command)
{
	struct control_report report = report_await(control);
	if (report.kind == REPORT_STARTED)
		return report.value ? relay_load_error(command, report.value) : NULL;
	return report.kind == REPORT_FAILED ? format_string("%s", report.text)
					    : "the sandbox ended before the process was loaded";
}
