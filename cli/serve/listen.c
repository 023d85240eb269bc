/* Opens the sockets that the server listens on. */
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/oci/state.h"
#include "cli/serve/serve.h"
#include "cli/warden/hosts.h"
#include "platform/base/host.h"

static void remove_if_stale(const struct sockaddr_un *address)
{
	struct stat status;
	AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
	    connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 && errno == ECONNREFUSED)
		unlink(address->sun_path);
}

static struct listener listen_at_path(const char *flag, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address.sun_path))
		die("%s %s: the path is too long for a socket; choose a shorter one", flag, path);
	memcpy(address.sun_path, path, strlen(path));
	remove_if_stale(&address);
	int fd = must(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");
	if (fchmod(fd, STATE_FILE_MODE) < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		die("cannot listen at %s: %m; choose another %s", path, flag);
	return (struct listener){ fd, path, 0 };
}

static struct endpoint_address parse_place(const char *flag, const char *place)
{
	struct cursor host, port;
	struct endpoint_address at = { ip_loopback(AF_INET), 0 };
	uint64_t number;
	if (!host_split(cursor_of_text(place), &host, &port) || !decimal_parse(port, UINT16_MAX, &number) ||
	    (!starts_with(place, "localhost:") && !address_parse(host, &at.address)))
		die("%s %s: write ADDRESS:PORT, as in 127.0.0.1:7420, or a path with a slash", flag, place);
	at.port = (uint16_t)number;
	return at;
}

static void switch_on(int fd, int level, int option)
{
	setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

struct listener listener_open(const char *flag, const char *place)
{
	if (strchr(place, '/'))
		return listen_at_path(flag, place);
	struct endpoint_address at = parse_place(flag, place);
	struct host_text host = address_text(at.address);
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	if (getaddrinfo(host.text, format_string("%u", at.port), &hints, &found) != 0)
		die("%s %s is not an address of this host", flag, place);
	int fd = must(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");
	switch_on(fd, SOL_SOCKET, SO_REUSEADDR);
	switch_on(fd, SOL_SOCKET, SO_KEEPALIVE);
	switch_on(fd, IPPROTO_TCP, TCP_NODELAY);
	if (bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		die("cannot listen at %s: %m; choose another %s", place, flag);
	freeaddrinfo(found);
	/* The port is in the same place for both versions. */
	struct sockaddr_in6 bound = { 0 };
	must(getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){ sizeof(bound) }), "find the port");
	uint16_t port = ntohs(bound.sin6_port);
	return (struct listener){ fd, format_string("%s", host_port_text(host.text, port).text), port };
}

const char *listener_beside(const char *place)
{
	if (strchr(place, '/'))
		return format_string("%s.ports", place);
	struct endpoint_address at = parse_place("--listen", place);
	return format_string("%s", host_port_text(address_text(at.address).text, at.port ? at.port + 1 : 0).text);
}
