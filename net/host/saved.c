/* Saves host sockets by what the host tells of them. Each comes back as a new one with the same options and address.
 * What the host had queued is lost: a connection comes back reset, and netlink reports the loss. */
#include "net/saved.h"
#include "net/host/internal.h"

/* Fits a number, and the name of a device. */
#define VALUE_MAX 16

struct value {
	uint8_t bytes[VALUE_MAX];
	uint32_t length;
};

/* To read SO_ERROR would clear it, and the others tell of the moment. */
static bool is_setting(int level, int name)
{
	return !(level == SOL_SOCKET && name == SO_ERROR) && !(level == IPPROTO_IP && name == IP_MTU) &&
	       !(level == IPPROTO_IPV6 && name == IPV6_MTU) && !(level == IPPROTO_TCP && name == TCP_INFO);
}

static bool get_value(struct socket *socket, int level, int name, struct value *out)
{
	*out = (struct value){ 0 };
	struct socket_option option = { level, name, iter_of_buffer(out->bytes, VALUE_MAX), VALUE_MAX };
	bool found = is_setting(level, name) && host_get_option(socket, &option) == 0;
	out->length = option.length;
	return found;
}

static void save_level(struct socket *socket, int level, const int *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct value value;
		if (!get_value(socket, level, names[i], &value))
			continue;
		save_begin("option");
		save_int("level", level);
		save_int("name", names[i]);
		save_bytes("value", value.bytes, value.length);
		save_end();
	}
}

#define SAVE_LEVEL(socket, level, ...) \
	save_level(socket, level, (const int[]){ __VA_ARGS__ }, sizeof((const int[]){ __VA_ARGS__ }) / sizeof(int))

static void save_address(struct socket *socket, const char *name, bool peer)
{
	struct socket_address address = { .bytes = { 0 } };
	if (socket->ops->name(socket, peer, &address) == 0 &&
	    (socket->family == AF_NETLINK ? address.nl.port : address.in.port))
		save_bytes(name, address.bytes, address.length);
}

/* One that was never connected polls as hung up, with nothing to read. */
static bool is_connection(struct socket *socket)
{
	if (socket->type != SOCK_STREAM || socket->listening)
		return false;
	return (socket->ops->poll(socket) & (POLLHUP | POLLIN | POLLERR)) != POLLHUP;
}

static void save_host(void *object)
{
	struct host_socket *self = object;
	struct socket *socket = &self->socket;
	if (self->has_joined_group)
		save_refuse("a socket of the host's network is in a multicast group; close it first");
	save_socket(socket);
	if (is_connection(socket)) {
		save_int("loss", -ECONNRESET);
		save_as_cut_off();
		return;
	}
	if (socket->family == AF_NETLINK && socket->ops->poll(socket) & POLLIN) {
		save_int("loss", -ENOBUFS);
		save_as_cut_off();
	}
	SAVE_LEVEL(socket, SOL_SOCKET, HOST_SOCKET_OPTIONS);
	SAVE_LEVEL(socket, IPPROTO_IP, HOST_IP_OPTIONS);
	SAVE_LEVEL(socket, IPPROTO_IPV6, HOST_IPV6_OPTIONS);
	SAVE_LEVEL(socket, IPPROTO_TCP, HOST_TCP_OPTIONS);
	SAVE_LEVEL(socket, IPPROTO_UDP, HOST_UDP_OPTIONS);
	SAVE_LEVEL(socket, SOL_NETLINK, HOST_NETLINK_OPTIONS);
	save_address(socket, "address", false);
	save_address(socket, "peer", true);
	if (socket->listening)
		save_uint("backlog", self->backlog);
}

/* One that has its default is left alone, since to set it may end the host's tuning. */
static void load_option(const struct record *record, struct socket *socket)
{
	int level = (int)load_int(record, "level", 0, INT32_MAX), name = (int)load_int(record, "name", 0, INT32_MAX);
	size_t length;
	const void *bytes = load_bytes(record, "value", VALUE_MAX, &length);
	LOAD_CHECK(bytes);
	struct value value;
	if (!get_value(socket, level, name, &value) || (value.length == length && !memcmp(value.bytes, bytes, length)))
		return;
	memcpy(value.bytes, bytes, length);
	if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF)) {
		/* The host doubles what it is given. */
		uint32_t size;
		memcpy(&size, value.bytes, sizeof(size));
		size /= 2;
		memcpy(value.bytes, &size, sizeof(size));
	}
	struct socket_option option = { level, name, iter_of_buffer(value.bytes, length), (uint32_t)length };
	int err = host_set_option(socket, &option);
	if (err < 0)
		load_fail("the host refuses option %d of level %d for a socket: %s", name, level, strerror(-err));
}

static bool load_address(const struct record *record, const char *name, struct socket_address *out)
{
	size_t length;
	const void *bytes = load_bytes(record, name, SOCKET_ADDRESS_MAX, &length);
	*out = (struct socket_address){ .length = (uint32_t)length, .bytes = { 0 } };
	if (bytes)
		memcpy(out->bytes, bytes, length);
	return bytes;
}

static void take_place(const struct record *record, struct socket *socket)
{
	struct socket_address own, peer;
	int err = load_address(record, "address", &own) ? socket->ops->bind(socket, &own, NULL) : 0;
	if (err == 0 && load_field(record, "backlog"))
		err = socket->ops->listen(socket, (uint32_t)load_uint(record, "backlog", SOCKET_BACKLOG_MAX));
	if (err == 0 && socket->type == SOCK_DGRAM && load_address(record, "peer", &peer))
		err = socket->ops->connect(socket, &peer, NULL);
	if (err < 0)
		load_fail("it had port %u of the host's network, and cannot have it again: %s",
			  socket->family == AF_NETLINK ? own.nl.port : ntohs(own.in.port), strerror(-err));
}

static void *create_host(const struct record *record)
{
	if (!socket_uses_host_network())
		load_fail("it has sockets of the host's network, and needs --network host");
	struct socket *socket = load_socket(record, &saved_host_socket, socket_create);
	load_each(record, "option", field)
		load_option(field, socket);
	host_option_changed(socket, SO_LINGER);
	host_option_changed(socket, SO_RCVLOWAT);
	take_place(record, socket);
	socket->error = (int)load_int(record, "loss", -SOCKET_ERROR_MAX, 0) ?: socket->error;
	return socket;
}

SAVED_SOCKET_TYPE(saved_host_socket, "host-socket", .save = save_host, .create = create_host, .finish = finish_socket);
