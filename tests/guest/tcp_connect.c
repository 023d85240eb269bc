/* Opening TCP connections: binding, listening, connecting and accepting. */
#include "tests/guest/tcp.h"

#define LOCAL "127.0.0.1"

static const char *peer_of(int fd)
{
	static char text[INET6_ADDRSTRLEN];
	union tcp_address address = { 0 };
	OK(getpeername(fd, &address.any, &(socklen_t){ sizeof(address) }));
	void *bytes = address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
	return inet_ntop(address.any.sa_family, bytes, text, sizeof(text));
}

TEST(a_new_socket_is_not_connected)
{
	int fd = tcp_socket(AF_INET, 0);
	union tcp_address address;
	CHECK_EQ(get_int(fd, SO_PROTOCOL), IPPROTO_TCP);
	CHECK_EQ(events_of(fd), POLLOUT | POLLHUP);
	CHECK_EQ(tcp_port(fd), 0);
	CHECK_ERRNO(recv(fd, &address, 1, 0), ENOTCONN);
	CHECK_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_ERRNO(accept(fd, NULL, NULL), EINVAL);
	CHECK_ERRNO(getpeername(fd, &address.any, &(socklen_t){ sizeof(address) }), ENOTCONN);
	CHECK_ERRNO(shutdown(fd, SHUT_RDWR), ENOTCONN);
}

TEST(accept_names_the_client_and_keeps_the_order)
{
	int listener = tcp_listener(LOCAL, 8);
	CHECK_EQ(events_of(listener), 0);
	int clients[] = { tcp_client(listener), tcp_client(listener) };
	for (int i = 0; i < 2; i++) {
		union tcp_address address = { 0 };
		socklen_t length = sizeof(address);
		await_events(listener, POLLIN);
		int server = OK(accept(listener, &address.any, &length));
		CHECK_EQ(length, sizeof(address.v4));
		CHECK_EQ(ntohs(address.v4.sin_port), tcp_port(clients[i]));
		CHECK_EQ(tcp_port(server), tcp_port(listener));
		CHECK_STR(peer_of(server), LOCAL);
	}
	CHECK_EQ(events_of(listener), 0);
}

TEST(ipv6_connects)
{
	int listener = tcp_listener("::1", 1), client = tcp_socket(AF_INET6, 0);
	OK(tcp_connect(client, "::1", tcp_port(listener)));
	int server = OK(accept(listener, NULL, NULL));
	say(client, "six");
	CHECK_STR(HEAR(server), "six");
	CHECK_STR(peer_of(server), "::1");
}

TEST(ipv6_sockets_speak_ipv4_through_mapped_addresses)
{
	int listener = tcp_listener("::ffff:" LOCAL, 2), mapped = tcp_socket(AF_INET6, 0);
	tcp_client(listener);
	CHECK_STR(peer_of(OK(accept(listener, NULL, NULL))), "::ffff:" LOCAL);
	OK(tcp_connect(mapped, "::ffff:" LOCAL, tcp_port(listener)));
	CHECK_STR(peer_of(mapped), "::ffff:" LOCAL);
}

TEST(a_refused_socket_can_try_again)
{
	int server = tcp_bound(LOCAL), client = tcp_socket(AF_INET, 0);
	CHECK_ERRNO(tcp_connect(client, LOCAL, tcp_port(server)), ECONNREFUSED);
	OK(listen(server, 1));
	OK(tcp_connect(client, LOCAL, tcp_port(server)));
	CHECK_ERRNO(tcp_connect(client, LOCAL, tcp_port(server)), EISCONN);
	CHECK_ERRNO(listen(client, 1), EINVAL);
	CHECK_ERRNO(tcp_bind(client, LOCAL, 0), EINVAL);
	CHECK_ERRNO(tcp_connect(server, LOCAL, tcp_port(client)), EISCONN);
}

TEST(a_nonblocking_connect_reports_success_once)
{
	int port = tcp_port(tcp_listener(LOCAL, 1)), client = tcp_socket(AF_INET, SOCK_NONBLOCK);
	CHECK_ERRNO(tcp_connect(client, LOCAL, port), EINPROGRESS);
	await_events(client, POLLOUT);
	CHECK_EQ(events_of(client), POLLOUT);
	CHECK_EQ(get_int(client, SO_ERROR), 0);
	OK(tcp_connect(client, LOCAL, port));
	CHECK_ERRNO(tcp_connect(client, LOCAL, port), EISCONN);
}

TEST(a_nonblocking_connect_reports_refusal_once)
{
	int port = tcp_port(tcp_bound(LOCAL)), client = tcp_socket(AF_INET, SOCK_NONBLOCK);
	CHECK_ERRNO(tcp_connect(client, LOCAL, port), EINPROGRESS);
	await_events(client, POLLOUT);
	CHECK_EQ(events_of(client), POLLIN | POLLOUT | POLLERR | POLLHUP | POLLRDHUP);
	CHECK_EQ(get_int(client, SO_ERROR), ECONNREFUSED);
	CHECK_ERRNO(tcp_connect(client, LOCAL, port), ECONNABORTED);
	CHECK_ERRNO(tcp_connect(client, LOCAL, port), EINPROGRESS);
	await_events(client, POLLOUT);
	CHECK_ERRNO(tcp_connect(client, LOCAL, port), ECONNREFUSED);
}

