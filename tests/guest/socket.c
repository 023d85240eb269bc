/* What all sockets have in common, shown on Unix sockets: arguments, options and blocking. */
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "tests/guest/sockets.h"

#define BAD_POINTER ((void *)8)

static volatile sig_atomic_t signals_seen;

static void count_signal(int signo __attribute__((unused)))
{
	signals_seen++;
}

static void catch_signal(int signo, int flags)
{
	OK(sigaction(signo, &(struct sigaction){ .sa_handler = count_signal, .sa_flags = flags }, NULL));
}

static void keep_interrupting(int flags)
{
	catch_signal(SIGALRM, flags);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 5000 }, { 0, 5000 } }, NULL));
}

static void set_timeout(int fd, int name, struct timeval timeout)
{
	OK(setsockopt(fd, SOL_SOCKET, name, &timeout, sizeof(timeout)));
}

TEST(socket_refuses_unknown_kinds)
{
	CHECK_ERRNO(socket(-1, SOCK_STREAM, 0), EAFNOSUPPORT);
	CHECK_ERRNO(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
	CHECK_ERRNO(socket(AF_UNIX, SOCK_STREAM | 0x100, 0), EINVAL);
	CHECK_ERRNO(socket(AF_UNIX, 15, 0), EINVAL);
	CHECK_ERRNO(socket(AF_UNIX, SOCK_RDM, 0), ESOCKTNOSUPPORT);
	CHECK_ERRNO(socket(AF_UNIX, SOCK_STREAM, 6), EPROTONOSUPPORT);
}

TEST(socket_is_a_file_with_the_flags_asked_for)
{
	int fd = unix_socket(SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct stat st;
	OK(fstat(fd, &st));
	CHECK_EQ(st.st_mode, S_IFSOCK | 0777);
	CHECK_EQ(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(get_int(fd, SO_DOMAIN), AF_UNIX);
	CHECK_EQ(get_int(fd, SO_TYPE), SOCK_SEQPACKET);
	CHECK_EQ(get_int(fd, SO_PROTOCOL), 0);
	CHECK_ERRNO(lseek(fd, 0, SEEK_SET), ESPIPE);
	CHECK(!isatty(fd));
}

TEST(socket_calls_need_a_socket)
{
	int fd = OK(open(".", O_RDONLY));
	CHECK_ERRNO(listen(fd, 1), ENOTSOCK);
	CHECK_ERRNO(accept(fd, NULL, NULL), ENOTSOCK);
	CHECK_ERRNO(connect_to(fd, "s"), ENOTSOCK);
	CHECK_ERRNO(send(fd, "x", 1, 0), ENOTSOCK);
	CHECK_ERRNO(shutdown(-1, SHUT_RD), EBADF);
	CHECK_ERRNO(bind_to(OK(open(".", O_PATH)), "s"), EBADF);
}

TEST(socket_calls_check_their_arguments)
{
	struct pair p = pair_of(SOCK_STREAM);
	struct sockaddr_storage address = { .ss_family = AF_UNIX };
	CHECK_ERRNO(bind(p.a, BAD_POINTER, 16), EFAULT);
	CHECK_ERRNO(bind(p.a, (struct sockaddr *)&address, sizeof(address) + 1), EINVAL);
	CHECK_ERRNO(getsockname(p.a, (struct sockaddr *)&address, BAD_POINTER), EFAULT);
	CHECK_ERRNO(getsockname(p.a, (struct sockaddr *)&address, &(socklen_t){ -1 }), EINVAL);
	CHECK_ERRNO(shutdown(p.a, 3), EINVAL);
	CHECK_ERRNO(accept4(p.a, NULL, NULL, 1), EINVAL);
	CHECK_ERRNO(sendmsg(p.a, BAD_POINTER, 0), EFAULT);
	CHECK_ERRNO(sendmsg(p.a, &(struct msghdr){ .msg_iovlen = 1025 }, 0), EMSGSIZE);
	CHECK_ERRNO(sendmsg(p.a, &(struct msghdr){ .msg_control = &address, .msg_controllen = 1u << 30 }, 0), ENOBUFS);
}

TEST(socket_keeps_data_that_met_a_bad_buffer)
{
	struct pair p = pair_of(SOCK_STREAM);
	void *volatile bad = BAD_POINTER;
	CHECK_ERRNO(send(p.a, bad, 4, 0), EFAULT);
	say(p.a, "kept");
	CHECK_ERRNO(recv(p.b, bad, 4, 0), EFAULT);
	CHECK_STR(HEAR(p.b), "kept");
}

TEST(socketpair_that_fails_leaves_no_descriptor)
{
	int next = OK(dup(0));
	close(next);
	void *volatile bad = BAD_POINTER;
	CHECK_ERRNO(socketpair(AF_UNIX, SOCK_STREAM, 0, bad), EFAULT);
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ next + 1, next + 1 }));
	CHECK_ERRNO(socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){ 0 }), EMFILE);
	CHECK_EQ(dup(0), next);
}

