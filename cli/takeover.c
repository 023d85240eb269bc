/* Surveys a network namespace, and only then changes it. A keeper process, started before the first
 * change, holds the kernel's own records of what is taken and sends them back when the cli is done or gone. */
#include "cli/takeover.h"

#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/rtnetlink.h"
#include "platform/base/host.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
#define LARGEST_BUFFER (8 * MIB)
#define SMALLEST_BUFFER (256 * KIB)
/* The host doubles a size, and a socket has two buffers, so they stay within a sixteenth of the memory limit. */
#define BUFFER_SHARE 64
#define REFUSAL "--network sandbox will not take this network namespace: "
#define CURE "run Kordon in one that is made for it, with only veths beside loopback"

static struct takeover takeover;

/* What was taken, as the kernel described it. */
static struct {
	struct host_records addresses, neighbours;
	struct host_records direct_routes, gateway_routes; /* the second kind needs the first */
} taken;

static struct {
	pid_t pid, parent;
	int leash; /* it acts when this socket is shut or closed */
} keeper;

static void parse(const struct netlink_request *record, void *fixed, size_t size, struct attributes *attributes)
{
	if (netlink_parse(record, fixed, size, attributes) < 0)
		die("cannot understand the network's configuration");
}

static void read_attribute(const struct attributes *attributes, int type, void *to, size_t size)
{
	if (attribute_read(attributes, type, to, size) < 0)
		die("cannot understand the network's configuration");
}

/* Zeroed if it is absent. */
static struct ip_address read_address(const struct attributes *attributes, int type, int family)
{
	uint8_t bytes[sizeof(struct ip_address)] = { 0 };
	read_attribute(attributes, type, bytes, ip_wire_size(ip_any(family)));
	return attributes->of[type].pos ? ip_from_wire(family, bytes) : ip_any(AF_INET6);
}

static struct attributes nested(const struct attributes *attributes, int type)
{
	struct attributes inner;
	parse(&(struct netlink_request){ .body = attributes->of[type] }, NULL, 0, &inner);
	return inner;
}

static uint32_t next_slot(uint32_t *count, uint32_t most, const char *what)
{
	if (*count == most)
		die(REFUSAL "it has more than %u %s; remove some", most, what);
	return (*count)++;
}

static bool is_link(uint32_t index)
{
	for (uint32_t i = 0; i < takeover.plan.link_count; i++)
		if (takeover.plan.links[i].index == index)
			return true;
	return false;
}

static bool is_ip(int family)
{
	return family == AF_INET || family == AF_INET6;
}

static void survey_link(const struct netlink_request *record)
{
	struct ifinfomsg info;
	struct attributes attributes;
	parse(record, &info, sizeof(info), &attributes);
	if (info.ifi_flags & IFF_LOOPBACK)
		return;
	struct link_plan link = { .index = info.ifi_index };
	struct attributes details = nested(&attributes, IFLA_LINKINFO);
	char kind[INTERFACE_NAME_SIZE] = "";
	bool is_named = attribute_read_name(&attributes, IFLA_IFNAME, link.name) >= 0 &&
			attribute_read_name(&details, IFLA_INFO_KIND, kind) >= 0;
	/* Once a tunnel's module is loaded, every namespace has an idle device of it. */
	if (!(info.ifi_flags & IFF_UP) && is_listed(kind, "ipip sit gre gretap erspan vti vti6 ip6tnl ip6gre"))
		return;
	/* An engine without privilege gives a tap, which carries frames just as a veth does. */
	bool is_tap = strcmp(kind, "tun") == 0 && info.ifi_type == ARPHRD_ETHER;
	if (!is_named || (strcmp(kind, "veth") != 0 && !is_tap))
		die(REFUSAL "%s is no veth; " CURE, link.name);
	if (!(info.ifi_flags & IFF_UP))
		die(REFUSAL "%s is down; bring it up first", link.name);
	read_attribute(&attributes, IFLA_MTU, &link.mtu, sizeof(link.mtu));
	read_attribute(&attributes, IFLA_ADDRESS, &link.mac, sizeof(link.mac));
	takeover.plan.links[next_slot(&takeover.plan.link_count, LINKS_MAX, "veths")] = link;
}

