/* Netlink sockets: their ports and groups, sending requests and receiving answers. */
#include "net/datagram.h"
#include "net/netlink/internal.h"
#include "net/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"

#define GROUPS_MAX 64
/* Linux keeps this much of the send buffer back from the largest message. */
#define SEND_RESERVE 32
/* A process's first socket gets its id as the port. Others get high numbers, from here down. */
#define FIRST_SPARE_PORT ((uint32_t)-4096)

struct netlink_socket {
	struct socket socket;
	struct tree_node port_node; /* once bound */
	uint32_t port;
	struct list member_node; /* while it is in a group */
	uint64_t groups; /* bit 0 is group 1 */
	struct datagram_queue queue;
	/* No answer ever quotes a request's body or explains an error, so the last two change nothing. */
	bool wants_group, hides_loss, capped_acks, extended_acks;
};

struct netlink_datagram {
	struct datagram datagram;
	uint32_t group;
};

static struct tree ports; /* by protocol and port */
static struct list members; /* of route groups, the only ones that are sent anything */

static struct netlink_socket *netlink_of(struct socket *socket)
{
	return container_of(socket, struct netlink_socket, socket);
}

static uint64_t group_bit(uint32_t group)
{
	return group ? (uint64_t)1 << (group - 1) : 0;
}

static bool is_full(const struct netlink_socket *self)
{
	return self->queue.cost >= self->socket.options.receive_buffer;
}

static void report_loss(struct netlink_socket *self)
{
	if (!self->hides_loss)
		socket_set_error(&self->socket, -ENOBUFS);
}

/* An answer may pass the receive buffer, since none is begun while that is full. */
void netlink_deliver(struct socket *socket, uint32_t group, const void *bytes, size_t length)
{
	struct netlink_socket *self = netlink_of(socket);
	struct netlink_datagram *new = group &&is_full(self) ? NULL : datagram_new(sizeof(*new), length);
	if (!new) {
		report_loss(self);
		return;
	}
	new->group = group;
	memcpy(new->datagram.bytes, bytes, length);
	datagram_append(socket, &self->queue, &new->datagram);
}

void netlink_notify(struct socket *socket, const void *bytes, size_t length)
{
	/* One of the host's has no queue here. */
	if (socket->ops->saved != &saved_netlink_socket)
		return;
	if (is_full(netlink_of(socket)))
		report_loss(netlink_of(socket));
	else
		netlink_deliver(socket, 0, bytes, length);
}

void netlink_broadcast(uint32_t group, const void *bytes, size_t length)
{
	list_for_each(&members, struct netlink_socket, self, member_node)
		if (self->groups & group_bit(group))
			netlink_deliver(&self->socket, group, bytes, length);
}

static void set_groups(struct netlink_socket *self, uint64_t groups)
{
	self->groups = groups;
	list_remove(&self->member_node);
	if (groups && self->socket.protocol == NETLINK_ROUTE) {
		list_append(&members, &self->member_node);
		rtnetlink_observe();
	}
}

static bool take_port(struct netlink_socket *self, uint32_t port)
{
	uint64_t key = (uint64_t)self->socket.protocol << 32 | port;
	if (!port || tree_find(&ports, key))
		return false;
	tree_insert(&ports, &self->port_node, key);
	self->port = port;
	return true;
}

static void take_any_port(struct netlink_socket *self)
{
	static uint32_t spare = FIRST_SPARE_PORT;
	if (self->port || take_port(self, caller_ops->ids().pid))
		return;
	while (!take_port(self, spare--))
		;
}

static int check_address(const struct socket_address *address)
{
	return address->length < sizeof(address->nl) || address->family != AF_NETLINK ? -EINVAL : 0;
}

static int netlink_bind(struct socket *socket, const struct socket_address *address, UNUSED const struct fs_context *fs)
{
	struct netlink_socket *self = netlink_of(socket);
	if (check_address(address) < 0 || (self->port && address->nl.port != self->port))
		return -EINVAL;
	if (!self->port && address->nl.port && !take_port(self, address->nl.port))
		return -EADDRINUSE;
	take_any_port(self);
	set_groups(self, (self->groups & ~(uint64_t)UINT32_MAX) | address->nl.groups);
	return 0;
}

