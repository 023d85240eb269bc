/* Connects the caller's streams to a job's. */
#include "cli/named/exec_streams.h"

#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/named/pump.h"
#include "cli/terminal.h"
#include "platform/base/host.h"

#define USUAL_ROWS 24
#define USUAL_COLUMNS 80

/* By the number of the caller's stream. */
static struct pump pumps[STREAM_COUNT];
static uint64_t allowance;
/* Our end of a console that no terminal of the user's is behind, or -1. */
static int console = -1;

static void start_pump(int stream, int from, int to)
{
	pumps[stream].from = from;
	pumps[stream].to = to;
	pumps[stream].allowance = stream != STDIN_FILENO && allowance ? &allowance : NULL;
}

void exec_streams_plan_console(struct boot_settings *settings)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		settings->streams[fd].kind = STREAM_CONSOLE;
	settings->has_console = true;
	settings->console_size = (struct tty_size){ .rows = USUAL_ROWS, .columns = USUAL_COLUMNS };
	settings->console_settings = (struct tty_settings){
		.iflag = ICRNL | IXON | IUTF8,
		.oflag = OPOST | ONLCR,
		.cflag = B38400 | CS8 | CREAD,
		.lflag = ISIG | ICANON | IEXTEN | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE,
		.cc = { [VINTR] = CINTR,
			[VQUIT] = CQUIT,
			[VERASE] = CERASE,
			[VKILL] = CKILL,
			[VEOF] = CEOF,
			[VMIN] = CMIN,
			[VSTART] = CSTART,
			[VSTOP] = CSTOP,
			[VSUSP] = CSUSP,
			[VREPRINT] = CREPRINT,
			[VWERASE] = CWERASE,
			[VLNEXT] = CLNEXT },
	};
}

static void open_console(struct boot_settings *settings, struct descriptors *for_sentry)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), "create a socket");
	console = ends[0];
	for_sentry->of[BOOT_FD_CONSOLE] = ends[1];
	start_pump(STDIN_FILENO, STDIN_FILENO, console);
	start_pump(STDOUT_FILENO, console, STDOUT_FILENO);
	exec_streams_plan_console(settings);
}

static void interpose_pipes(struct boot_settings *settings, struct descriptors *for_sentry)
{
	struct stat status[STREAM_COUNT] = { 0 };
	int *given = &for_sentry->of[BOOT_FD_STREAMS];
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		if (settings->streams[fd].kind != STREAM_HOST || fstat(fd, &status[fd]) < 0 ||
		    !(S_ISFIFO(status[fd].st_mode) || S_ISSOCK(status[fd].st_mode) || allowance))
			continue;
		settings->streams[fd].flags = O_WRONLY;
		/* After 2>&1, one pipe keeps the order of the two. */
		if (given[fd - 1] >= 0 && status[fd - 1].st_dev == status[fd].st_dev &&
		    status[fd - 1].st_ino == status[fd].st_ino) {
			given[fd] = must(fcntl(given[fd - 1], F_DUPFD_CLOEXEC, 0), "create a pipe");
			continue;
		}
		int ends[2];
		must(pipe2(ends, O_CLOEXEC), "create a pipe");
		must(fcntl(ends[0], F_SETFL, O_NONBLOCK), "set up a pipe");
		given[fd] = ends[1];
		start_pump(fd, ends[0], fd);
	}
}

void exec_streams_open(struct boot_settings *settings, struct descriptors *for_sentry, bool wants_terminal,
		       uint64_t max_output)
{
	allowance = max_output;
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		start_pump(fd, -1, -1);
	describe_streams(settings, STREAM_COUNT, true);
	bool has_terminal = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO);
	if (wants_terminal && !has_terminal) {
		open_console(settings, for_sentry);
		return;
	}
	for_sentry->of[BOOT_FD_CONSOLE] = terminal_open(settings);
	interpose_pipes(settings, for_sentry);
}

static void give_to_keeper(struct state *state, int pipe)
{
	struct descriptors fds = descriptors_of(BOOT_FD_MESSAGE, pipe);
	state_request(state, REQUEST_TAKE_OUTPUT, &fds);
	descriptors_close(&fds);
}

void exec_streams_detach(struct state *state, struct boot_settings *settings, struct descriptors *for_sentry)
{
	give_to_keeper(state, streams_into_pipe(settings, for_sentry));
}

void exec_streams_watch(struct pollfd fds[EXEC_STREAM_WATCHES])
{
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		fds[fd] = pump_watch(&pumps[fd]);
}

/* A terminal has only a key for it. The first ends a line that has no newline. */
static void type_end_of_input(struct pump *pump)
{
	pump->start = 0;
	pump->end = 2;
	memset(pump->bytes, CEOF, pump->end);
}

void exec_streams_serve(const struct pollfd fds[EXEC_STREAM_WATCHES])
{
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		struct pump *pump = &pumps[fd];
		int from = pump->from;
		if (!fds[fd].revents)
			continue;
		pump_serve(pump);
		if (fd == STDIN_FILENO && from >= 0 && pump->from < 0)
			type_end_of_input(pump);
		/* The reader has gone, and the guest has to see that. */
		if (fd != STDIN_FILENO && pump->to < 0 && from >= 0) {
			shutdown(from, SHUT_RDWR);
			if (from != console)
				close(from);
			pump->from = -1;
		}
	}
}

bool exec_streams_overflowed(void)
{
	return pumps[STDOUT_FILENO].has_overflowed || pumps[STDERR_FILENO].has_overflowed;
}

static bool has_writers(int pipe)
{
	struct pollfd watch = { .fd = pipe, .events = POLLIN };
	return poll(&watch, 1, 0) == 0 || watch.revents != POLLHUP;
}

void exec_streams_close(struct state *state, int patience_ms)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		struct pump *pump = &pumps[fd];
		if (!pump_flush(pump, patience_ms))
			patience_ms = 0;
		if (pump->from >= 0 && pump->from != console && has_writers(pump->from))
			give_to_keeper(state, pump->from);
	}
}
