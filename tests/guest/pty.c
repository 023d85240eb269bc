/* Pseudoterminals: their life cycle, line discipline and ioctls. */
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "tests/guest/terminal.h"

static void make_raw(int fd, cc_t minimum, cc_t deciseconds)
{
	struct termios settings;
	OK(tcgetattr(fd, &settings));
	cfmakeraw(&settings);
	settings.c_cc[VMIN] = minimum;
	settings.c_cc[VTIME] = deciseconds;
	OK(tcsetattr(fd, TCSANOW, &settings));
}

static int ask(int fd, unsigned long command)
{
	int value;
	OK(ioctl(fd, command, &value));
	return value;
}

static long milliseconds(void)
{
	struct timespec now;
	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

TEST(a_slave_is_locked_at_first_and_leaves_with_its_master)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
	const char *name = ptsname(master);
	CHECK_ERRNO(open(name, O_RDWR | O_NOCTTY), EIO);
	OK(unlockpt(master));
	int slave = OK(open(name, O_RDWR | O_NOCTTY));
	struct stat status;
	OK(fstat(slave, &status));
	CHECK_EQ(status.st_rdev, makedev(136, ask(master, TIOCGPTN)));
	CHECK_EQ(status.st_uid, geteuid());
	CHECK_STR(ttyname(slave), name);
	close(master);
	CHECK_ERRNO(stat(name, &status), ENOENT);
}

TEST(the_peer_can_be_opened_through_the_master)
{
	struct pty pty = open_pty();
	int peer = OK(ioctl(pty.master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
	CHECK_EQ(fcntl(peer, F_GETFD), FD_CLOEXEC);
	CHECK_STR(ttyname(peer), ptsname(pty.master));
	put(peer, "hi\n");
	EXPECT(pty.master, "hi\r\n");
	CHECK_ERRNO(ioctl(peer, TIOCGPTPEER, O_RDWR), EIO);
}

TEST(a_master_fails_only_once_a_slave_has_come_and_gone)
{
	char byte;
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK));
	OK(unlockpt(master));
	CHECK_ERRNO(read(master, &byte, 1), EAGAIN);
	int slave = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
	put(slave, "last");
	close(slave);
	CHECK_STR(get(master), "last");
	CHECK_ERRNO(read(master, &byte, 1), EIO);
	CHECK_EQ(events_of(master, POLLIN, 0), POLLHUP);
	OK(open(ptsname(master), O_RDWR | O_NOCTTY));
	CHECK_ERRNO(read(master, &byte, 1), EAGAIN);
}

TEST(closing_the_master_hangs_up_the_slave)
{
	struct pty pty = open_pty();
	struct termios settings;
	put(pty.master, "unread\n");
	close(pty.master);
	CHECK_STR(get(pty.slave), "");
	CHECK_ERRNO(write(pty.slave, "x", 1), EIO);
	CHECK_ERRNO(tcgetattr(pty.slave, &settings), EIO);
	CHECK_EQ(events_of(pty.slave, POLLIN, 0), POLLIN | POLLERR | POLLHUP);
}

TEST(lines_are_edited_and_echoed)
{
	struct pty pty = open_pty();
	put(pty.master, "ax\177b\tc d\27\177\177\177\1\rnext\4\4");
	CHECK_STR(get(pty.slave), "ab\1\n");
	CHECK_STR(get(pty.slave), "next");
	CHECK_STR(get(pty.slave), "");
	EXPECT(pty.master, "ax\b \bb\tc d\b \b\b \b\b \b\b\b\b\b\b\b^A\r\nnext");
}

TEST(only_finished_lines_count_as_readable)
{
	struct pty pty = open_pty();
	put(pty.master, "one\ntw");
	EXPECT(pty.master, "one\r\ntw");
	CHECK_EQ(ask(pty.slave, FIONREAD), 4);
	CHECK_STR(get(pty.slave), "one\n");
	CHECK_EQ(events_of(pty.slave, POLLIN, 0), 0);
	toggle_local_flags(pty.slave, ICANON);
	CHECK_STR(get(pty.slave), "tw");
}

TEST(an_overlong_line_is_cut)
{
	struct pty pty = open_pty();
	char line[5001] = "";
	toggle_local_flags(pty.slave, ECHO);
	put(pty.master, memset(line, 'a', sizeof(line) - 1));
	put(pty.master, "\n");
	CHECK_EQ(strlen(get(pty.slave)), 4096);
}

TEST(without_vmin_a_read_waits_no_longer_than_vtime)
{
	struct pty pty = open_pty();
	make_raw(pty.slave, 0, 0);
	CHECK_STR(get(pty.slave), "");
	make_raw(pty.slave, 0, 1);
	long start = milliseconds();
	CHECK_STR(get(pty.slave), "");
	CHECK(milliseconds() - start >= 80);
}

TEST(a_read_waits_for_vmin_bytes_or_a_full_buffer)
{
	struct pty pty = open_pty();
	make_raw(pty.slave, 4, 0);
	put(pty.master, "abc");
	CHECK_EQ(events_of(pty.slave, POLLIN, 20), 0);
	EXPECT(pty.slave, "a");
	if (OK(fork()) == 0) {
		sleep_ms(20);
		put(pty.master, "de");
		_exit(0);
	}
	CHECK_STR(get(pty.slave), "bcde");
}

TEST(a_pause_of_vtime_ends_a_read_short_of_vmin)
{
	struct pty pty = open_pty();
	make_raw(pty.slave, 5, 1);
	put(pty.master, "ab");
	CHECK_STR(get(pty.slave), "ab");
}