static int check_destination(const struct socket_address *address)
{
	int err = check_address(address);
	if (err < 0 || (!address->nl.port && !address->nl.groups))
		return err;
	return cred_capable(current->cred, CAP_NET_ADMIN) ? -EOPNOTSUPP : -EPERM;
}

static int netlink_connect(struct socket *socket, const struct socket_address *address,
			   UNUSED const struct fs_context *fs)
{
	if (address->length >= sizeof(address->family) && address->family == AF_UNSPEC)
		return 0;
	int err = check_destination(address);
	if (err == 0)
		take_any_port(netlink_of(socket));
	return err;
}

static void fill_address(struct socket_address *out, uint32_t port, uint64_t groups)
{
	out->length = sizeof(out->nl);
	out->nl = (struct abi_sockaddr_nl){ .family = AF_NETLINK, .port = port, .groups = (uint32_t)groups };
}

static int netlink_name(struct socket *socket, bool peer, struct socket_address *out)
{
	const struct netlink_socket *self = netlink_of(socket);
	fill_address(out, peer ? 0 : self->port, peer ? 0 : self->groups);
	return 0;
}

/* Lets other tasks in between requests, of which there may be very many. */
static void serve_all(struct netlink_socket *self, struct cursor requests)
{
	for (struct netlink_request request; !current->killed && netlink_next(&requests, &request);) {
		if (is_full(self)) {
			report_loss(self);
			return;
		}
		reply_to(&self->socket, self->port, &request);
		if (requests.left) {
			kernel_unlock();
			kernel_lock();
		}
	}
}

static int64_t netlink_send(struct socket *socket, struct message *message)
{
	struct netlink_socket *self = netlink_of(socket);
	size_t length = message->data->left;
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (!length)
		return -ENODATA;
	int err = message->address && message->address->length ? check_destination(message->address) : 0;
	if (err < 0)
		return err;
	take_any_port(self);
	if (length > socket->options.send_buffer - SEND_RESERVE)
		return -EMSGSIZE;
	AUTO_FREE uint8_t *bytes = kalloc_buffer(length);
	err = bytes ? iter_get_all(message->data, bytes, length) : -ENOBUFS;
	if (err < 0)
		return err;
	serve_all(self, (struct cursor){ bytes, length });
	return (int64_t)length;
}

static int64_t netlink_receive(struct socket *socket, struct message *message)
{
	struct netlink_socket *self = netlink_of(socket);
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	struct datagram *datagram = datagram_first(&self->queue);
	if (socket->error || !datagram)
		return socket_take_error(socket) ?: -EAGAIN;
	uint32_t group = container_of(datagram, struct netlink_datagram, datagram)->group;
	int64_t count = datagram_copy_out(socket, &self->queue, datagram, 0, message);
	if (message->address)
		fill_address(message->address, 0, group_bit(group));
	if (self->wants_group)
		control_put(message, SOL_NETLINK, NETLINK_PKTINFO, &group, sizeof(group));
	/* The kernel's own are all zero. */
	message->has_credentials = socket->options.pass_credentials;
	if (!(message->flags & MSG_PEEK)) {
		datagram_remove(&self->queue, datagram);
		kfree(datagram);
	}
	return count;
}

static uint32_t netlink_poll(struct socket *socket)
{
	return socket_poll_state(socket) | POLL_WRITABLE | POLLWRBAND |
	       (netlink_of(socket)->queue.count ? POLL_READABLE : 0);
}

static bool *switch_of(struct netlink_socket *self, int name)
{
	switch (name) {
	case NETLINK_PKTINFO:
		return &self->wants_group;
	case NETLINK_NO_ENOBUFS:
		return &self->hides_loss;
	case NETLINK_CAP_ACK:
		return &self->capped_acks;
	case NETLINK_EXT_ACK:
		return &self->extended_acks;
	default:
		return NULL;
	}
}