TEST(socket_options_read_back)
{
	int fd = unix_socket(SOCK_STREAM);
	const int switches[] = { SO_REUSEADDR, SO_KEEPALIVE, SO_BROADCAST, SO_OOBINLINE, SO_PASSCRED, SO_TIMESTAMP };
	for (size_t i = 0; i < sizeof(switches) / sizeof(*switches); i++) {
		CHECK_EQ(get_int(fd, switches[i]), 0);
		set_int(fd, switches[i], 7);
		CHECK_EQ(get_int(fd, switches[i]), 1);
	}
	set_int(fd, SO_SNDBUF, 10000);
	CHECK_EQ(get_int(fd, SO_SNDBUF), 20000);
	set_int(fd, SO_RCVBUF, 0);
	CHECK(get_int(fd, SO_RCVBUF) > 2000);

	struct linger linger = { 5, 9 };
	OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	OK(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){ sizeof(linger) }));
	CHECK(linger.l_onoff == 1 && linger.l_linger == 9);

	struct timeval timeout;
	set_timeout(fd, SO_SNDTIMEO, (struct timeval){ 3, 500000 });
	OK(getsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, &(socklen_t){ sizeof(timeout) }));
	CHECK(timeout.tv_sec == 3 && timeout.tv_usec == 500000);
}

TEST(socket_options_are_checked)
{
	int fd = unix_socket(SOCK_STREAM), value = 1;
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &value, 1), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, BAD_POINTER, sizeof(value)), EFAULT);
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_TYPE, &value, sizeof(value)), ENOPROTOOPT);
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, 9999, &value, sizeof(value)), ENOPROTOOPT);
	CHECK_ERRNO(setsockopt(fd, 6, 1, &value, sizeof(value)), EOPNOTSUPP);
	CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, -1 }, sizeof(struct timeval)), EDOM);
	unsigned char cut[2] = { 9, 9 };
	socklen_t length = 1;
	OK(getsockopt(fd, SOL_SOCKET, SO_TYPE, cut, &length));
	CHECK(length == 1 && cut[0] == SOCK_STREAM && cut[1] == 9);
}

TEST(socket_timeouts_end_every_kind_of_wait)
{
	const struct timeval soon = { 0, 10000 };
	struct pair p = pair_of(SOCK_STREAM);
	char byte = 0;
	set_timeout(p.a, SO_RCVTIMEO, soon);
	CHECK_ERRNO(read(p.a, &byte, 1), EAGAIN);
	set_timeout(p.a, SO_SNDTIMEO, soon);
	fill_socket(p.a);
	CHECK_ERRNO(send(p.a, &byte, 1, 0), EAGAIN);

	int listener = listener_at("s", 0), late = unix_socket(SOCK_STREAM);
	set_timeout(listener, SO_RCVTIMEO, soon);
	CHECK_ERRNO(accept(listener, NULL, NULL), EAGAIN);
	client_of(SOCK_STREAM, "s");
	set_timeout(late, SO_SNDTIMEO, soon);
	CHECK_ERRNO(connect_to(late, "s"), EAGAIN);
}

TEST(socket_wait_restarts_unless_it_has_a_timeout)
{
	struct pair p = pair_of(SOCK_STREAM);
	char byte;
	pid_t child = MEANWHILE(say(p.a, "x"));
	keep_interrupting(SA_RESTART);
	CHECK_STR(HEAR(p.b), "x");
	set_timeout(p.b, SO_RCVTIMEO, (struct timeval){ 60, 0 });
	CHECK_ERRNO(recv(p.b, &byte, 1, 0), EINTR);
	CHECK_EQ(wait_for(child), 0);
}

TEST(socket_waitall_gathers_until_full_or_the_end)
{
	struct pair p = pair_of(SOCK_STREAM);
	say(p.a, "ab");
	pid_t child = MEANWHILE(say(p.a, "cdef"));
	close(p.a);
	CHECK_STR(hear(p.b, 5, MSG_WAITALL), "abcde");
	CHECK_STR(hear(p.b, 5, MSG_WAITALL), "f");
	CHECK_EQ(wait_for(child), 0);
}

TEST(socket_waitall_gives_what_it_has_when_interrupted)
{
	struct pair p = pair_of(SOCK_STREAM);
	say(p.a, "ab");
	keep_interrupting(SA_RESTART);
	CHECK_STR(hear(p.b, 5, MSG_WAITALL), "ab");
}

