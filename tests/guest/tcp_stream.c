/* Data on TCP connections, their ends, and their options. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>

#include "tests/guest/tcp.h"

#define LARGE (12 << 20)

static char *noise(size_t length)
{
	char *bytes = malloc(length);
	CHECK(bytes != NULL);
	for (size_t i = 0; i < length; i++)
		bytes[i] = (char)(i * 2654435761U >> 13);
	return bytes;
}

static void expect_all(int fd, const char *bytes, size_t length)
{
	char *got = malloc(length);
	CHECK_EQ(recv(fd, got, length, MSG_WAITALL), length);
	CHECK(memcmp(got, bytes, length) == 0);
	free(got);
}

static size_t count_until_end(int fd)
{
	static char block[1 << 16];
	size_t total = 0;
	for (ssize_t count; (count = OK(read(fd, block, sizeof(block))));)
		total += count;
	return total;
}

static void await_unread(int fd, int count)
{
	AWAIT(ioctl_int(fd, FIONREAD) == count);
}

TEST(a_large_write_arrives_intact)
{
	struct pair pair = tcp_pair();
	char *bytes = noise(LARGE);
	pid_t child = MEANWHILE(expect_all(pair.b, bytes, LARGE));
	CHECK_EQ(write(pair.a, bytes, LARGE), LARGE);
	CHECK_EQ(wait_for(child), 0);
}

TEST(corked_and_plain_writes_keep_their_order)
{
	struct pair pair = tcp_pair();
	char *bytes = noise(LARGE);
	pid_t child = MEANWHILE(expect_all(pair.b, bytes, LARGE));
	for (size_t done = 0, turn = 1; done < LARGE; turn++) {
		size_t length = turn * turn * 7919 % (turn % 2 ? 900 : 150000) + 1;
		OK(tcp_set(pair.a, TCP_CORK, turn % 7 < 3));
		done += OK(send(pair.a, bytes + done, length < LARGE - done ? length : LARGE - done,
				turn % 5 ? 0 : MSG_MORE));
	}
	CHECK_EQ(wait_for(child), 0);
}

TEST(sendfile_and_splice_carry_a_file_through)
{
	struct pair pair = tcp_pair();
	enum {
		LENGTH = 30000
	};
	char *bytes = noise(LENGTH);
	int file = OK(open("file", O_RDWR | O_CREAT, 0600)), ends[2];
	CHECK_EQ(write(file, bytes, LENGTH), LENGTH);
	CHECK_EQ(sendfile(pair.a, file, &(off_t){ 0 }, LENGTH), LENGTH);
	OK(pipe(ends));
	for (ssize_t left = LENGTH, count; left; left -= count) {
		count = OK(splice(pair.b, NULL, ends[1], NULL, left, 0));
		CHECK_EQ(splice(ends[0], NULL, pair.b, NULL, count, 0), count);
	}
	expect_all(pair.a, bytes, LENGTH);
}

TEST(peeking_leaves_data_and_truncating_drops_it)
{
	struct pair pair = tcp_pair();
	say(pair.a, "abc");
	pid_t child = MEANWHILE(say(pair.a, "def"));
	CHECK_STR(hear(pair.b, 5, MSG_PEEK | MSG_WAITALL), "abcde");
	CHECK_EQ(ioctl_int(pair.b, FIONREAD), 6);
	CHECK_EQ(recv(pair.b, NULL, 2, MSG_TRUNC), 2);
	CHECK_STR(HEAR(pair.b), "cdef");
	CHECK_ERRNO(recv(pair.b, &child, 1, MSG_DONTWAIT), EAGAIN);
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_bad_buffer_loses_no_data)
{
	struct pair pair = tcp_pair();
	CHECK_ERRNO(send(pair.a, NULL, 4, 0), EFAULT);
	say(pair.a, "kept");
	CHECK_ERRNO(recv(pair.b, NULL, 4, 0), EFAULT);
	CHECK_STR(HEAR(pair.b), "kept");
}

TEST(half_closed_connections_carry_data_the_other_way)
{
	struct pair pair = tcp_pair();
	say(pair.a, "ask");
	OK(shutdown(pair.a, SHUT_WR));
	CHECK_ERRNO(send(pair.a, "x", 1, MSG_NOSIGNAL), EPIPE);
	await_events(pair.b, POLLRDHUP);
	CHECK_EQ(events_of(pair.b), POLLIN | POLLOUT | POLLRDHUP);
	CHECK_EQ(tcp_info_of(pair.b).tcpi_state, TCP_CLOSE_WAIT);
	CHECK_STR(HEAR(pair.b), "ask");
	CHECK_STR(HEAR(pair.b), "");
	say(pair.b, "answer");
	OK(close(pair.b));
	await_events(pair.a, POLLRDHUP);
	CHECK_EQ(events_of(pair.a), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
	CHECK_STR(HEAR(pair.a), "answer");
	CHECK_STR(HEAR(pair.a), "");
	CHECK_ERRNO(shutdown(pair.a, SHUT_RDWR), ENOTCONN);
}

TEST(shutting_the_reading_side_ends_waits_but_lets_data_in)
{
	struct pair pair = tcp_pair();
	OK(shutdown(pair.b, SHUT_RD));
	CHECK_STR(HEAR(pair.b), "");
	say(pair.a, "late");
	await_unread(pair.b, 4);
	CHECK_STR(HEAR(pair.b), "late");
}

TEST(closing_with_unread_data_resets)
{
	struct pair pair = tcp_pair();
	say(pair.a, "unread");
	say(pair.b, "last");
	await_events(pair.b, POLLIN);
	OK(close(pair.b));
	await_events(pair.a, 0);
	CHECK_EQ(events_of(pair.a), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP);
	CHECK_STR(HEAR(pair.a), "last");
	CHECK_ERRNO(read(pair.a, &(char){ 0 }, 1), ECONNRESET);
	CHECK_STR(HEAR(pair.a), "");
	CHECK_ERRNO(send(pair.a, "x", 1, MSG_NOSIGNAL), EPIPE);
}

TEST(the_second_write_to_a_closed_peer_raises_sigpipe)
{
	struct pair pair = tcp_pair();
	OK(close(pair.b));
	CHECK_STR(HEAR(pair.a), "");
	say(pair.a, "first");
	await_events(pair.a, 0);
	CHECK_EQ(wait_for(MEANWHILE(say(pair.a, "second"))), 128 + SIGPIPE);
}

TEST(a_reset_ends_a_blocked_write)
{
	struct pair pair = tcp_pair();
	char *bytes = noise(LARGE);
	pid_t child = MEANWHILE(await_events(pair.b, POLLIN));
	OK(close(pair.b));
	CHECK(OK(send(pair.a, bytes, LARGE, 0)) < LARGE);
	CHECK_ERRNO(send(pair.a, "x", 1, 0), ECONNRESET);
	CHECK_EQ(wait_for(child), 0);
}

TEST(a_linger_of_zero_resets)
{
	struct pair pair = tcp_pair();
	set_linger(pair.a, 0);
	OK(close(pair.a));
	CHECK_ERRNO(read(pair.b, &(char){ 0 }, 1), ECONNRESET);
}

TEST(what_was_written_outlasts_a_close)
{
	struct pair pair = tcp_pair();
	size_t length = fill_socket(pair.a);
	CHECK(ioctl_int(pair.a, SIOCOUTQ) > 0);
	OK(close(pair.a));
	CHECK_EQ(count_until_end(pair.b), length);
}

TEST(a_lingering_close_waits_for_the_reader)
{
	struct pair pair = tcp_pair();
	size_t length = fill_socket(pair.a);
	int closed[2];
	OK(pipe(closed));
	pid_t child = MEANWHILE(close(pair.a); say(closed[1], "!"); CHECK_EQ(count_until_end(pair.b), length));
	CHECK_EQ(read(closed[0], &(char){ 0 }, 1), 1);
	set_linger(pair.a, 1000);
	OK(close(pair.a));
	CHECK_EQ(wait_for(child), 0);
}

TEST(edge_triggered_writers_hear_of_new_room)
{
	struct pair pair = tcp_pair();
	int epoll = OK(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLOUT | EPOLLET };
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.a, &event));
	CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
	size_t length = fill_socket(pair.a);
	CHECK_EQ(recv(pair.b, NULL, length, MSG_TRUNC | MSG_WAITALL), length);
	CHECK_EQ(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
}

TEST(the_user_timeout_gives_up_on_a_peer_that_does_not_read)
{
	struct pair pair = tcp_pair();
	OK(tcp_set(pair.a, TCP_USER_TIMEOUT, 1500));
	/* In few calls, so that even an emulator is done well within the timeout. */
	static char plenty[1 << 20];
	while (send(pair.a, plenty, sizeof(plenty), MSG_DONTWAIT) > 0)
		;
	CHECK_EQ(errno, EAGAIN);
	await_events(pair.a, 0);
	CHECK_EQ(get_int(pair.a, SO_ERROR), ETIMEDOUT);
}