/* The records are our own copies. */
static void amend(const uint8_t *place, const void *value, size_t size)
{
	memcpy((void *)place, value, size);
}

static void survey_address(const struct netlink_request *record)
{
	struct ifaddrmsg info;
	struct attributes attributes;
	parse(record, &info, sizeof(info), &attributes);
	if (!is_ip(info.ifa_family) || !is_link(info.ifa_index))
		return;
	uint32_t flags = info.ifa_flags;
	read_attribute(&attributes, IFA_FLAGS, &flags, sizeof(flags));
	struct interface_address address = {
		.address = read_address(&attributes, attributes.of[IFA_LOCAL].pos ? IFA_LOCAL : IFA_ADDRESS,
					info.ifa_family),
		.broadcast = read_address(&attributes, IFA_BROADCAST, info.ifa_family),
		.prefix_length = info.ifa_prefixlen,
		.scope = info.ifa_scope,
		.no_prefix_route = flags & IFA_F_NOPREFIXROUTE,
	};
	takeover.plan.addresses[next_slot(&takeover.plan.address_count, PLAN_ADDRESSES_MAX, "addresses")] =
		(struct address_plan){ info.ifa_index, address };
	/* It has been in use all along, so it needs no new search for duplicates, during which it would be unusable. */
	if (info.ifa_family == AF_INET6 && attributes.of[IFA_FLAGS].pos)
		amend(attributes.of[IFA_FLAGS].pos, &(uint32_t){ flags | IFA_F_NODAD }, sizeof(flags));
	APPEND(taken.addresses.items, taken.addresses.count) = *record;
}

static bool is_plain_route(const struct rtmsg *info, const struct attributes *attributes)
{
	return info->rtm_table == RT_TABLE_MAIN && !info->rtm_src_len && !info->rtm_tos &&
	       info->rtm_type != RTN_THROW && !attributes->of[RTA_MULTIPATH].pos && !attributes->of[RTA_VIA].pos &&
	       !attributes->of[RTA_ENCAP].pos && !attributes->of[RTA_NH_ID].pos;
}

static void survey_route(const struct netlink_request *record)
{
	struct rtmsg info;
	struct attributes attributes;
	parse(record, &info, sizeof(info), &attributes);
	int family = info.rtm_family;
	uint32_t interface = 0;
	read_attribute(&attributes, RTA_OIF, &interface, sizeof(interface));
	if (!is_ip(family) || info.rtm_table == RT_TABLE_LOCAL || info.rtm_flags & RTM_F_CLONED ||
	    (info.rtm_type == RTN_UNICAST && interface == LOOPBACK_INDEX))
		return;
	if (!is_plain_route(&info, &attributes))
		die(REFUSAL "it has policy or multipath routes; give it plain ones in the main table");
	struct route route = {
		.destination = info.rtm_dst_len ? read_address(&attributes, RTA_DST, family) : ip_any(family),
		.prefix_length = info.rtm_dst_len,
		.gateway = read_address(&attributes, RTA_GATEWAY, family),
		.source = read_address(&attributes, RTA_PREFSRC, family),
		.interface = is_link(interface) ? interface : 0,
		.type = info.rtm_type,
		.protocol = info.rtm_protocol,
		.scope = info.rtm_scope,
		.on_link = info.rtm_flags & RTNH_F_ONLINK,
	};
	struct attributes metrics = nested(&attributes, RTA_METRICS);
	read_attribute(&metrics, RTAX_MTU, &route.mtu, sizeof(route.mtu));
	read_attribute(&attributes, RTA_PRIORITY, &route.metric, sizeof(route.metric));
	takeover.plan.routes[next_slot(&takeover.plan.route_count, PLAN_ROUTES_MAX, "routes")] = route;
	if (!route.interface)
		return;
	info.rtm_flags &= RTNH_F_ONLINK;
	amend(record->body.pos, &info, sizeof(info));
	struct host_records *list = ip_is_any(route.gateway) ? &taken.direct_routes : &taken.gateway_routes;
	APPEND(list->items, list->count) = *record;
}

