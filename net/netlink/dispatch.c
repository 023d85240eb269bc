/* Which handler serves which netlink request, and who may make it. */
#include <linux/sock_diag.h>

#include "net/netlink/internal.h"
#include "platform/base/caller.h"

/* Each kind of object has four types of request: new, delete, get and set. */
#define VERBS 4
#define VERB_GET 2

/* A NULL handler is a request that is not supported. */
static const struct object_kind {
	uint16_t first_type;
	netlink_handler *dump, *get, *change;
} kinds[] = {
	{ RTM_NEWLINK, links_dump, link_get, link_change },
	{ RTM_NEWADDR, addresses_dump, NULL, address_change },
	{ RTM_NEWROUTE, routes_dump, route_get, route_change },
	{ RTM_NEWNEIGH, neighbours_dump, NULL, neighbour_change },
};

static netlink_handler *handler_for(uint16_t type, bool dump)
{
	for (const struct object_kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
		if (kind->first_type == type - type % VERBS)
			return type % VERBS != VERB_GET ? kind->change : dump ? kind->dump : kind->get;
	return NULL;
}

static int serve_route(const struct netlink_request *request, struct reply *reply)
{
	uint16_t type = request->header.type;
	bool reads = type % VERBS == VERB_GET, dump = reads && netlink_wants_dump(request);
	if (!request->body.left)
		return 0;
	if (!reads && !cred_capable(current->cred, CAP_NET_ADMIN))
		return -EPERM;
	reply->model.flags = dump ? NLM_F_MULTI : 0;
	netlink_handler *handler = handler_for(type, dump);
	return handler ? handler(request, reply) : -EOPNOTSUPP;
}

static int serve_diag(const struct netlink_request *request, struct reply *reply)
{
	struct cursor body = request->body;
	uint8_t family;
	if (request->header.type != SOCK_DIAG_BY_FAMILY)
		return -EOPNOTSUPP;
	if (!cursor_read(&body, &family, sizeof(family)))
		return -EINVAL;
	reply->model.flags = netlink_wants_dump(request) ? NLM_F_MULTI : 0;
	if (family == AF_INET || family == AF_INET6)
		return inet_diag_serve(request, reply);
	return family == AF_UNIX ? unix_diag_serve(request, reply) : -ENOENT;
}

int netlink_serve(int protocol, const struct netlink_request *request, struct reply *reply)
{
	if (!(request->header.flags & NLM_F_REQUEST) || request->header.type < NLMSG_MIN_TYPE)
		return 0;
	return protocol == NETLINK_ROUTE ? serve_route(request, reply) : serve_diag(request, reply);
}

void rtnetlink_observe(void)
{
	network_observer = (struct network_observer){ link_announce, address_announce, route_announce };
}

bool dump_includes(const struct netlink_request *request, int family)
{
	struct cursor body = request->body;
	uint8_t wanted;
	return cursor_read(&body, &wanted, sizeof(wanted)) && (wanted == AF_UNSPEC || wanted == family);
}

int attribute_read_address(const struct attributes *attributes, int type, int family, struct ip_address *out)
{
	if (family != AF_INET && family != AF_INET6)
		return -EOPNOTSUPP;
	if (!attributes->of[type].pos)
		return 0;
	uint8_t bytes[sizeof(*out)];
	int err = attribute_read(attributes, type, bytes, ip_wire_size(ip_any(family)));
	if (err < 0)
		return err;
	*out = ip_from_wire(family, bytes);
	return ip_family(*out) == family ? 0 : -EINVAL;
}
