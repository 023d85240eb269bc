/* Owns the user's terminal while a sandbox runs. */
#include "cli/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "cli/escapes.h"
#include "cli/logger.h"

#define CHUNK_BYTES 4096
/* Nothing tells a job that it is in the foreground again, or that a pager has let go of the terminal. */
#define RECHECK_MS 200
/* Only a terminal that never answers makes the user wait this long. */
#define ANSWER_PATIENCE_MS 2000
/* Ends any string that the guest left open, and turns off reports of the mouse, focus, theme and size. */
#define STOP_REPORTS "\033\\\033[?9;1000;1002;1003;1004;2031;2048l"

enum {
	WATCH_KEYS,
	WATCH_CONSOLE
};

static struct {
	int console; /* our end of the socket */
	int screen, keyboard; /* the latter is -1 unless stdin is the terminal */
	bool in_pipeline, raw;
	bool keys_are_anothers; /* for now, in a pipeline */
	bool suspend_key_seen;
	struct termios saved;
	struct escape_filter escapes;
	uint8_t typed[CHUNK_BYTES]; /* and not yet taken by the sentry */
	size_t typed_length;
	size_t (*admit)(size_t length);
} terminal = { .console = -1, .screen = -1, .keyboard = -1 };

/* A terminal that is not our controlling one has no foreground. */
static bool in_foreground(void)
{
	pid_t group = tcgetpgrp(terminal.keyboard);
	return group < 0 ? errno == ENOTTY : group == getpgrp() || group == 0;
}

static bool is_pipe(int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

/* If a line editor or another sandbox has the terminal now, its modes are not the user's usual ones. */
static struct tty_settings console_settings(void)
{
	struct termios host = { 0 };
	tcgetattr(terminal.screen, &host);
	if (!(host.c_lflag & ICANON)) {
		host.c_iflag |= ICRNL | IXON;
		host.c_oflag |= OPOST | ONLCR;
		host.c_lflag |= ICANON | ISIG | IEXTEN | ECHO | ECHOE | ECHOK;
	}
	if (terminal.in_pipeline)
		host.c_lflag &= ~(tcflag_t)(ECHO | ECHONL);
	struct tty_settings settings = { host.c_iflag, host.c_oflag, host.c_cflag, host.c_lflag, host.c_line, { 0 } };
	memcpy(settings.cc, host.c_cc, sizeof(settings.cc));
	return settings;
}

struct tty_size terminal_size(void)
{
	struct winsize size = { 0 };
	ioctl(terminal.screen, TIOCGWINSZ, &size);
	return (struct tty_size){ size.ws_row, size.ws_col, size.ws_xpixel, size.ws_ypixel };
}

/* Settings that were raw already are another sandbox's, which will restore the real ones. */
static void restore_settings(void)
{
	if (terminal.raw && terminal.saved.c_lflag & (ICANON | ISIG) && in_foreground())
		tcsetattr(terminal.keyboard, TCSANOW, &terminal.saved);
	terminal.raw = false;
}

static void restore_and_die(int signo)
{
	restore_settings();
	raise(signo);
}

static void restore_on_every_way_out(void)
{
	static const int fatal[] = { SIGILL,  SIGTRAP, SIGABRT,	  SIGBUS,  SIGFPE, SIGSEGV, SIGALRM,
				     SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO,  SIGPWR,  SIGSYS };
	struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		sigaction(fatal[i], &action, NULL);
	atexit(restore_settings);
}

/* A read must not block when another program has taken the keys first, and stdin's own flags are shared. */
static int open_keyboard(void)
{
	int fd = tcgetsid(STDIN_FILENO) == getsid(0) ? open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	signal(SIGTTIN, SIG_IGN);
	return fd < 0 ? STDIN_FILENO : fd;
}

int terminal_open(struct boot_settings *settings)
{
	static const int preferred[] = { STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO };
	for (size_t i = 0; i < ARRAY_SIZE(preferred) && terminal.screen < 0; i++)
		if (settings->streams[preferred[i]].kind == STREAM_CONSOLE)
			terminal.screen = preferred[i];
	if (terminal.screen < 0)
		return -1;
	if (settings->streams[STDIN_FILENO].kind == STREAM_CONSOLE)
		terminal.keyboard = open_keyboard();
	terminal.in_pipeline = is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO);
	restore_on_every_way_out();

	settings->has_console = true;
	settings->console_settings = console_settings();
	settings->console_size = terminal_size();
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), "create a socket");
	terminal.console = ends[0];
	return ends[1];
}

/* False if nothing could be read. A read of nothing in the ordinary mode is the user's end of file. */
static bool read_keys(bool cooked)
{
	uint8_t *start = terminal.typed + terminal.typed_length;
	ssize_t length = read(terminal.keyboard, start, sizeof(terminal.typed) - terminal.typed_length - 1);
	if (length < 0 || (length == 0 && !cooked))
		return false;
	if (cooked && (length == 0 || start[length - 1] != '\n'))
		start[length++] = terminal.saved.c_cc[VEOF];
	terminal.suspend_key_seen |= !cooked && memchr(start, terminal.saved.c_cc[VSUSP], (size_t)length);
	terminal.typed_length += (size_t)length;
	return true;
}

static bool keys_are_waiting(int patience_ms)
{
	struct pollfd keys = { .fd = terminal.keyboard, .events = POLLIN };
	return poll(&keys, 1, patience_ms) > 0 && keys.revents == POLLIN;
}

static void set_raw(bool raw)
{
	terminal.raw = terminal.escapes.allow_questions = raw;
	logger_set_raw(raw);
}

