/* The addresses and the path of an IP socket. */
#include "net/egress/egress.h"
#include "net/inet/groups.h"
#include "net/inet/ports.h"
#include "net/inet/sysctl.h"
#include "platform/base/caller.h"
#include "platform/base/text.h"

/* A sockaddr_in6 may lack its scope, as in RFC 2133. */
#define SOCKADDR_IN6_MIN offsetof(struct abi_sockaddr_in6, scope)

static const struct ip_options default_options = {
	.ttl = -1,
	.hops = -1,
	.multicast_ttl = 1,
	.multicast_hops = 1,
	.multicast_loop = 1,
	.multicast_loop6 = 1,
	.multicast_all = 1,
	.multicast_all6 = 1,
	.mtu_discover = IP_PMTUDISC_WANT,
	.mtu_discover6 = IPV6_PMTUDISC_WANT,
};

void ip_socket_init(struct ip_socket *ip, const struct socket_ops *ops, int family, int type, int protocol)
{
	socket_init(&ip->socket, ops, family, type, protocol);
	ip->flow.local = ip->flow.remote = ip_any(family);
	ip->options = default_options;
	ip->owner = current->cred->fsuid;
}

void ip_socket_inherit(struct ip_socket *ip, const struct ip_socket *listener, const struct ip_flow *flow)
{
	const struct socket *model = &listener->socket;
	socket_init(&ip->socket, model->ops, model->family, model->type, model->protocol);
	ip->socket.options = model->options;
	ip->flow = *flow;
	ip->interface = listener->interface;
	ip->options = listener->options;
	ip->owner = listener->owner;
	port_share(ip, listener);
}

void ip_socket_destroy(struct ip_socket *ip)
{
	port_release(ip);
	groups_leave_all(ip);
}

static int parse(int family, const struct socket_address *address, struct ip_endpoint *out)
{
	if (address->length < (family == AF_INET ? sizeof(address->in) : SOCKADDR_IN6_MIN))
		return -EINVAL;
	if (address->family != family)
		return -EAFNOSUPPORT;
	*out = (struct ip_endpoint){
		.address = ip_from_wire(family,
					family == AF_INET ? (const void *)&address->in.address : address->in6.address),
		.port = ntohs(address->in.port),
	};
	if (ip_needs_scope(out->address) && address->length >= sizeof(address->in6))
		out->scope = address->in6.scope;
	return 0;
}

static int check_local(const struct ip_socket *ip, const struct ip_endpoint *local)
{
	struct ip_address address = local->address;
	if (ip->socket.family == AF_INET6 &&
	    (ip_is_v4(address) ? ip->options.v6_only : ip_is_multicast(address) && ip->socket.type == SOCK_STREAM))
		return -EINVAL;
	bool ours = interface_with_address(address) || interface_has_broadcast(NULL, address);
	if (ip_needs_scope(address)) {
		uint32_t scope = local->scope ?: ip->interface;
		if (!interface_by_index(scope))
			return scope ? -ENODEV : -EINVAL;
		ours = interface_find_address(interface_by_index(scope), address);
	}
	return ours || ip_is_any(address) || ip_is_multicast(address) || ip->options.free_bind ? 0 : -EADDRNOTAVAIL;
}

int ip_parse_local(const struct ip_socket *ip, const struct socket_address *address, struct ip_endpoint *out)
{
	/* Old programs leave out the family when they bind to any IPv4 address. */
	struct socket_address given = *address;
	if (ip->socket.family == AF_INET && given.family == AF_UNSPEC && given.in.address == INADDR_ANY)
		given.family = AF_INET;
	int err = parse(ip->socket.family, &given, out) ?: check_local(ip, out);
	if (err < 0)
		return err;
	bool has_ports = ip->socket.protocol != IPPROTO_ICMP && ip->socket.protocol != IPPROTO_ICMPV6;
	bool privileged = has_ports && out->port && out->port < ip_settings.unprivileged_port_start;
	return privileged && !cred_capable(current->cred, CAP_NET_BIND_SERVICE) ? -EACCES : 0;
}

int ip_parse_remote(const struct ip_socket *ip, const struct socket_address *address, struct ip_endpoint *out)
{
	/* An IPv6 socket for UDP also takes a plain IPv4 address. */
	bool plain_v4 = ip->socket.protocol == IPPROTO_UDP && address->family == AF_INET;
	int err = parse(plain_v4 ? AF_INET : ip->socket.family, address, out);
	if (err < 0)
		return err;
	struct ip_address local = ip->flow.local;
	if (ip_is_any(out->address)) {
		bool v4 = ip_is_v4(out->address) || ip_is_v4(local);
		out->address = v4 && ip_is_v4(local) && interface_with_address(local)
				       ? local
				       : ip_loopback(v4 ? AF_INET : AF_INET6);
	}
	if (ip_is_v4(out->address) && ip->options.v6_only)
		return -ENETUNREACH;
	if (!ip_is_v4(out->address) && ip_is_v4(local))
		return -EAFNOSUPPORT;
	if (ip_needs_scope(out->address) && out->scope && ip->interface && out->scope != ip->interface)
		return -EINVAL;
	return 0;
}

void ip_format(const struct ip_socket *ip, const struct ip_endpoint *endpoint, struct socket_address *out)
{
	out->family = ip->socket.family;
	out->in.port = htons(endpoint->port);
	if (ip->socket.family == AF_INET) {
		out->length = sizeof(out->in);
		out->in.address = ip_to_v4(endpoint->address);
		return;
	}
	out->length = sizeof(out->in6);
	memcpy(out->in6.address, &endpoint->address, sizeof(out->in6.address));
	out->in6.scope = ip_needs_scope(endpoint->address) ? endpoint->scope : 0;
}

