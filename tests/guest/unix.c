/* Unix sockets: names, connections, streams and records. */
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/guest/sockets.h"

#define NAME_START offsetof(struct sockaddr_un, sun_path)

struct name {
	union {
		struct sockaddr any;
		struct sockaddr_un un;
		char bytes[128];
	};
	socklen_t length;
};

static struct name name_of(int fd, bool peer)
{
	struct name name = { .length = sizeof(name.bytes) };
	OK(peer ? getpeername(fd, &name.any, &name.length) : getsockname(fd, &name.any, &name.length));
	return name;
}

/* Binds to an abstract name that nothing else has. */
static struct name autobind(int fd)
{
	OK(bind(fd, &(struct sockaddr){ .sa_family = AF_UNIX }, NAME_START));
	return name_of(fd, false);
}

TEST(unix_bind_makes_a_socket_file_that_outlives_it)
{
	umask(027);
	int fd = listener_at("s", 1);
	struct stat st;
	OK(stat("s", &st));
	CHECK_EQ(st.st_mode, S_IFSOCK | 0750);
	struct name name = name_of(fd, false);
	CHECK_EQ(name.length, NAME_START + 2);
	CHECK_STR(name.un.sun_path, "s");
	CHECK_ERRNO(open("s", O_RDWR), ENXIO);
	CHECK_ERRNO(bind_to(fd, "t"), EINVAL);
	CHECK_ERRNO(access("t", F_OK), ENOENT);
	close(fd);
	CHECK_ERRNO(bind_to(unix_socket(SOCK_STREAM), "s"), EADDRINUSE);
	CHECK_ERRNO(connect_to(unix_socket(SOCK_STREAM), "s"), ECONNREFUSED);
}

TEST(unix_name_may_fill_the_address)
{
	char path[sizeof(((struct sockaddr_un *)0)->sun_path) + 1] = "";
	memset(path, 'n', sizeof(path) - 1);
	struct name name = name_of(listener_at(path, 1), false);
	CHECK_EQ(name.length, sizeof(struct sockaddr_un) + 1);
	CHECK_STR(name.bytes + NAME_START, path);
	client_of(SOCK_STREAM, path);
}

TEST(unix_socket_file_leads_there_under_any_name)
{
	listener_at("s", 5);
	OK(rename("s", "moved"));
	OK(symlink("moved", "link"));
	CHECK_STR(name_of(client_of(SOCK_STREAM, "link"), true).un.sun_path, "s");
}

TEST(unix_connect_says_what_is_wrong_with_the_name)
{
	int fd = unix_socket(SOCK_STREAM);
	write_file("file", "");
	bound_at(SOCK_DGRAM, "datagram");
	bound_at(SOCK_STREAM, "deaf");
	CHECK_ERRNO(connect_to(fd, "missing"), ENOENT);
	CHECK_ERRNO(connect_to(fd, "file"), ECONNREFUSED);
	CHECK_ERRNO(connect_to(fd, "datagram"), EPROTOTYPE);
	CHECK_ERRNO(connect_to(fd, "deaf"), ECONNREFUSED);
	CHECK_ERRNO(connect(fd, &(struct sockaddr){ .sa_family = AF_INET }, sizeof(struct sockaddr)), EINVAL);
}

TEST(unix_connect_needs_write_permission)
{
	listener_at("s", 1);
	OK(chmod("s", 0555));
	OK(chmod(".", 0755));
	give_up_root();
	CHECK_ERRNO(connect_to(unix_socket(SOCK_STREAM), "s"), EACCES);
}

TEST(unix_abstract_names_belong_to_one_type_until_closed)
{
	int first = unix_socket(SOCK_STREAM), second = unix_socket(SOCK_STREAM);
	CHECK_EQ(name_of(first, false).length, NAME_START);
	struct name name = autobind(first);
	CHECK(name.length == NAME_START + 6 && name.un.sun_path[0] == '\0');
	CHECK_ERRNO(bind(second, &name.any, name.length), EADDRINUSE);
	OK(bind(unix_socket(SOCK_DGRAM), &name.any, name.length));
	close(first);
	OK(bind(second, &name.any, name.length));
	OK(listen(second, 1));
	OK(connect(unix_socket(SOCK_STREAM), &name.any, name.length));
}

