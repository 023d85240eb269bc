/* Saves what all sockets have in common, and the network as a whole. */
#include "net/saved.h"

#include "net/egress/names.h"
#include "net/inet/saved.h"
#include "net/tcp/tcp.h"
#include "platform/base/alloc.h"

#define OPTION(name, member) SAVED_NUMBER(name, struct socket, options.member)
#define BOUNDED_OPTION(name, member, highest) SAVED_BOUNDED(name, struct socket, options.member, highest)

static const struct saved_member socket_members[] = {
	SAVED_BOUNDED("shut", struct socket, shut, SHUT_BOTH),
	OPTION("reuse-address", reuse_address),
	OPTION("reuse-port", reuse_port),
	OPTION("keep-alive", keep_alive),
	OPTION("broadcast", broadcast),
	OPTION("dont-route", dont_route),
	OPTION("oob-inline", oob_inline),
	OPTION("no-check", no_check),
	OPTION("debug", debug),
	OPTION("pass-credentials", pass_credentials),
	OPTION("pass-security", pass_security),
	OPTION("count-drops", count_drops),
	OPTION("timestamp", timestamp),
	OPTION("timestamp-in-nanos", timestamp_in_nanos),
	OPTION("linger", linger),
	OPTION("send-buffer-chosen", send_buffer_chosen),
	OPTION("receive-buffer-chosen", receive_buffer_chosen),
	OPTION("priority", priority),
	OPTION("mark", mark),
	BOUNDED_OPTION("linger-seconds", linger_seconds, INT32_MAX),
	BOUNDED_OPTION("send-buffer", send_buffer, INT32_MAX),
	BOUNDED_OPTION("receive-buffer", receive_buffer, INT32_MAX),
	BOUNDED_OPTION("receive-low-water", receive_low_water, INT32_MAX),
	BOUNDED_OPTION("send-timeout", send_timeout, FOREVER),
	BOUNDED_OPTION("receive-timeout", receive_timeout, FOREVER),
	{ 0 },
};

/* A socket to close or to wake. Either reaches other objects, so it waits until all are whole. */
struct loose_end {
	struct list node;
	struct socket *socket;
};

static struct list loose_ends;

void save_socket(const struct socket *socket)
{
	save_needed("network", &saved_network, &saved_network);
	save_int("family", socket->family);
	save_int("type", socket->type);
	save_int("protocol", socket->protocol);
	save_int("error", socket->error);
	save_members(socket_members, socket);
}

struct socket *load_socket(const struct record *record, const struct saved_type *type, socket_creator *create)
{
	struct socket *socket;
	load_object(record, "network", "network");
	int err = create((int)load_int(record, "family", 0, INT32_MAX), (int)load_int(record, "type", 0, INT32_MAX),
			 (int)load_int(record, "protocol", 0, INT32_MAX), &socket);
	load_must(err == -ENOBUFS ? -ENOMEM : err);
	LOAD_CHECK(socket->ops->saved == type);
	socket->error = (int)load_int(record, "error", -SOCKET_ERROR_MAX, 0);
	load_members(record, socket_members, socket);
	LOAD_CHECK(socket->options.send_buffer >= SEND_BUFFER_MIN &&
		   socket->options.receive_buffer >= RECEIVE_BUFFER_MIN);
	return socket;
}

void save_as_cut_off(void)
{
	save_uint("cut-off", true);
}

void finish_socket(const struct record *record, void *object)
{
	struct socket *socket = object;
	if (socket->file && !load_uint(record, "cut-off", true))
		return;
	struct loose_end *end = load_allocated(kalloc(sizeof(*end)));
	end->socket = socket;
	list_append(&loose_ends, &end->node);
}

void save_datagram(const struct datagram *datagram)
{
	save_bytes("bytes", datagram->bytes, datagram->length);
	save_int("arrival", datagram->arrival);
}

void *load_datagram(const struct record *record, struct datagram_queue *queue, size_t size)
{
	size_t length;
	const void *bytes = load_bytes(record, "bytes", INT32_MAX, &length);
	LOAD_CHECK(bytes);
	struct datagram *datagram = load_allocated(datagram_new(size, (uint32_t)length));
	memcpy(datagram->bytes, bytes, length);
	datagram->arrival = load_int(record, "arrival", INT64_MIN, INT64_MAX);
	datagram_enqueue(queue, datagram);
	return datagram;
}

static void save_network(UNUSED void *object)
{
	save_ip_layer();
	save_link("names", &saved_egress_names, &saved_egress_names);
	save_link("tcp", &saved_tcp_table, &saved_tcp_table);
}

static void *create_network(const struct record *record)
{
	static bool exists;
	LOAD_CHECK(!exists);
	exists = true;
	load_ip_layer(record);
	return &loose_ends;
}

static void link_network(const struct record *record, UNUSED void *object)
{
	load_ip_settings(record);
}

/* Every socket and its file were made later, so the loader still holds them. */
static void tie_loose_ends(UNUSED void *object)
{
	list_for_each(&loose_ends, struct loose_end, end, node) {
		struct socket *socket = end->socket;
		list_remove(&end->node);
		kfree(end);
		if (socket->file)
			socket_wake(socket, POLL_READABLE | POLL_WRITABLE | socket_poll_state(socket));
		else
			socket->ops->release(socket);
	}
}

SAVED_TYPE(saved_network, .name = "network", .save = save_network, .create = create_network, .link = link_network,
	   .release = tie_loose_ends);