void terminal_claim(void)
{
	if (terminal.keyboard < 0 || terminal.in_pipeline)
		return;
	if (!in_foreground() || (!terminal.raw && tcgetattr(terminal.keyboard, &terminal.saved) < 0)) {
		set_raw(false);
		return;
	}
	/* An end of file that was typed ahead would turn into a zero byte in raw mode. */
	while (!terminal.raw && terminal.saved.c_lflag & ICANON && terminal.typed_length < CHUNK_BYTES / 2 &&
	       keys_are_waiting(0) && read_keys(true))
		;
	struct termios raw = terminal.saved;
	cfmakeraw(&raw);
	raw.c_cflag = terminal.saved.c_cflag;
	set_raw(tcsetattr(terminal.keyboard, TCSANOW, &raw) == 0);
}

/* A terminal answers in order, so once it has answered us it owes the guest nothing. */
static void swallow_answers(void)
{
	static const char question[] = STOP_REPORTS STATUS_QUESTION, answer[] = STATUS_ANSWER;
	if (write_all(terminal.screen, question, strlen(question))) {
		char byte;
		size_t matched = 0;
		while (answer[matched] && keys_are_waiting(ANSWER_PATIENCE_MS) &&
		       read(terminal.keyboard, &byte, 1) == 1)
			matched = byte == answer[matched] ? matched + 1 : byte == answer[0];
	}
	tcflush(terminal.keyboard, TCIFLUSH);
}

/* Where the host's terminal turns a newline into both, the console's own carriage return is one too many. */
static size_t drop_returns(uint8_t *bytes, size_t length)
{
	struct termios host;
	if (tcgetattr(terminal.screen, &host) < 0 || !(host.c_oflag & OPOST) || !(host.c_oflag & ONLCR))
		return length;
	size_t kept = 0;
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != '\r' || i + 1 == length || bytes[i + 1] != '\n')
			bytes[kept++] = bytes[i];
	return kept;
}

static void hang_up(void)
{
	close(terminal.console);
	terminal.console = -1;
}

void terminal_meter(size_t (*admit)(size_t length))
{
	terminal.admit = admit;
}

/* False when there is no more for now. */
static bool show_output(void)
{
	uint8_t bytes[4 * CHUNK_BYTES], vetted[sizeof(bytes) + LONGEST_ESCAPE];
	ssize_t got = terminal.console < 0 ? -1 : read(terminal.console, bytes, sizeof(bytes));
	if (got == 0)
		hang_up();
	if (got <= 0)
		return false;
	size_t admitted = terminal.admit ? terminal.admit((size_t)got) : (size_t)got;
	size_t length = escapes_filter(&terminal.escapes, bytes, admitted, vetted);
	write_all(terminal.screen, vetted, terminal.raw ? length : drop_returns(vetted, length));
	return true;
}

void terminal_release(void)
{
	while (show_output())
		;
	if (terminal.raw && terminal.escapes.asked && in_foreground())
		swallow_answers();
	terminal.escapes.asked = false;
	restore_settings();
	set_raw(false);
}

void terminal_close(void)
{
	terminal_release();
	if (terminal.console >= 0)
		hang_up();
}

int terminal_watch(struct pollfd watches[TERMINAL_WATCHES])
{
	bool has_keyboard = terminal.keyboard >= 0 && terminal.console >= 0;
	if (has_keyboard && !terminal.raw)
		terminal_claim();
	bool may_read = has_keyboard && (terminal.raw || (terminal.in_pipeline && !terminal.keys_are_anothers));
	terminal.keys_are_anothers = false;
	watches[WATCH_KEYS] = (struct pollfd){ may_read && !terminal.typed_length ? terminal.keyboard : -1, POLLIN, 0 };
	watches[WATCH_CONSOLE] = (struct pollfd){ terminal.console, POLLIN | (terminal.typed_length ? POLLOUT : 0), 0 };
	return has_keyboard && !may_read ? RECHECK_MS : -1;
}

/* A pager turns off line editing, and a password prompt turns off echo. */
static bool is_in_ordinary_mode(void)
{
	return in_foreground() && tcgetattr(terminal.keyboard, &terminal.saved) == 0 &&
	       (terminal.saved.c_lflag & (ICANON | ECHO)) == (ICANON | ECHO);
}

static void take_keys(short events)
{
	if (events & (POLLHUP | POLLERR | POLLNVAL))
		hang_up();
	else if (terminal.in_pipeline)
		terminal.keys_are_anothers = !is_in_ordinary_mode() || !read_keys(true);
	else if (!read_keys(false) && !in_foreground())
		set_raw(false);
}

void terminal_relay(const struct pollfd watches[TERMINAL_WATCHES])
{
	if (watches[WATCH_CONSOLE].revents & ~POLLOUT)
		show_output();
	if (watches[WATCH_KEYS].revents && terminal.console >= 0)
		take_keys(watches[WATCH_KEYS].revents);
	if (terminal.typed_length == 0)
		return;
	ssize_t sent = send(terminal.console, terminal.typed, terminal.typed_length, MSG_NOSIGNAL);
	if (sent < 0)
		sent = errno == EAGAIN ? 0 : (ssize_t)terminal.typed_length;
	terminal.typed_length -= (size_t)sent;
	memmove(terminal.typed, terminal.typed + sent, terminal.typed_length);
}

bool terminal_take_suspend_key(void)
{
	bool seen = terminal.suspend_key_seen;
	terminal.suspend_key_seen = false;
	return seen;
}