void ip_socket_name(const struct ip_socket *ip, bool peer, struct socket_address *out)
{
	const struct ip_flow *flow = &ip->flow;
	struct ip_endpoint endpoint = { peer ? flow->remote : flow->local, peer ? flow->remote_port : flow->local_port,
					ip->interface };
	ip_format(ip, &endpoint, out);
}

bool ip_socket_covers(const struct ip_socket *ip, struct ip_address address)
{
	struct ip_address local = ip->flow.local;
	if (!ip_is_any(local))
		return ip_equal(local, address);
	return ip_is_v4(local) ? ip_is_v4(address) : !ip_is_v4(address) || !ip->options.v6_only;
}

bool ip_socket_matches(const struct ip_socket *ip, const struct ip_flow *flow, uint32_t interface)
{
	if (!ip_socket_covers(ip, flow->local) || (ip->interface && ip->interface != interface))
		return false;
	bool any_port =
		!ip->flow.remote_port || ip->socket.protocol == IPPROTO_ICMP || ip->socket.protocol == IPPROTO_ICMPV6;
	return !ip->connected || ip->socket.listening ||
	       (ip_equal(ip->flow.remote, flow->remote) && (any_port || ip->flow.remote_port == flow->remote_port));
}

int ip_socket_find_path(const struct ip_socket *ip, struct ip_address source, struct ip_address destination,
			uint32_t interface, struct ip_path *out)
{
	if (!interface && ip_is_multicast(destination))
		interface = ip_is_v4(destination) ? ip->options.multicast_interface : ip->options.multicast_interface6;
	int err = path_find(source, destination, interface, out);
	if (err < 0) {
		counters_for(destination)->ip.no_routes++;
		return err;
	}
	if (ip->socket.options.dont_route && !ip_equal(out->next_hop, destination))
		return -ENETUNREACH;
	if (ip->socket.type == SOCK_STREAM)
		return out->kind == PATH_BROADCAST || out->kind == PATH_MULTICAST ? -ENETUNREACH : 0;
	return out->kind == PATH_BROADCAST && !ip->socket.options.broadcast ? -EACCES : 0;
}

int ip_socket_connect(struct ip_socket *ip, const struct ip_endpoint *remote)
{
	uint32_t interface = remote->scope ?: ip->interface;
	if (ip_needs_scope(remote->address) && !interface &&
	    !(ip_is_multicast(remote->address) && ip->options.multicast_interface6))
		return -EINVAL;
	struct ip_path path;
	int err = ip_socket_find_path(ip, ip->flow.local, remote->address, interface, &path);
	if (err == 0 && ip->socket.type == SOCK_STREAM && egress_is_cut_off(&path))
		err = -ENETUNREACH;
	if (err == -ENETUNREACH)
		err = egress_without_route(ip, remote, &path);
	/* To connect a datagram socket sends nothing, and programs do it to learn their address. */
	if (err == -ENETUNREACH && ip->socket.type == SOCK_STREAM)
		egress_note_unreachable(remote);
	if (err < 0)
		return err;
	if (ip_is_any(ip->flow.local))
		ip->flow.local = path.source;
	ip->flow.remote = remote->address;
	ip->flow.remote_port = remote->port;
	ip->interface = interface;
	ip->path = path;
	return 0;
}

void ip_socket_disconnect(struct ip_socket *ip)
{
	ip->flow.remote = ip_any(ip->socket.family);
	ip->flow.remote_port = 0;
	ip->path.generation = 0;
	ip->path_is_fixed = false;
	if (!ip->address_chosen)
		ip->flow.local = ip_any(ip->socket.family);
	if (!ip->port_chosen)
		port_release(ip);
}

int ip_socket_refresh_path(struct ip_socket *ip)
{
	if (likely(path_is_current(&ip->path)) || ip->path_is_fixed)
		return 0;
	struct ip_path path;
	int err = ip_socket_find_path(ip, ip->flow.local, ip->flow.remote, ip->interface, &path);
	if (err == 0)
		ip->path = path;
	return err;
}

struct ip_marks ip_socket_marks(const struct ip_socket *ip, const struct ip_path *path)
{
	const struct ip_options *options = &ip->options;
	bool v4 = ip_is_v4(path->destination), multicast = path->kind == PATH_MULTICAST;
	int32_t discovery = v4 ? options->mtu_discover : options->mtu_discover6;
	int32_t unicast_hops = v4 ? options->ttl : options->hops;
	int32_t hops = !multicast ? unicast_hops : v4 ? options->multicast_ttl : options->multicast_hops;
	return (struct ip_marks){
		.hop_limit = hops < 0 ? 0 : max(hops, 1),
		.traffic_class = v4 ? options->tos : options->traffic_class,
		.dont_fragment = (discovery >= IP_PMTUDISC_DO && discovery != IP_PMTUDISC_OMIT) ||
				 (!v4 && options->dont_fragment6),
		.no_discovery = discovery == IP_PMTUDISC_DONT || discovery >= IP_PMTUDISC_INTERFACE,
		.host_only = multicast && !hops,
		.no_loop = !(v4 ? options->multicast_loop : options->multicast_loop6),
	};
}

static void show_end(struct text *out, int family, struct ip_address address, uint16_t port)
{
	for (size_t i = family == AF_INET ? ARRAY_SIZE(address.words) - 1 : 0; i < ARRAY_SIZE(address.words); i++)
		text_printf(out, "%08X", address.words[i]);
	text_printf(out, ":%04X", port);
}

void ip_show_flow(struct text *out, int family, const struct ip_flow *flow)
{
	show_end(out, family, flow->local, flow->local_port);
	text_puts(out, " ");
	show_end(out, family, flow->remote, flow->remote_port);
}
