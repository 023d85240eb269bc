/* The options and ioctls of host sockets. */
#include "net/host/internal.h"
#include "net/netlink/abi.h"
#include "platform/base/alloc.h"

#define VALUE_MAX 512
#define ADDRESSES_MAX 1024

static bool is_passed_on(const struct socket_option *option)
{
	switch (option->level) {
	case SOL_SOCKET:
		return IS_ONE_OF(option->name, HOST_SOCKET_OPTIONS);
	case IPPROTO_IP:
		return IS_ONE_OF(option->name, HOST_IP_OPTIONS);
	case IPPROTO_IPV6:
		return IS_ONE_OF(option->name, HOST_IPV6_OPTIONS);
	case IPPROTO_TCP:
		return IS_ONE_OF(option->name, HOST_TCP_OPTIONS);
	case IPPROTO_UDP:
		return IS_ONE_OF(option->name, HOST_UDP_OPTIONS);
	case SOL_NETLINK:
		return IS_ONE_OF(option->name, HOST_NETLINK_OPTIONS);
	default:
		return false;
	}
}

int host_get_option(struct socket *socket, struct socket_option *option)
{
	if (!is_passed_on(option) || (option->level == SOL_SOCKET && option->name == SO_ERROR && socket->error))
		return -ENOPROTOOPT;
	uint8_t value[VALUE_MAX] = { 0 };
	uint32_t length = min(option->length, (uint32_t)sizeof(value));
	int err = (int)host_call(getsockopt, host_fd(socket), option->level, option->name, value, &length);
	return err ?: option_write(option, value, min(length, (uint32_t)sizeof(value)));
}

int host_set_option(struct socket *socket, const struct socket_option *option)
{
	if (!is_passed_on(option))
		return -ENOPROTOOPT;
	if ((option->level == IPPROTO_IP && option->name == IP_ADD_MEMBERSHIP) ||
	    (option->level == IPPROTO_IPV6 && option->name == IPV6_JOIN_GROUP))
		container_of(socket, struct host_socket, socket)->has_joined_group = true;
	uint8_t value[VALUE_MAX];
	uint32_t length = min(option->length, (uint32_t)sizeof(value));
	return option_read(option, value, length)
		       ?: (int)host_call(setsockopt, host_fd(socket), option->level, option->name, value, length);
}

void host_option_changed(struct socket *socket, int name)
{
	const struct socket_options *options = &socket->options;
	/* A lingering close would block the sentry, so the host is told only of one that resets. */
	struct linger reset = { .l_onoff = options->linger && !options->linger_seconds };
	if (name == SO_LINGER)
		host_call(setsockopt, host_fd(socket), SOL_SOCKET, name, &reset, sizeof(reset));
	else if (name == SO_RCVLOWAT)
		host_call(setsockopt, host_fd(socket), SOL_SOCKET, name, &options->receive_low_water, sizeof(uint32_t));
}

static int list_addresses(int fd, const struct ioctl_arg *arg)
{
	struct abi_ifconf wanted;
	int err = ioctl_get(arg, &wanted, sizeof(wanted));
	if (err < 0)
		return err;
	int32_t room = min(max(wanted.length, 0), (int32_t)(ADDRESSES_MAX * sizeof(struct abi_ifreq)));
	AUTO_FREE void *list = kalloc(room);
	if (!list)
		return -ENOMEM;
	struct abi_ifconf got = { .length = room, .buffer = wanted.buffer ? (uintptr_t)list : 0 };
	err = (int)host_call(ioctl, fd, SIOCGIFCONF, &got);
	if (err == 0 && wanted.buffer)
		err = ioctl_put_at(arg, wanted.buffer, list, got.length);
	return err ?: ioctl_put(arg, &got.length, sizeof(got.length));
}

static int pass_ioctl(int fd, uint32_t command, const struct ioctl_arg *arg)
{
	if (command == SIOCGIFCONF)
		return list_addresses(fd, arg);
	if (IS_ONE_OF(command, HOST_COUNT_IOCTLS)) {
		int32_t count = 0;
		return (int)host_call(ioctl, fd, command, &count) ?: ioctl_put(arg, &count, sizeof(count));
	}
	if (!IS_ONE_OF(command, HOST_INTERFACE_IOCTLS))
		return command == SIOCETHTOOL ? -EOPNOTSUPP : -ENOTTY;
	struct abi_ifreq request;
	return ioctl_get(arg, &request, sizeof(request))
		       ?: (int)host_call(ioctl, fd, command, &request) ?: ioctl_put(arg, &request, sizeof(request));
}

int64_t host_ioctl(struct socket *socket, uint32_t command, const struct ioctl_arg *arg)
{
	return pass_ioctl(host_fd(socket), command, arg);
}

int host_interface_ioctl(uint32_t command, const struct ioctl_arg *arg)
{
	if (!IS_ONE_OF(command, SIOCGIFCONF, HOST_INTERFACE_IOCTLS))
		return command == SIOCETHTOOL ? -EOPNOTSUPP : -ENOTTY;
	AUTO_CLOSE int fd = (int)host_call(socket, AF_INET, SOCK_DGRAM | HOST_SOCKET_FLAGS, 0);
	return fd < 0 ? fd : pass_ioctl(fd, command, arg);
}