TEST(unix_calls_depend_on_the_state)
{
	int fd = unix_socket(SOCK_STREAM);
	char byte;
	CHECK_EQ(events_of(fd), POLLOUT | POLLHUP);
	CHECK_ERRNO(listen(fd, 1), EINVAL);
	CHECK_ERRNO(accept(fd, NULL, NULL), EINVAL);
	CHECK_ERRNO(read(fd, &byte, 1), EINVAL);
	CHECK_ERRNO(write(fd, "x", 1), ENOTCONN);
	CHECK_ERRNO(getpeername(fd, &(struct sockaddr){ 0 }, &(socklen_t){ 2 }), ENOTCONN);
	int listener = listener_at("s", 5);
	CHECK_EQ(get_int(listener, SO_ACCEPTCONN), 1);
	CHECK_EQ(events_of(listener), 0);
	OK(connect_to(fd, "s"));
	CHECK_EQ(events_of(listener), POLLIN);
	CHECK_ERRNO(connect_to(fd, "s"), EISCONN);
	CHECK_ERRNO(send_to(fd, "s", "x"), EISCONN);
	CHECK_ERRNO(listen(unix_socket(SOCK_DGRAM), 1), EOPNOTSUPP);
}

TEST(unix_client_may_write_and_leave_before_the_accept)
{
	int listener = listener_at("s", 1), client = bound_at(SOCK_STREAM, "c");
	OK(connect_to(client, "s"));
	say(client, "early");
	close(client);
	struct name peer = { .length = sizeof(peer.bytes) };
	int server = OK(accept4(listener, &peer.any, &peer.length, SOCK_NONBLOCK));
	CHECK_STR(peer.un.sun_path, "c");
	CHECK_STR(name_of(server, false).un.sun_path, "s");
	CHECK_EQ(fcntl(server, F_GETFL), O_RDWR | O_NONBLOCK);
	CHECK_STR(HEAR(server), "early");
	CHECK_STR(HEAR(server), "");
}

TEST(unix_backlog_holds_one_more_than_asked_then_blocks)
{
	int listener = listener_at("s", 1);
	client_of(SOCK_STREAM, "s");
	client_of(SOCK_STREAM, "s");
	CHECK_ERRNO(connect_to(unix_socket(SOCK_STREAM | SOCK_NONBLOCK), "s"), EAGAIN);
	pid_t child = MEANWHILE(OK(accept(listener, NULL, NULL)));
	client_of(SOCK_STREAM, "s");
	CHECK_EQ(wait_for(child), 0);
}

TEST(unix_closing_a_listener_resets_its_backlog_and_refuses_the_rest)
{
	int listener = listener_at("s", 0), client = client_of(SOCK_STREAM, "s");
	pid_t child = MEANWHILE(close(listener));
	close(listener);
	CHECK_ERRNO(connect_to(unix_socket(SOCK_STREAM), "s"), ECONNREFUSED);
	char byte;
	CHECK_ERRNO(read(client, &byte, 1), ECONNRESET);
	CHECK_EQ(read(client, &byte, 1), 0);
	CHECK_EQ(wait_for(child), 0);
}

TEST(unix_shutting_a_listener_down_ends_a_blocked_accept)
{
	int listener = listener_at("s", 1);
	pid_t child = MEANWHILE(OK(shutdown(listener, SHUT_RDWR)));
	CHECK_ERRNO(accept(listener, NULL, NULL), EINVAL);
	CHECK_EQ(wait_for(child), 0);
}

TEST(unix_accept_without_a_free_descriptor_keeps_the_connection)
{
	int listener = listener_at("s", 1), client = client_of(SOCK_STREAM, "s"), spare = OK(dup(0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ spare + 1, spare + 1 }));
	CHECK_ERRNO(accept(listener, NULL, NULL), EMFILE);
	close(spare);
	say(OK(accept(listener, NULL, NULL)), "hello");
	CHECK_STR(HEAR(client), "hello");
}

