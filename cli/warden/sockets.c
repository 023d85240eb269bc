/* The host's sockets and their addresses. */
#include <unistd.h>

#include "cli/warden/network.h"

struct host_address host_address_of(struct endpoint_address endpoint)
{
	struct host_address out = { sizeof(out.in6), .in6 = { AF_INET6, .sin6_port = htons(endpoint.port) } };
	if (ip_is_v4(endpoint.address))
		return (struct host_address){
			sizeof(out.in), .in = { AF_INET, htons(endpoint.port), { ip_to_v4(endpoint.address) }, { 0 } }
		};
	memcpy(&out.in6.sin6_addr, &endpoint.address, sizeof(out.in6.sin6_addr));
	return out;
}

struct endpoint_address endpoint_address_of(const struct host_address *address)
{
	int family = address->any.sa_family;
	const void *bytes = family == AF_INET ? (const void *)&address->in.sin_addr : &address->in6.sin6_addr;
	return (struct endpoint_address){ ip_from_wire(family, bytes), ntohs(address->in.sin_port) };
}

int socket_dial(struct endpoint_address to, int type)
{
	struct host_address address = host_address_of(to);
	int fd = socket(address.any.sa_family, type | SOCKET_FLAGS, 0);
	if (fd < 0)
		return errno == EAFNOSUPPORT ? -ENETUNREACH : -ENOBUFS;
	if (connect(fd, &address.any, address.length) == 0 || errno == EINPROGRESS)
		return fd;
	/* The host's own refusal is not to pass for a denial. */
	int err = errno == DENIED_ERROR ? -EPERM : -errno;
	close(fd);
	return err;
}

void socket_switch_on(int fd, int level, int option)
{
	setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

void socket_abort(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
	close(fd);
}