TEST(the_low_water_mark_holds_back_readiness)
{
	struct pair pair = tcp_pair();
	set_int(pair.b, SO_RCVLOWAT, 4);
	say(pair.a, "ab");
	await_unread(pair.b, 2);
	CHECK_EQ(events_of(pair.b), POLLOUT);
	say(pair.a, "cd");
	await_events(pair.b, POLLIN);
	CHECK_STR(HEAR(pair.b), "abcd");
}

TEST(a_cork_holds_data_for_a_while)
{
	struct pair pair = tcp_pair();
	OK(tcp_set(pair.a, TCP_CORK, 1));
	say(pair.a, "one ");
	say(pair.a, "piece");
	CHECK_STR(HEAR(pair.b), "one piece");
	say(pair.a, "pulled");
	OK(tcp_set(pair.a, TCP_CORK, 0));
	CHECK_EQ(ioctl_int(pair.a, SIOCOUTQNSD), 0);
	CHECK_STR(HEAR(pair.b), "pulled");
}

static struct pair pair_with_urgent_byte(bool in_line)
{
	struct pair pair = tcp_pair();
	set_int(pair.b, SO_OOBINLINE, in_line);
	OK(tcp_set(pair.a, TCP_NODELAY, 1));
	CHECK_ERRNO(recv(pair.b, &(char){ 0 }, 1, MSG_OOB), EINVAL);
	CHECK_EQ(send(pair.a, "ab!", 3, MSG_OOB), 3);
	say(pair.a, "cd");
	OK(shutdown(pair.a, SHUT_WR));
	await_events(pair.b, POLLRDHUP);
	CHECK(events_of(pair.b) & POLLPRI);
	return pair;
}

