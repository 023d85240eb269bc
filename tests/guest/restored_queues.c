/* Pipes, terminals, epolls and inotify hold what they held after a restore. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "tests/guest/restores.h"
#include "tests/guest/terminal.h"

TEST(a_pipe_keeps_its_packets_size_and_ends)
{
	int ends[2];
	OK(pipe2(ends, O_DIRECT));
	int size = OK(fcntl(ends[1], F_SETPIPE_SZ, 4 * 4096));
	put(ends[1], "one");
	put(ends[1], "two");
	await_restore();
	CHECK_EQ(fcntl(ends[0], F_GETPIPE_SZ), size);
	OK(close(ends[1]));
	CHECK_STR(get(ends[0]), "one");
	CHECK_STR(get(ends[0]), "two");
	CHECK_STR(get(ends[0]), "");
}

TEST(a_fifo_is_found_by_its_name_and_knows_that_no_writer_has_come)
{
	OK(mkfifo("fifo", 0600));
	int reader = OK(open("fifo", O_RDONLY | O_NONBLOCK));
	await_restore();
	CHECK_EQ(events_of(reader, POLLIN, 0), 0);
	int writer = OK(open("fifo", O_WRONLY | O_NONBLOCK));
	put(writer, "late");
	OK(close(writer));
	await_restore();
	CHECK_EQ(events_of(reader, POLLIN, 0), POLLIN | POLLHUP);
	CHECK_STR(get(reader), "late");
}

TEST(an_open_of_a_fifo_goes_on_waiting)
{
	OK(mkfifo("fifo", 0600));
	pid_t child = OK(fork());
	if (child == 0) {
		CHECK_STR(read_file("fifo"), "met");
		_exit(0);
	}
	await_restore();
	await_restore();
	write_file("fifo", "met");
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_pipe_still_signals_its_owner)
{
	int ends[2];
	sigset_t wanted;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGIO);
	OK(sigprocmask(SIG_BLOCK, &wanted, NULL));
	OK(pipe(ends));
	OK(fcntl(ends[0], F_SETOWN, getpid()));
	OK(fcntl(ends[0], F_SETFL, O_ASYNC));
	await_restore();
	CHECK_ERRNO(sigtimedwait(&wanted, NULL, &(struct timespec){ 0 }), EAGAIN);
	put(ends[1], "x");
	CHECK_EQ(sigwaitinfo(&wanted, NULL), SIGIO);
}

static int watched_counter(int epoll, uint32_t modes, char label)
{
	int fd = OK(eventfd(0, 0));
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN | modes, { .u64 = label } }));
	return fd;
}

static const char *labels_ready(int epoll)
{
	static char labels[9];
	struct epoll_event events[8];
	int count = OK(epoll_wait(epoll, events, 8, 0));
	for (int i = 0; i < count; i++)
		labels[i] = (char)events[i].data.u64;
	labels[count] = '\0';
	return labels;
}

TEST(an_epoll_keeps_its_edges_shots_and_order)
{
	int outer = OK(epoll_create1(0)), epoll = OK(epoll_create1(0));
	int seen = watched_counter(epoll, EPOLLET, 's'), spent = watched_counter(epoll, EPOLLONESHOT, 'o');
	int level = watched_counter(epoll, 0, 'l'), edge = watched_counter(epoll, EPOLLET, 'e');
	OK(epoll_ctl(outer, EPOLL_CTL_ADD, epoll, &(struct epoll_event){ EPOLLIN, { .u64 = 'n' } }));
	CHECK(eventfd_write(seen, 1) == 0 && eventfd_write(spent, 1) == 0);
	CHECK_STR(labels_ready(epoll), "so");
	CHECK(eventfd_write(edge, 1) == 0 && eventfd_write(level, 7) == 0);
	await_restore();
	CHECK_STR(labels_ready(outer), "n");
	CHECK_STR(labels_ready(epoll), "el");
	eventfd_t count;
	CHECK(eventfd_read(level, &count) == 0 && count == 7);
	CHECK_STR(labels_ready(outer), "");
	CHECK(eventfd_write(spent, 1) == 0 && eventfd_write(seen, 1) == 0);
	CHECK_STR(labels_ready(outer), "n");
	CHECK_STR(labels_ready(epoll), "s");
}

/* The names are shorter than an event's head, so each event has twice its size. */
static void expect_event(int fd, int number, uint32_t events, const char *name)
{
	union {
		struct inotify_event event;
		char bytes[2 * sizeof(struct inotify_event)];
	} one;
	CHECK_EQ(read(fd, &one, sizeof(one)), sizeof(one));
	CHECK_EQ(one.event.wd, number);
	CHECK_EQ(one.event.mask, events);
	CHECK_STR(one.event.name, name);
}

TEST(inotify_keeps_its_events_and_watches)
{
	OK(mkdir("folder", 0755));
	int fd = OK(inotify_init()), number = OK(inotify_add_watch(fd, "folder", IN_CREATE | IN_DELETE));
	write_file("folder/early", "");
	await_restore();
	OK(unlink("folder/early"));
	expect_event(fd, number, IN_CREATE, "early");
	expect_event(fd, number, IN_DELETE, "early");
	CHECK_EQ(inotify_add_watch(fd, "folder", IN_CREATE), number);
	CHECK_EQ(inotify_add_watch(fd, ".", IN_CREATE), number + 1);
}

TEST(a_terminal_keeps_its_lines_output_and_name)
{
	struct pty pty = open_pty();
	struct winsize size = { .ws_row = 11, .ws_col = 33 };
	OK(ioctl(pty.master, TIOCSWINSZ, &size));
	put(pty.master, "one\ntwo\4thrx");
	EXPECT(pty.master, "one\r\ntwothrx");
	toggle_local_flags(pty.slave, ECHO);
	put(pty.slave, "unread\n");
	await_restore();
	put(pty.master, "\177ee\n");
	CHECK_STR(get(pty.slave), "one\n");
	CHECK_STR(get(pty.slave), "two");
	CHECK_STR(get(pty.slave), "three\n");
	put(OK(open(ptsname(pty.master), O_WRONLY | O_NOCTTY)), "new");
	EXPECT(pty.master, "unread\r\nnew");
	CHECK(ioctl(pty.slave, TIOCGWINSZ, &size) == 0 && size.ws_col == 33);
	OK(close(pty.master));
	await_restore();
	CHECK_STR(get(pty.slave), "");
}

TEST(a_terminal_still_controls_its_session)
{
	struct pty pty = open_pty();
	pid_t child = OK(fork());
	if (child == 0) {
		CHECK(setsid() > 0 && ioctl(pty.slave, TIOCSCTTY, 0) == 0);
		put(pty.slave, "ready");
		for (;;)
			pause();
	}
	EXPECT(pty.master, "ready");
	await_restore();
	CHECK_EQ(tcgetpgrp(pty.master), child);
	put(pty.master, "\3");
	CHECK_EQ(wait_for(child), 128 + SIGINT);
}

TEST(a_read_that_waits_for_more_bytes_keeps_those_that_it_has)
{
	struct pty pty = open_pty();
	struct termios settings;
	OK(tcgetattr(pty.slave, &settings));
	cfmakeraw(&settings);
	settings.c_cc[VMIN] = 4;
	OK(tcsetattr(pty.slave, TCSANOW, &settings));
	pid_t child = OK(fork());
	if (child == 0) {
		CHECK_STR(get(pty.slave), "abcd");
		_exit(0);
	}
	put(pty.master, "ab");
	await_restore();
	await_restore();
	put(pty.master, "cd");
	CHECK_EQ(wait_for(child), 0);
}