static int netlink_get_option(struct socket *socket, struct socket_option *option)
{
	struct netlink_socket *self = netlink_of(socket);
	if (option->level != SOL_NETLINK)
		return -ENOPROTOOPT;
	if (option->name == NETLINK_LIST_MEMBERSHIPS) {
		int err = option_write(option, &self->groups, sizeof(self->groups));
		option->length = sizeof(self->groups);
		return err;
	}
	const bool *on = switch_of(self, option->name);
	return on ? option_write_int(option, *on) : -ENOPROTOOPT;
}

static int netlink_set_option(struct socket *socket, const struct socket_option *option)
{
	struct netlink_socket *self = netlink_of(socket);
	bool *on = switch_of(self, option->name);
	bool joins = option->name == NETLINK_ADD_MEMBERSHIP;
	if (option->level != SOL_NETLINK || !(on || joins || option->name == NETLINK_DROP_MEMBERSHIP))
		return -ENOPROTOOPT;
	int32_t value;
	int err = option_read_int(option, &value);
	if (err < 0)
		return err;
	if (on)
		*on = value;
	else if (value < 1 || value > GROUPS_MAX)
		return -EINVAL;
	else
		set_groups(self, joins ? self->groups | group_bit(value) : self->groups & ~group_bit(value));
	return 0;
}

static void netlink_release(struct socket *socket)
{
	struct netlink_socket *self = netlink_of(socket);
	if (self->port)
		tree_remove(&ports, &self->port_node);
	list_remove(&self->member_node);
	datagram_queue_clear(&self->queue);
	kfree(self);
}

static const struct saved_member netlink_members[] = {
	SAVED_NUMBER("groups", struct netlink_socket, groups),
	SAVED_NUMBER("wants-group", struct netlink_socket, wants_group),
	SAVED_NUMBER("hides-loss", struct netlink_socket, hides_loss),
	SAVED_NUMBER("capped-acks", struct netlink_socket, capped_acks),
	SAVED_NUMBER("extended-acks", struct netlink_socket, extended_acks),
	{ 0 },
};

static void save_netlink(void *object)
{
	const struct netlink_socket *self = object;
	save_socket(&self->socket);
	save_members(netlink_members, self);
	save_uint("port", self->port);
	list_for_each(&self->queue.datagrams, struct netlink_datagram, queued, datagram.node) {
		save_begin("datagram");
		save_datagram(&queued->datagram);
		save_uint("group", queued->group);
		save_end();
	}
}

static void *create_netlink(const struct record *record)
{
	struct netlink_socket *self = netlink_of(load_socket(record, &saved_netlink_socket, netlink_create));
	uint32_t port = (uint32_t)load_uint(record, "port", UINT32_MAX);
	LOAD_CHECK(self->socket.family == AF_NETLINK && (!port || take_port(self, port)));
	load_members(record, netlink_members, self);
	set_groups(self, self->groups);
	load_each(record, "datagram", field) {
		struct netlink_datagram *queued = load_datagram(field, &self->queue, sizeof(*queued));
		queued->group = (uint32_t)load_uint(field, "group", GROUPS_MAX);
	}
	return self;
}

SAVED_SOCKET_TYPE(saved_netlink_socket, "netlink-socket", .save = save_netlink, .create = create_netlink,
		  .finish = finish_socket);

static const struct socket_ops netlink_ops = {
	.saved = &saved_netlink_socket,
	.bind = netlink_bind,
	.connect = netlink_connect,
	.name = netlink_name,
	.send = netlink_send,
	.receive = netlink_receive,
	.poll = netlink_poll,
	.get_option = netlink_get_option,
	.set_option = netlink_set_option,
	.release = netlink_release,
};

int netlink_create(int family, int type, int protocol, struct socket **out)
{
	if (type != SOCK_RAW && type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (protocol != NETLINK_ROUTE && protocol != NETLINK_SOCK_DIAG)
		return -EPROTONOSUPPORT;
	struct netlink_socket *self = kalloc(sizeof(*self));
	if (!self)
		return -ENOMEM;
	socket_init(&self->socket, &netlink_ops, family, type, protocol);
	*out = &self->socket;
	return 0;
}
