/* The ioctls on interfaces, which ifconfig and if_nametoindex() use. Those on addresses know only
 * IPv4, and only an interface's first address. */
#include <linux/if.h>
#include <linux/sockios.h>

#include "net/netlink/internal.h"
#include "platform/base/caller.h"

static const struct interface_address *first_address(const struct interface *interface)
{
	for_each_address(interface, entry)
		if (ip_is_v4(entry->address))
			return entry;
	return NULL;
}

static void set_address(struct abi_ifreq *request, struct ip_address address)
{
	struct abi_sockaddr_in value = { .family = AF_INET, .address = ip_to_v4(address) };
	memcpy(request->bytes, &value, sizeof(value));
}

/* Without a buffer, it gives the length that one would need. */
static int list_addresses(const struct ioctl_arg *arg)
{
	struct abi_ifconf list;
	int32_t used = 0;
	int err = ioctl_get(arg, &list, sizeof(list));
	for_each_interface(interface)
		for_each_address(interface, entry) {
			struct abi_ifreq item = { .bytes = { 0 } };
			if (err || !ip_is_v4(entry->address) ||
			    (list.buffer && list.length < used + (int32_t)sizeof(item)))
				continue;
			memcpy(item.name, interface->name, sizeof(item.name));
			set_address(&item, entry->address);
			err = list.buffer ? ioctl_put_at(arg, list.buffer + used, &item, sizeof(item)) : 0;
			used += sizeof(item);
		}
	return err ?: ioctl_put(arg, &used, sizeof(used));
}

static int get_link(struct interface *interface, uint32_t command, struct abi_ifreq *request)
{
	memset(request->bytes, 0, sizeof(request->bytes));
	if (command == SIOCGIFNAME) {
		memcpy(request->name, interface->name, sizeof(request->name));
		request->number = (int32_t)interface->index;
	} else if (command == SIOCGIFINDEX) {
		request->number = (int32_t)interface->index;
	} else if (command == SIOCGIFFLAGS) {
		request->flags = (uint16_t)link_flags(interface);
	} else if (command == SIOCGIFMTU) {
		request->number = (int32_t)interface->mtu;
	} else if (command == SIOCGIFTXQLEN) {
		request->number = LINK_QUEUE_LENGTH;
	} else if (command == SIOCGIFHWADDR) {
		request->address.family = link_hardware_type(interface);
		memcpy(request->address.bytes, &interface->mac, sizeof(interface->mac));
	}
	return 0;
}

static int get_address(struct interface *interface, uint32_t command, struct abi_ifreq *request)
{
	const struct interface_address *entry = first_address(interface);
	if (!entry)
		return -EADDRNOTAVAIL;
	if (command == SIOCGIFNETMASK)
		set_address(request, ip_mask(ip_from_v4(INADDR_BROADCAST), entry->prefix_length));
	else
		set_address(request, command == SIOCGIFBRDADDR ? entry->broadcast : entry->address);
	return 0;
}

static int change_link(struct interface *interface, uint32_t command, struct abi_ifreq *request)
{
	if (command == SIOCSIFMTU)
		return request->number < 0 ? -EINVAL : interface_set_mtu(interface, request->number);
	interface_set_up(interface, request->flags & IFF_UP);
	return 0;
}

/* The prefix length that an address had before there were masks. */
static uint8_t class_length(uint32_t address)
{
	return IN_CLASSA(address) ? 8 : IN_CLASSB(address) ? 16 : 24;
}

static int change_address(struct interface *interface, uint32_t command, struct abi_ifreq *request)
{
	const struct interface_address *old = first_address(interface);
	struct abi_sockaddr_in given;
	memcpy(&given, request->bytes, sizeof(given));
	uint32_t value = ntohl(given.address);
	struct interface_address model = { .address = ip_from_v4(given.address), .prefix_length = class_length(value) };
	if (command == SIOCSIFNETMASK) {
		if (!old)
			return -EADDRNOTAVAIL;
		model.address = old->address;
		model.prefix_length = __builtin_popcount(value);
	}
	if (given.family != AF_INET || (command == SIOCSIFNETMASK ? ~value & (~value + 1) : IN_MULTICAST(value)))
		return -EINVAL;
	int err = old ? interface_remove_address(interface, old->address) : 0;
	return err || ip_is_any(model.address) ? err : interface_add_address(interface, &model);
}

/* No link has a driver to ask. */
static int ask_driver(UNUSED struct interface *interface, UNUSED uint32_t command, UNUSED struct abi_ifreq *request)
{
	return -EOPNOTSUPP;
}

typedef int ioctl_handler(struct interface *interface, uint32_t command, struct abi_ifreq *request);

static ioctl_handler *handler_for(int family, uint32_t command)
{
	switch (command) {
	case SIOCGIFNAME:
	case SIOCGIFINDEX:
	case SIOCGIFFLAGS:
	case SIOCGIFMTU:
	case SIOCGIFTXQLEN:
	case SIOCGIFHWADDR:
	case SIOCGIFMETRIC:
	case SIOCGIFMAP:
		return get_link;
	case SIOCETHTOOL:
		return ask_driver;
	case SIOCSIFFLAGS:
	case SIOCSIFMTU:
		return change_link;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
	case SIOCGIFBRDADDR:
	case SIOCGIFNETMASK:
		return family == AF_INET ? get_address : NULL;
	case SIOCSIFADDR:
	case SIOCSIFNETMASK:
		return family == AF_INET ? change_address : NULL;
	default:
		return NULL;
	}
}

int interface_ioctl(int family, uint32_t command, const struct ioctl_arg *arg)
{
	if (command == SIOCGIFCONF)
		return list_addresses(arg);
	ioctl_handler *handler = handler_for(family, command);
	struct abi_ifreq request;
	int err = handler ? ioctl_get(arg, &request, sizeof(request)) : -ENOTTY;
	if (err)
		return err;
	bool changes = handler == change_link || handler == change_address;
	if (changes && !cred_capable(current->cred, CAP_NET_ADMIN))
		return -EPERM;
	request.name[sizeof(request.name) - 1] = '\0';
	struct interface *interface =
		command == SIOCGIFNAME ? interface_by_index(request.number) : interface_by_name(request.name);
	err = interface ? handler(interface, command, &request) : -ENODEV;
	return err || changes ? err : ioctl_put(arg, &request, sizeof(request));
}