TEST(a_full_backlog_delays_a_connection_until_there_is_room)
{
	int listener = tcp_listener(LOCAL, 1), late = tcp_socket(AF_INET, SOCK_NONBLOCK);
	tcp_client(listener);
	tcp_client(listener);
	AWAIT(tcp_info_of(listener).tcpi_unacked == 2);
	CHECK_ERRNO(tcp_connect(late, LOCAL, tcp_port(listener)), EINPROGRESS);
	CHECK_ERRNO(tcp_connect(late, LOCAL, tcp_port(listener)), EALREADY);
	CHECK_ERRNO(send(late, "x", 1, 0), EAGAIN);
	CHECK_EQ(events_of(late), 0);
	OK(accept(listener, NULL, NULL));
	await_events(late, POLLOUT);
	CHECK_EQ(get_int(late, SO_ERROR), 0);
}

TEST(the_user_timeout_ends_a_connect_that_gets_no_answer)
{
	int listener = tcp_listener(LOCAL, 0), late = tcp_socket(AF_INET, 0);
	tcp_client(listener);
	await_events(listener, POLLIN);
	OK(tcp_set(late, TCP_USER_TIMEOUT, 100));
	CHECK_ERRNO(tcp_connect(late, LOCAL, tcp_port(listener)), ETIMEDOUT);
}

TEST(closing_a_listener_resets_those_that_wait)
{
	int listener = tcp_listener(LOCAL, 4), client = tcp_client(listener);
	await_events(listener, POLLIN);
	OK(close(listener));
	CHECK_ERRNO(read(client, &(char){ 0 }, 1), ECONNRESET);
}

TEST(shutting_a_listener_ends_a_blocked_accept)
{
	int listener = tcp_listener(LOCAL, 4);
	pid_t child = MEANWHILE(OK(shutdown(listener, SHUT_RD)));
	CHECK_ERRNO(accept(listener, NULL, NULL), EINVAL);
	CHECK_EQ(wait_for(child), 0);
	CHECK_EQ(get_int(listener, SO_ACCEPTCONN), 0);
}

TEST(connecting_to_no_family_resets_the_connection)
{
	struct pair pair = tcp_pair();
	OK(connect(pair.a, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)));
	CHECK_ERRNO(read(pair.b, &(char){ 0 }, 1), ECONNRESET);
	OK(tcp_connect(pair.a, LOCAL, tcp_port(tcp_listener(LOCAL, 1))));
}

TEST(a_socket_can_connect_to_itself)
{
	int fd = tcp_bound(LOCAL);
	OK(tcp_connect(fd, LOCAL, tcp_port(fd)));
	say(fd, "echo");
	CHECK_STR(HEAR(fd), "echo");
}

TEST(a_deferred_accept_waits_for_data)
{
	int listener = tcp_listener(LOCAL, 4);
	OK(tcp_set(listener, TCP_DEFER_ACCEPT, 20));
	CHECK_EQ(tcp_get(listener, TCP_DEFER_ACCEPT), 31);
	int client = tcp_client(listener);
	sleep_ms(SETTLE_MS);
	CHECK_EQ(events_of(listener), 0);
	say(client, "request");
	CHECK_STR(HEAR(OK(accept(listener, NULL, NULL))), "request");
}

static int listener_with(int option, int port)
{
	int fd = tcp_socket(AF_INET, SOCK_NONBLOCK);
	set_int(fd, option, 1);
	OK(tcp_bind(fd, LOCAL, port));
	OK(listen(fd, 64));
	return fd;
}

TEST(time_wait_holds_the_port_against_all_but_reuseaddr)
{
	int listener = listener_with(SO_REUSEADDR, 0), port = tcp_port(listener), client = tcp_client(listener);
	await_events(listener, POLLIN);
	OK(close(OK(accept(listener, NULL, NULL))));
	CHECK_STR(HEAR(client), "");
	OK(close(client));
	OK(close(listener));
	CHECK_ERRNO(tcp_bind(tcp_socket(AF_INET, 0), LOCAL, port), EADDRINUSE);
	tcp_client(listener_with(SO_REUSEADDR, port));
}

TEST(reuseport_spreads_connections_over_the_listeners)
{
	int first = listener_with(SO_REUSEPORT, 0), second = listener_with(SO_REUSEPORT, tcp_port(first));
	for (int i = 0; i < 40; i++)
		tcp_client(first);
	await_events(first, POLLIN);
	await_events(second, POLLIN);
}

TEST(an_accepted_socket_inherits_options_but_not_flags)
{
	int listener = listener_with(SO_KEEPALIVE, 0);
	OK(tcp_set(listener, TCP_NODELAY, 1));
	OK(tcp_set(listener, TCP_KEEPIDLE, 77));
	tcp_client(listener);
	await_events(listener, POLLIN);
	int server = OK(accept(listener, NULL, NULL));
	CHECK(get_int(server, SO_KEEPALIVE) && tcp_get(server, TCP_NODELAY));
	CHECK_EQ(tcp_get(server, TCP_KEEPIDLE), 77);
	CHECK_EQ(get_int(server, SO_ACCEPTCONN), 0);
	CHECK_EQ(fcntl(server, F_GETFL) & O_NONBLOCK, 0);
}

TEST(proc_lists_listeners_and_connections)
{
	int listener = tcp_listener(LOCAL, 1), client = tcp_client(listener);
	char listening[64], connected[80];
	snprintf(listening, sizeof(listening), "0100007F:%04X 00000000:0000 0A", tcp_port(listener));
	snprintf(connected, sizeof(connected), "0100007F:%04X 0100007F:%04X 01 00000000:00000003", tcp_port(listener),
		 tcp_port(client));
	say(client, "abc");
	await_events(OK(accept(listener, NULL, NULL)), POLLIN);
	FILE *table = fopen("/proc/net/tcp", "r");
	CHECK(table != NULL);
	int found = 0;
	for (char line[256]; fgets(line, sizeof(line), table);)
		found |= strstr(line, listening) ? 1 : strstr(line, connected) ? 2 : 0;
	CHECK_EQ(fclose(table), 0);
	CHECK_EQ(found, 3);
}