TEST(a_large_transfer_arrives_whole_in_both_directions)
{
	static char sent[200000], got[sizeof(sent)];
	struct pty pty = open_pty();
	make_raw(pty.slave, 1, 0);
	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = (char)(i % 251);
	int ends[] = { pty.master, pty.slave };
	for (int from = 0; from < 2; from++) {
		pid_t child = OK(fork());
		if (child == 0)
			_exit(write(ends[from], sent, sizeof(sent)) != sizeof(sent));
		for (size_t done = 0; done < sizeof(got);)
			done += OK(read(ends[!from], got + done, sizeof(got) - done));
		CHECK(memcmp(got, sent, sizeof(sent)) == 0);
		CHECK_EQ(wait_for(child), 0);
	}
}

TEST(output_can_be_stopped_by_a_key_and_by_tcflow)
{
	struct pty pty = open_pty();
	OK(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
	put(pty.master, "\23\n");
	CHECK_EQ(events_of(pty.slave, POLLIN, -1), POLLIN);
	CHECK_ERRNO(write(pty.slave, "x", 1), EAGAIN);
	put(pty.master, "\21");
	CHECK_EQ(events_of(pty.slave, POLLOUT, -1), POLLOUT);
	OK(tcflow(pty.slave, TCOOFF));
	CHECK_ERRNO(write(pty.slave, "x", 1), EAGAIN);
	OK(tcflow(pty.slave, TCOON));
	put(pty.slave, "x");
	EXPECT(pty.master, "\r\nx");
	CHECK_ERRNO(tcflow(pty.slave, 99), EINVAL);
}

TEST(each_side_flushes_its_own_input)
{
	struct pty pty = open_pty();
	put(pty.master, "lost\n");
	EXPECT(pty.master, "lo");
	OK(tcflush(pty.slave, TCIFLUSH));
	OK(tcflush(pty.slave, TCOFLUSH));
	EXPECT(pty.master, "s");
	OK(tcflush(pty.master, TCIFLUSH));
	put(pty.master, "kept\n");
	CHECK_STR(get(pty.slave), "kept\n");
	EXPECT(pty.master, "kept\r\n");
}

TEST(packet_mode_reports_flushes_and_marks_data)
{
	struct pty pty = open_pty();
	char packet[8];
	OK(ioctl(pty.master, TIOCPKT, &(int){ 1 }));
	OK(tcflush(pty.slave, TCIOFLUSH));
	CHECK_EQ(events_of(pty.master, POLLPRI, 0), POLLPRI);
	CHECK_EQ(read(pty.master, packet, sizeof(packet)), 1);
	CHECK_EQ(packet[0], TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE);
	put(pty.slave, "x");
	CHECK_EQ(read(pty.master, packet, sizeof(packet)), 2);
	CHECK(packet[0] == TIOCPKT_DATA && packet[1] == 'x');
	make_raw(pty.slave, 1, 0);
	CHECK_EQ(*get(pty.master), TIOCPKT_NOSTOP);
}

TEST(both_sides_share_the_settings_and_the_size)
{
	struct pty pty = open_pty();
	struct termios settings;
	struct winsize size = { .ws_row = 24, .ws_col = 80 }, seen;
	OK(tcgetattr(pty.slave, &settings));
	CHECK_EQ(settings.c_iflag, ICRNL | IXON);
	CHECK_EQ(settings.c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
	OK(cfsetspeed(&settings, B115200));
	OK(tcsetattr(pty.master, TCSADRAIN, &settings));
	OK(tcgetattr(pty.slave, &settings));
	CHECK_EQ(cfgetospeed(&settings), B115200);
	OK(ioctl(pty.master, TIOCSWINSZ, &size));
	OK(ioctl(pty.slave, TIOCGWINSZ, &seen));
	CHECK(memcmp(&size, &seen, sizeof(size)) == 0);
}

TEST(termios2_gives_speeds_as_numbers)
{
	struct {
		uint32_t iflag, oflag, cflag, lflag;
		uint8_t line, cc[19];
		uint32_t input_speed, output_speed;
	} settings;
	const unsigned long get2 = _IOR('T', 0x2a, settings), set2 = _IOW('T', 0x2b, settings);
	struct pty pty = open_pty();
	OK(ioctl(pty.slave, get2, &settings));
	CHECK(settings.input_speed == 38400 && settings.output_speed == 38400);
	settings.cflag = (settings.cflag & ~0010017) | 0010000;
	settings.output_speed = 12345;
	OK(ioctl(pty.slave, set2, &settings));
	OK(ioctl(pty.slave, get2, &settings));
	CHECK(settings.input_speed == 12345 && settings.output_speed == 12345);
}

TEST(bad_requests_are_refused)
{
	struct pty pty = open_pty();
	int number;
	CHECK_ERRNO(ioctl(pty.slave, TIOCGWINSZ, NULL), EFAULT);
	CHECK_ERRNO(ioctl(pty.slave, TIOCGPTN, &number), ENOTTY);
	CHECK_ERRNO(ioctl(pty.slave, TIOCMGET, &number), ENOTTY);
	CHECK_ERRNO(tcflush(pty.slave, 99), EINVAL);
	CHECK_ERRNO(lseek(pty.slave, 0, SEEK_SET), ESPIPE);
}

TEST(an_ordinary_user_cannot_fake_input_or_join_an_exclusive_terminal)
{
	if (geteuid() == 0 && setuid(65534) != 0)
		test_skip("cannot become an ordinary user");
	struct pty pty = open_pty();
	CHECK(ioctl(pty.slave, TIOCSTI, "\n") < 0 && (errno == EIO || errno == EPERM));
	OK(ioctl(pty.slave, TIOCEXCL));
	CHECK_ERRNO(open(ptsname(pty.master), O_RDWR | O_NOCTTY), EBUSY);
}
