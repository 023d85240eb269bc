/* Control messages on Unix sockets: descriptors, credentials and timestamps. */
#include <sys/resource.h>
#include <sys/time.h>

#include "tests/guest/sockets.h"

#define FILES_MAX 253
#define PATIENCE_MS 5000

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE((FILES_MAX + 1) * sizeof(int))];
};

static ssize_t send_control(int fd, const char *text, int type, const void *data, size_t length)
{
	union control control = { .header = { CMSG_LEN(length), SOL_SOCKET, type } };
	memcpy(control.bytes + CMSG_LEN(0), data, length);
	struct iovec vector = { (char *)text, strlen(text) };
	struct msghdr message = { NULL, 0, &vector, 1, &control, CMSG_SPACE(length), 0 };
	return sendmsg(fd, &message, MSG_DONTWAIT);
}

static ssize_t send_file(int fd, const char *text, int file)
{
	return send_control(fd, text, SCM_RIGHTS, &file, sizeof(file));
}

/* A message, and the first of its control messages. */
struct received {
	char text[32];
	int flags, type;
	size_t length;
	union {
		int files[FILES_MAX];
		struct ucred credentials;
		struct timeval time;
	};
};

static struct received receive_into(int fd, size_t room, int flags)
{
	struct received got = { 0 };
	union control control;
	struct iovec vector = { got.text, sizeof(got.text) - 1 };
	struct msghdr message = { NULL, 0, &vector, 1, &control, room, 0 };
	OK(recvmsg(fd, &message, flags));
	got.flags = message.msg_flags;
	if (message.msg_controllen) {
		got.type = control.header.cmsg_type;
		got.length = control.header.cmsg_len - CMSG_LEN(0);
		memcpy(got.files, control.bytes + CMSG_LEN(0), got.length);
	}
	return got;
}

static struct received receive(int fd, int flags)
{
	return receive_into(fd, sizeof(union control), flags);
}

/* Sends the only writing end of a new pipe, and gives the reading end, which hangs up when that is closed. */
static int send_witness(int fd)
{
	int ends[2];
	OK(pipe(ends));
	OK(send_file(fd, "w", ends[1]));
	close(ends[1]);
	return ends[0];
}

static bool hangs_up(int witness, int milliseconds)
{
	/* Closing a Unix socket starts the collector. */
	close(unix_socket(SOCK_STREAM));
	return OK(poll(&(struct pollfd){ witness, POLLIN, 0 }, 1, milliseconds)) == 1;
}

TEST(scm_descriptor_arrives_as_the_same_open_file)
{
	const int types[] = { SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET };
	write_file("f", "abc");
	int file = OK(open("f", O_RDONLY));
	for (int i = 0; i < 3; i++) {
		struct pair p = pair_of(types[i]);
		OK(send_file(p.a, "x", file));
		struct received got = receive(p.b, MSG_CMSG_CLOEXEC);
		CHECK(got.type == SCM_RIGHTS && got.length == sizeof(int));
		CHECK_EQ(fcntl(got.files[0], F_GETFD), FD_CLOEXEC);
		CHECK_EQ(lseek(got.files[0], 1, SEEK_CUR), i + 1);
	}
}

TEST(scm_descriptors_end_a_stream_read)
{
	struct pair p = pair_of(SOCK_STREAM);
	say(p.a, "a");
	OK(send_file(p.a, "b", 0));
	say(p.a, "c");
	struct received got = receive(p.b, MSG_WAITALL);
	CHECK_STR(got.text, "ab");
	CHECK_EQ(got.length, sizeof(int));
	CHECK_EQ(receive(p.b, 0).length, 0);
}

TEST(scm_peek_gives_copies_of_descriptors)
{
	struct pair p = pair_of(SOCK_STREAM);
	int witness = send_witness(p.a);
	OK(close(receive(p.b, MSG_PEEK).files[0]));
	CHECK(!hangs_up(witness, 0));
	OK(close(receive(p.b, 0).files[0]));
	CHECK(hangs_up(witness, 0));
}

TEST(scm_descriptors_without_room_are_closed)
{
	struct pair p = pair_of(SOCK_STREAM);
	int witness = send_witness(p.a);
	CHECK_STR(HEAR(p.b), "w");
	CHECK(hangs_up(witness, PATIENCE_MS));

	OK(send_control(p.a, "x", SCM_RIGHTS, (int[]){ 0, 0, 0 }, 3 * sizeof(int)));
	struct received got = receive_into(p.b, CMSG_LEN(sizeof(int)), 0);
	CHECK(got.flags == MSG_CTRUNC && got.length == sizeof(int));

	OK(send_file(p.a, "y", 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1, 1 }));
	got = receive(p.b, 0);
	CHECK(got.flags == MSG_CTRUNC && got.length == 0);
}

TEST(scm_bad_messages_send_nothing)
{
	struct pair p = pair_of(SOCK_DGRAM);
	static const int files[FILES_MAX + 1];
	CHECK_ERRNO(send_file(p.a, "x", -1), EBADF);
	CHECK_ERRNO(send_control(p.a, "x", SCM_RIGHTS, files, sizeof(files)), EINVAL);
	CHECK_ERRNO(send_control(p.a, "x", 9999, files, sizeof(int)), EINVAL);
	CHECK_ERRNO(send_control(p.a, "x", SCM_CREDENTIALS, files, sizeof(int)), EINVAL);
	const size_t lengths[] = { 0, sizeof(struct cmsghdr) - 1, sizeof(struct cmsghdr) + 1, SIZE_MAX };
	for (int i = 0; i < 4; i++) {
		struct cmsghdr header = { lengths[i], SOL_SOCKET, SCM_RIGHTS };
		struct msghdr message = { .msg_control = &header, .msg_controllen = sizeof(header) };
		CHECK_ERRNO(sendmsg(p.a, &message, 0), EINVAL);
	}
	CHECK_EQ(events_of(p.b), POLLOUT);
	OK(send_control(p.a, "x", SCM_RIGHTS, files, FILES_MAX * sizeof(int)));
	CHECK_EQ(receive(p.b, 0).length, FILES_MAX * sizeof(int));
}

