/* The address families that a guest can use. */
#include "net/host/host.h"
#include "net/inet/socket.h"
#include "net/netlink/netlink.h"
#include "net/unix/unix.h"

/* The first numbers that Linux has given no family and no type. */
#define FAMILY_LIMIT 46
#define TYPE_LIMIT 11

static socket_creator *creators[FAMILY_LIMIT] = {
	[AF_UNIX] = unix_create,
	[AF_INET] = inet_create,
	[AF_INET6] = inet_create,
	[AF_NETLINK] = netlink_create,
};

static bool on_host_network;

void socket_use_host_network(void)
{
	on_host_network = true;
	creators[AF_INET] = creators[AF_INET6] = creators[AF_NETLINK] = host_socket_create;
}

bool socket_uses_host_network(void)
{
	return on_host_network;
}

int socket_create(int family, int type, int protocol, struct socket **out)
{
	if (family < 0 || family >= FAMILY_LIMIT)
		return -EAFNOSUPPORT;
	if (type < 0 || type >= TYPE_LIMIT)
		return -EINVAL;
	return creators[family] ? creators[family](family, type, protocol, out) : -EAFNOSUPPORT;
}

int network_ioctl(int family, uint32_t command, const struct ioctl_arg *arg)
{
	return on_host_network ? host_interface_ioctl(command, arg) : interface_ioctl(family, command, arg);
}