TEST(unix_stream_joins_and_splits_writes)
{
	struct pair p = pair_of(SOCK_STREAM);
	say(p.a, "abc");
	say(p.a, "");
	say(p.a, "def");
	CHECK_EQ(ioctl_int(p.b, FIONREAD), 6);
	CHECK(ioctl_int(p.a, SIOCOUTQ) >= 6);
	CHECK_STR(hear(p.b, 5, MSG_PEEK), "abcde");
	CHECK_STR(hear(p.b, 2, 0), "ab");
	CHECK_EQ(ioctl_int(p.b, FIONREAD), 4);
	CHECK_STR(HEAR(p.b), "cdef");
	CHECK_EQ(ioctl_int(p.a, SIOCOUTQ), 0);
}

TEST(unix_stream_carries_more_than_its_buffer_intact)
{
	static uint32_t sent[1 << 20], got[1 << 20];
	for (uint32_t i = 0; i < sizeof(sent) / sizeof(*sent); i++)
		sent[i] = i;
	struct pair p = pair_of(SOCK_STREAM);
	pid_t child = MEANWHILE(CHECK_EQ(write(p.a, sent, sizeof(sent)), sizeof(sent)));
	CHECK_EQ(recv(p.b, got, sizeof(got), MSG_WAITALL), sizeof(got));
	CHECK(memcmp(sent, got, sizeof(got)) == 0);
	CHECK_EQ(wait_for(child), 0);
}

TEST(unix_send_buffer_bounds_what_is_queued)
{
	struct pair p = pair_of(SOCK_STREAM);
	set_int(p.a, SO_SNDBUF, 8192);
	CHECK(fill_socket(p.a) <= 2 * 8192);
	CHECK_EQ(events_of(p.a), 0);
}