static void survey_neighbour(const struct netlink_request *record)
{
	struct ndmsg info;
	struct attributes attributes;
	parse(record, &info, sizeof(info), &attributes);
	if (!is_ip(info.ndm_family) || !is_link(info.ndm_ifindex) || info.ndm_state != NUD_PERMANENT)
		return;
	struct neighbour_plan neighbour = { info.ndm_ifindex,
					    .address = read_address(&attributes, NDA_DST, info.ndm_family) };
	read_attribute(&attributes, NDA_LLADDR, &neighbour.mac, sizeof(neighbour.mac));
	takeover.plan.neighbours[next_slot(&takeover.plan.neighbour_count, PLAN_NEIGHBOURS_MAX, "fixed neighbours")] =
		neighbour;
	APPEND(taken.neighbours.items, taken.neighbours.count) = *record;
}

static void survey(int netlink, uint16_t type, void (*note)(const struct netlink_request *record))
{
	struct host_records records = rtnetlink_dump(netlink, type);
	for (uint32_t i = 0; i < records.count; i++)
		note(&records.items[i]);
	free(records.items);
}

/* A machine that is itself a container has only a veth too. Each namespace has its own inode for this
 * file, which anyone may look at. */
static void refuse_the_machines_own(void)
{
	struct stat first, ours;
	if (getpid() != 1 && stat("/proc/1/net/dev", &first) == 0 && stat("/proc/thread-self/net/dev", &ours) == 0 &&
	    first.st_ino == ours.st_ino)
		die(REFUSAL "process 1 uses it, so it is this machine's own; " CURE);
}

static void set_option(int socket, int level, int name, int value)
{
	must(setsockopt(socket, level, name, &value, sizeof(value)), "set up a packet socket");
}

static uint64_t buffer_room = UINT64_MAX;

void network_fit_buffers(uint64_t memory_limit)
{
	buffer_room = memory_limit / BUFFER_SHARE;
}

/* In a user namespace only the host's usual bound can be had. */
static void enlarge_buffer(int socket, int forced_name, int name)
{
	int bytes = (int)min(max(buffer_room / takeover.plan.link_count, SMALLEST_BUFFER), LARGEST_BUFFER);
	if (setsockopt(socket, SOL_SOCKET, forced_name, &bytes, sizeof(int)) < 0)
		set_option(socket, SOL_SOCKET, name, bytes);
}

/* With no protocol it receives nothing until it is bound, and so nothing from other links. */
static int open_packet_socket(const struct link_plan *link)
{
	int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		die("cannot open a packet socket on %s: %m; --network sandbox needs CAP_NET_RAW and CAP_NET_ADMIN "
		    "in its network namespace",
		    link->name);
	set_option(fd, SOL_PACKET, PACKET_VNET_HDR, 1);
	set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
	enlarge_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF);
	enlarge_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF);
	struct sockaddr_ll address = { AF_PACKET, htons(ETH_P_ALL), .sll_ifindex = (int)link->index };
	must(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind a packet socket");
	return fd;
}

/* It is no failure if it is there already, if its link is gone, or if we were never allowed to take it. */
static void put_back(int netlink, const struct host_records *records, const char *what)
{
	for (const struct netlink_request *record = records->items; record != records->items + records->count;
	     record++) {
		int err = rtnetlink_order(netlink, record->header.type, NLM_F_CREATE, record);
		if (err < 0 && err != -EEXIST && err != -ENODEV && err != -EPERM)
			say("cannot give the network namespace back %s: %s", what, strerror(-err));
	}
}