TEST(an_urgent_byte_is_read_apart)
{
	int fd = pair_with_urgent_byte(false).b;
	CHECK_EQ(ioctl_int(fd, FIONREAD), 2);
	CHECK_STR(hear(fd, 8, MSG_OOB | MSG_PEEK), "!");
	CHECK_STR(hear(fd, 8, MSG_OOB), "!");
	CHECK_ERRNO(recv(fd, &(char){ 0 }, 1, MSG_OOB), EINVAL);
	CHECK_EQ(events_of(fd) & POLLPRI, 0);
	CHECK_EQ(sockatmark(fd), 0);
	CHECK_STR(hear(fd, 8, MSG_WAITALL), "ab");
	CHECK_EQ(sockatmark(fd), 1);
	CHECK_STR(HEAR(fd), "cd");
}

TEST(an_urgent_byte_may_stay_in_line)
{
	int fd = pair_with_urgent_byte(true).b;
	CHECK_ERRNO(recv(fd, &(char){ 0 }, 1, MSG_OOB), EINVAL);
	CHECK_STR(HEAR(fd), "ab");
	CHECK_STR(HEAR(fd), "!cd");
}

TEST(urgent_data_signals_the_owner)
{
	struct pair pair = tcp_pair();
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGURG);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
	OK(fcntl(pair.b, F_SETOWN, getpid()));
	CHECK_EQ(send(pair.a, "!", 1, MSG_OOB), 1);
	CHECK_EQ(sigwaitinfo(&set, NULL), SIGURG);
}

TEST(options_keep_their_values_and_refuse_bad_ones)
{
	static const struct {
		int name, good, bad;
	} cases[] = {
		{ TCP_MAXSEG, 1000, 10 }, { TCP_KEEPIDLE, 30, 0 }, { TCP_KEEPINTVL, 5, 40000 },
		{ TCP_KEEPCNT, 3, 128 },  { TCP_SYNCNT, 2, 0 },	   { TCP_USER_TIMEOUT, 1500, -1 },
		{ TCP_INQ, 1, 2 },
	};
	int fd = tcp_socket(AF_INET, 0);
	CHECK_EQ(tcp_get(fd, TCP_MAXSEG), 536);
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		OK(tcp_set(fd, cases[i].name, cases[i].good));
		CHECK_ERRNO(tcp_set(fd, cases[i].name, cases[i].bad), EINVAL);
		CHECK_EQ(tcp_get(fd, cases[i].name), cases[i].good);
	}
	CHECK_ERRNO(tcp_set(fd, 999, 1), ENOPROTOOPT);
	CHECK_ERRNO(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, "", 1), EINVAL);
	CHECK_ERRNO(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "nonesuch", 8), ENOENT);
}

TEST(tcp_info_describes_the_connection)
{
	CHECK_EQ(tcp_info_of(tcp_socket(AF_INET, 0)).tcpi_state, TCP_CLOSE);
	CHECK_EQ(tcp_info_of(tcp_listener("127.0.0.1", 7)).tcpi_sacked, 7);
	struct tcp_info info = tcp_info_of(tcp_pair().a);
	CHECK_EQ(info.tcpi_state, TCP_ESTABLISHED);
	CHECK(info.tcpi_snd_mss > 1000 && info.tcpi_snd_cwnd > 0 && info.tcpi_rto >= 200000);
}