TEST(unix_half_close_leaves_the_other_direction)
{
	struct pair p = pair_of(SOCK_STREAM);
	say(p.a, "last");
	OK(shutdown(p.a, SHUT_WR));
	CHECK_ERRNO(send(p.a, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_EQ(events_of(p.b), POLLIN | POLLOUT | POLLRDHUP);
	CHECK_STR(HEAR(p.b), "last");
	CHECK_STR(HEAR(p.b), "");
	say(p.b, "reply");
	OK(shutdown(p.a, SHUT_RD));
	CHECK_STR(HEAR(p.a), "reply");
	CHECK_ERRNO(send(p.b, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_EQ(events_of(p.b), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
}

TEST(unix_close_with_unread_data_resets_the_peer)
{
	struct pair p = pair_of(SOCK_STREAM);
	say(p.a, "unread");
	say(p.b, "read");
	close(p.b);
	CHECK_EQ(events_of(p.a), POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
	CHECK_STR(HEAR(p.a), "read");
	CHECK_EQ(get_int(p.a, SO_ERROR), ECONNRESET);
	CHECK_STR(HEAR(p.a), "");
}

TEST(unix_peek_offset_moves_with_peeks_and_reads)
{
	struct pair p = pair_of(SOCK_STREAM);
	set_int(p.b, SO_PEEK_OFF, 0);
	say(p.a, "abc");
	say(p.a, "def");
	CHECK_STR(hear(p.b, 4, MSG_PEEK), "abcd");
	CHECK_STR(hear(p.b, 3, 0), "abc");
	CHECK_EQ(get_int(p.b, SO_PEEK_OFF), 1);
	CHECK_STR(hear(p.b, 4, MSG_PEEK), "ef");
}

TEST(unix_urgent_byte_marks_the_stream)
{
	struct pair p = pair_of(SOCK_STREAM);
	if (send(p.a, "ab!", 3, MSG_OOB) < 0)
		test_skip("this kernel has no urgent data on Unix sockets");
	say(p.a, "cd");
	CHECK_EQ(events_of(p.b), POLLIN | POLLOUT | POLLPRI);
	CHECK_STR(hear(p.b, 1, MSG_OOB), "!");
	CHECK_ERRNO(recv(p.b, (char[1]){ 0 }, 1, MSG_OOB), EINVAL);
	CHECK_EQ(ioctl_int(p.b, SIOCATMARK), 0);
	CHECK_STR(HEAR(p.b), "ab");
	CHECK_EQ(ioctl_int(p.b, SIOCATMARK), 1);
	CHECK_STR(HEAR(p.b), "cd");
	set_int(p.b, SO_OOBINLINE, 1);
	OK(send(p.a, "e?", 2, MSG_OOB));
	CHECK_STR(HEAR(p.b), "e");
	CHECK_STR(HEAR(p.b), "?");
}

static void check_boundaries(int type, int readable)
{
	struct pair p = pair_of(type);
	say(p.a, "first");
	say(p.a, "");
	say(p.a, "third");
	CHECK_EQ(ioctl_int(p.b, FIONREAD), readable);
	CHECK_EQ(recv(p.b, NULL, 0, MSG_PEEK | MSG_TRUNC), 5);
	CHECK_STR(hear(p.b, 2, 0), "fi");
	CHECK_STR(HEAR(p.b), "");
	CHECK_STR(hear(p.b, 100, MSG_WAITALL), "third");
	static char large[100000];
	set_int(p.a, SO_SNDBUF, 8192);
	CHECK_ERRNO(write(p.a, large, sizeof(large)), EMSGSIZE);
}

TEST(unix_records_keep_their_boundaries)
{
	check_boundaries(SOCK_DGRAM, 5);
	check_boundaries(SOCK_SEQPACKET, 10);
}

TEST(unix_seqpacket_ends_like_a_stream)
{
	struct pair p = pair_of(SOCK_SEQPACKET);
	say(p.a, "bye");
	close(p.a);
	CHECK_STR(HEAR(p.b), "bye");
	CHECK_STR(hear(p.b, 1, MSG_DONTWAIT), "");
	CHECK_ERRNO(send(p.b, "x", 1, MSG_NOSIGNAL), EPIPE);
}

TEST(unix_datagram_names_its_sender)
{
	int server = bound_at(SOCK_DGRAM, "s");
	OK(send_to(bound_at(SOCK_DGRAM, "c"), "s", "x"));
	OK(send_to(unix_socket(SOCK_DGRAM), "s", "y"));
	char byte;
	struct name from = { .length = sizeof(from.bytes) };
	OK(recvfrom(server, &byte, 1, 0, &from.any, &from.length));
	CHECK_STR(from.un.sun_path, "c");
	OK(recvfrom(server, &byte, 1, 0, &from.any, &from.length));
	CHECK_EQ(from.length, 0);
}

TEST(unix_connected_datagram_socket_hears_only_its_peer)
{
	int a = bound_at(SOCK_DGRAM, "a"), b = bound_at(SOCK_DGRAM, "b"), stranger = unix_socket(SOCK_DGRAM);
	OK(connect_to(a, "b"));
	CHECK_ERRNO(send_to(stranger, "a", "x"), EPERM);
	OK(send_to(b, "a", "dropped"));
	OK(connect(a, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)));
	OK(send_to(stranger, "a", "heard"));
	CHECK_STR(HEAR(a), "heard");
}

TEST(unix_datagram_to_a_closed_peer_is_refused_once)
{
	struct pair p = pair_of(SOCK_DGRAM);
	close(p.b);
	CHECK_EQ(events_of(p.a), POLLOUT);
	CHECK_ERRNO(write(p.a, "x", 1), ECONNREFUSED);
	CHECK_ERRNO(write(p.a, "x", 1), ENOTCONN);
}

TEST(unix_datagram_sender_waits_for_a_full_receiver)
{
	int server = bound_at(SOCK_DGRAM, "s"), client;
	do
		client = client_of(SOCK_DGRAM, "s");
	while (fill_socket(client));
	CHECK_EQ(events_of(client), 0);
	pid_t child = MEANWHILE(HEAR(server));
	CHECK_EQ(send_to(unix_socket(SOCK_DGRAM), "s", "x"), 1);
	CHECK_EQ(wait_for(child), 0);
	child = MEANWHILE(HEAR(server));
	CHECK_EQ(poll(&(struct pollfd){ client, POLLOUT, 0 }, 1, -1), 1);
	CHECK_EQ(wait_for(child), 0);
}

TEST(unix_sockets_are_listed_in_proc)
{
	struct stat st;
	OK(fstat(listener_at("listed", 1), &st));
	char row[64];
	snprintf(row, sizeof(row), " 00010000 0001 01 %5lu listed\n", st.st_ino);
	CHECK(strstr(read_file("/proc/net/unix"), row) != NULL);
}