static void close_all_but(const int *kept, size_t count)
{
	int highest = 0;
	for (size_t i = 0; i < count; i++)
		highest = max(highest, kept[i]);
	for (int fd = 0; fd < highest; fd++) {
		bool keep = false;
		for (size_t i = 0; i < count; i++)
			keep |= kept[i] == fd;
		if (!keep)
			close(fd);
	}
	host_call(close_range, highest + 1, UINT32_MAX, 0);
}

static _Noreturn void keep_until_released(int netlink, int lock, int leash)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	int kept[] = { STDERR_FILENO, netlink, lock, leash };
	close_all_but(kept, ARRAY_SIZE(kept));
	char byte;
	host_call(read, leash, &byte, sizeof(byte));
	put_back(netlink, &taken.addresses, "an address");
	put_back(netlink, &taken.direct_routes, "a route");
	put_back(netlink, &taken.gateway_routes, "a route");
	put_back(netlink, &taken.neighbours, "a neighbour");
	_exit(EXIT_SUCCESS);
}

static void start_keeper(int netlink, int lock)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "create a socket");
	pid_t pid = must(fork(), "start the network's keeper");
	if (pid == 0)
		keep_until_released(netlink, lock, ends[0]);
	close(ends[0]);
	keeper.pid = pid;
	keeper.parent = getpid();
	keeper.leash = ends[1];
	atexit(network_give_back);
}

void network_give_back(void)
{
	if (keeper.parent != getpid())
		return;
	keeper.parent = 0;
	shutdown(keeper.leash, SHUT_WR);
	reap_child(keeper.pid);
	close(keeper.leash);
}

/* Some are gone already, along with others. */
static void remove_all(int netlink, uint16_t type, const struct host_records *records)
{
	for (uint32_t i = 0; i < records->count; i++) {
		int err = rtnetlink_order(netlink, type, 0, &records->items[i]);
		if (err < 0 && err != -ESRCH && err != -EADDRNOTAVAIL)
			die("cannot take the network namespace's addresses: %s; --network sandbox needs CAP_NET_ADMIN "
			    "there",
			    strerror(-err));
	}
}

static void take_current(void)
{
	AUTO_CLOSE int netlink = rtnetlink_open();
	survey(netlink, RTM_GETLINK, survey_link);
	if (!takeover.plan.link_count)
		return;
	refuse_the_machines_own();
	AUTO_CLOSE int lock = must(open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC), "open the network namespace");
	if (flock(lock, LOCK_EX | LOCK_NB) < 0)
		die(REFUSAL "another sandbox has it; give each its own");
	survey(netlink, RTM_GETADDR, survey_address);
	survey(netlink, RTM_GETROUTE, survey_route);
	survey(netlink, RTM_GETNEIGH, survey_neighbour);
	for (uint32_t i = 0; i < takeover.plan.link_count; i++)
		takeover.sockets[i] = open_packet_socket(&takeover.plan.links[i]);

	start_keeper(netlink, lock);
	remove_all(netlink, RTM_DELROUTE, &taken.gateway_routes);
	remove_all(netlink, RTM_DELROUTE, &taken.direct_routes);
	remove_all(netlink, RTM_DELADDR, &taken.addresses);
}

const struct takeover *network_take(const char *path)
{
	if (!path) {
		take_current();
		return &takeover;
	}
	AUTO_CLOSE int home = must(open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC), "open the network namespace");
	AUTO_CLOSE int target = open(path, O_RDONLY | O_CLOEXEC);
	if (target < 0 || setns(target, CLONE_NEWNET) < 0)
		die("cannot enter the network namespace %s: %m", path);
	take_current();
	must(setns(home, CLONE_NEWNET), "leave the network namespace");
	return &takeover;
}