TEST(socket_low_water_mark_holds_a_reader_back)
{
	struct pair p = pair_of(SOCK_STREAM);
	char text[8] = "";
	set_int(p.b, SO_RCVLOWAT, 3);
	say(p.a, "a");
	pid_t child = MEANWHILE(say(p.a, "bc"));
	CHECK_EQ(read(p.b, text, sizeof(text)), 3);
	CHECK_EQ(wait_for(child), 0);
}

TEST(socket_without_a_reader_raises_sigpipe_unless_told_not_to)
{
	struct pair p = pair_of(SOCK_STREAM);
	catch_signal(SIGPIPE, 0);
	close(p.b);
	CHECK_ERRNO(send(p.a, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_EQ(signals_seen, 0);
	CHECK_ERRNO(write(p.a, "x", 1), EPIPE);
	CHECK_EQ(signals_seen, 1);
}

TEST(socket_write_that_is_cut_short_raises_no_sigpipe)
{
	static char plenty[4 << 20];
	struct pair p = pair_of(SOCK_STREAM);
	catch_signal(SIGPIPE, 0);
	pid_t child = MEANWHILE(hear(p.b, 1, 0));
	close(p.b);
	CHECK(OK(write(p.a, plenty, sizeof(plenty))) < (ssize_t)sizeof(plenty));
	CHECK_EQ(signals_seen, 0);
	CHECK_EQ(wait_for(child), 0);
}

TEST(socket_urgent_data_signals_the_owner)
{
	struct pair p = pair_of(SOCK_STREAM);
	catch_signal(SIGURG, 0);
	OK(fcntl(p.b, F_SETOWN, getpid()));
	say(p.a, "plain");
	CHECK_EQ(signals_seen, 0);
	if (send(p.a, "!", 1, MSG_OOB) < 0)
		test_skip("this kernel has no urgent data on Unix sockets");
	CHECK_EQ(signals_seen, 1);
}

TEST(socket_batches_stop_where_the_queue_does)
{
	struct pair p = pair_of(SOCK_DGRAM);
	char texts[3][8] = { "one", "three" };
	struct iovec vectors[3] = { { texts[0], 3 }, { texts[1], 5 }, { texts[2], 8 } };
	struct mmsghdr batch[3] = { 0 };
	for (int i = 0; i < 3; i++)
		batch[i].msg_hdr = (struct msghdr){ .msg_iov = &vectors[i], .msg_iovlen = 1 };
	CHECK_EQ(sendmmsg(p.a, batch, 2, 0), 2);
	CHECK(batch[0].msg_len == 3 && batch[1].msg_len == 5);

	memset(texts, 0, sizeof(texts));
	vectors[1].iov_len = 2;
	CHECK_EQ(recvmmsg(p.b, batch, 3, MSG_WAITFORONE, NULL), 2);
	CHECK_STR(texts[0], "one");
	CHECK_STR(texts[1], "th");
	CHECK(batch[1].msg_len == 2 && batch[1].msg_hdr.msg_flags == MSG_TRUNC);
	CHECK_ERRNO(recvmmsg(p.b, batch, 3, MSG_DONTWAIT, NULL), EAGAIN);
	CHECK_ERRNO(recvmmsg(p.b, batch, 3, 0, &(struct timespec){ 0, -1 }), EINVAL);

	vectors[1].iov_base = BAD_POINTER;
	CHECK_EQ(sendmmsg(p.a, batch, 3, 0), 1);
}

TEST(socket_gives_a_new_edge_for_each_write_and_for_room)
{
	struct pair p = pair_of(SOCK_STREAM);
	int epoll = OK(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT | EPOLLET };
	size_t queued = fill_socket(p.a);
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, p.a, &event));
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 0);
		say(p.b, "x");
		CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
		CHECK_EQ(event.events, EPOLLIN);
	}
	for (char block[4096]; queued;)
		queued -= OK(read(p.b, block, sizeof(block)));
	CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
	CHECK_EQ(event.events, EPOLLIN | EPOLLOUT);
}

TEST(socket_takes_part_in_sendfile_and_splice)
{
	struct pair p = pair_of(SOCK_STREAM);
	int ends[2];
	OK(pipe(ends));
	write_file("f", "payload");
	CHECK_EQ(sendfile(p.a, OK(open("f", O_RDONLY)), NULL, 100), 7);
	CHECK_EQ(splice(p.b, NULL, ends[1], NULL, 100, 0), 7);
	CHECK_EQ(splice(ends[0], NULL, p.b, NULL, 100, 0), 7);
	CHECK_STR(HEAR(p.a), "payload");
}