TEST(scm_descriptors_in_flight_are_limited)
{
	give_up_root();
	struct pair p = pair_of(SOCK_STREAM);
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 20, 20 }));
	int sent = 0;
	while (send_file(p.a, "x", 0) == 1)
		sent++;
	CHECK_EQ(errno, ETOOMANYREFS);
	CHECK(sent <= 21);
}

TEST(scm_sockets_that_only_hold_each_other_are_closed)
{
	struct pair p = pair_of(SOCK_STREAM);
	int witness = send_witness(p.a);
	OK(send_file(p.a, "x", p.a));
	OK(send_file(p.b, "x", p.b));
	close(p.a);
	close(p.b);
	CHECK(hangs_up(witness, PATIENCE_MS));
}

TEST(scm_listener_in_its_own_backlog_is_closed)
{
	int listener = listener_at("s", 1), client = client_of(SOCK_STREAM, "s");
	int witness = send_witness(client);
	OK(send_file(client, "x", listener));
	close(listener);
	CHECK(hangs_up(witness, PATIENCE_MS));
}

TEST(scm_cycle_that_can_still_be_received_is_kept)
{
	struct pair outer = pair_of(SOCK_DGRAM), middle = pair_of(SOCK_DGRAM), inner = pair_of(SOCK_DGRAM);
	int witness = send_witness(inner.a);
	OK(send_file(inner.a, "x", middle.b));
	OK(send_file(middle.a, "x", inner.b));
	OK(send_file(outer.a, "x", middle.b));
	close(inner.b);
	close(middle.b);
	CHECK(!hangs_up(witness, 100));
	int fd = outer.b;
	for (int depth = 0; depth < 3; depth++)
		fd = receive(fd, MSG_DONTWAIT).files[0];
	say(fd, "alive");
}

TEST(scm_long_chain_of_sockets_is_closed)
{
	struct rlimit limit;
	OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	OK(setrlimit(RLIMIT_NOFILE, &limit));
	struct pair p = pair_of(SOCK_DGRAM);
	int witness = send_witness(p.a);
	for (rlim_t i = 0; i < 3000 && i < limit.rlim_cur / 2; i++) {
		struct pair next = pair_of(SOCK_DGRAM);
		OK(send_file(next.a, "x", p.b));
		close(p.a);
		close(p.b);
		p = next;
	}
	CHECK(!hangs_up(witness, 50));
	close(p.b);
	CHECK(hangs_up(witness, PATIENCE_MS));
}

static struct ucred peer_of(int fd)
{
	struct ucred peer;
	OK(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }));
	return peer;
}

TEST(scm_peer_credentials_are_of_who_listened_and_who_connected)
{
	CHECK_EQ(peer_of(unix_socket(SOCK_STREAM)).uid, (uid_t)-1);
	int listener = listener_at("s", 1);
	pid_t child = MEANWHILE(CHECK_EQ(peer_of(client_of(SOCK_STREAM, "s")).pid, getppid()));
	int server = OK(accept(listener, NULL, NULL));
	CHECK_EQ(wait_for(child), 0);
	struct ucred peer = peer_of(server);
	CHECK(peer.pid == child && peer.uid == geteuid() && peer.gid == getegid());
	static gid_t groups[1024];
	socklen_t length = sizeof(groups);
	OK(getsockopt(server, SOL_SOCKET, SO_PEERGROUPS, groups, &length));
	CHECK_EQ(length, getgroups(0, NULL) * sizeof(gid_t));
}

TEST(scm_credentials_keep_writers_apart)
{
	struct pair p = pair_of(SOCK_STREAM);
	set_int(p.b, SO_PASSCRED, 1);
	say(p.a, "parent");
	pid_t child = MEANWHILE(say(p.a, "child"));
	CHECK_EQ(wait_for(child), 0);
	struct received got = receive(p.b, 0);
	CHECK_STR(got.text, "parent");
	CHECK(got.type == SCM_CREDENTIALS && got.credentials.pid == getpid() && got.credentials.uid == getuid());
	CHECK_EQ(receive(p.b, 0).credentials.pid, child);
}

TEST(scm_credentials_cannot_be_forged)
{
	give_up_root();
	struct pair p = pair_of(SOCK_DGRAM);
	const struct ucred own = { getpid(), getuid(), getgid() };
	const struct ucred forged[] = { { getppid(), own.uid, own.gid },
					{ own.pid, 0, own.gid },
					{ own.pid, own.uid, own.gid + 1 } };
	for (int i = 0; i < 3; i++)
		CHECK_ERRNO(send_control(p.a, "x", SCM_CREDENTIALS, &forged[i], sizeof(own)), EPERM);
	OK(send_control(p.a, "x", SCM_CREDENTIALS, &own, sizeof(own)));
	CHECK_EQ(receive(p.b, 0).length, 0);
}

TEST(scm_timestamp_is_of_the_arrival)
{
	struct pair p = pair_of(SOCK_DGRAM);
	struct timeval before, after;
	set_int(p.b, SO_TIMESTAMP, 1);
	OK(gettimeofday(&before, NULL));
	say(p.a, "x");
	OK(gettimeofday(&after, NULL));
	sleep_ms(2);
	struct received got = receive(p.b, 0);
	CHECK_EQ(got.type, SCM_TIMESTAMP);
	CHECK(!timercmp(&got.time, &before, <) && !timercmp(&got.time, &after, >));
}
