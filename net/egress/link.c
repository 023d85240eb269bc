/* The sentry's end of the link to the warden, and the interface by which the guest sees that there is a way out. */
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "net/egress/internal.h"
#include "net/inet/endpoint.h"
#include "net/tcp/tcp.h"
#include "net/tunnel.h"
#include "platform/base/events.h"
#include "platform/base/host.h"

#define MESSAGES_AT_ONCE 256
#define ETHERNET_MTU 1500
#define V4_PREFIX_LENGTH 30
#define V6_PREFIX_LENGTH 126
/* Beside a veth, which may come later: its index is the host's choice, and its routes must win. */
#define INDEX_BESIDE_VETH INT32_MAX
#define METRIC_BESIDE_VETH UINT16_MAX

struct egress_state egress;

static struct host_watch watch;

bool link_send(struct egress_message *message, struct cursor data)
{
	const char *name = message->name[0] ? NULL : name_at(message->flow.remote);
	if (name)
		memcpy(message->name, name, strlen(name));
	struct iovec parts[] = { { message, sizeof(*message) }, { (void *)data.pos, data.left } };
	return host_writev(watch.fd, parts, ARRAY_SIZE(parts), HOST_POSITION) >= 0;
}

void egress_reset(uint64_t stream)
{
	link_send(&(struct egress_message){ stream, .kind = EGRESS_RESET }, (struct cursor){ 0 });
}

/* The socket is missing if the sentry has run out of descriptors. True if it was taken. */
static bool take_connection(const struct egress_message *message, int socket)
{
	int err = message->error ?: socket < 0 ? -ENFILE : tunnel_stand_in(socket, message->stream, &message->flow);
	if (err < 0)
		tcp_fail_dial(&message->flow, err);
	return err == 0;
}

/* True if it took the socket. */
static bool obey(const struct egress_message *message, struct cursor data, int socket)
{
	struct ip_address remote = message->flow.remote, own = egress_address(EGRESS_GUEST);
	switch (message->kind) {
	case EGRESS_LOOKUP:
		lookup_end(message->name, message->error);
		return false;
	case EGRESS_CONNECT:
		return take_connection(message, socket);
	case EGRESS_DATAGRAM:
		if (message->error)
			udp_inject_error(&message->flow, message->error);
		else
			udp_inject(&message->flow, data);
		return false;
	case EGRESS_RESET:
		tunnel_reset(message->stream);
		return false;
	case EGRESS_INBOUND:
		return socket >= 0 && tunnel_to_listener(socket, message->stream, &own, message->flow.local_port) == 0;
	case EGRESS_LOOPBACK:
		egress.reaches_loopback[ip_is_v4(remote)] = ip_is_loopback(remote);
		return false;
	default:
		return false;
	}
}

/* False if there was none. */
static bool take_message(void)
{
	static uint8_t data[EGRESS_DATAGRAM_MAX];
	struct egress_message message = { 0 };
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} rights = { 0 };
	struct iovec parts[] = { { &message, sizeof(message) }, { data, sizeof(data) } };
	struct msghdr packet = { .msg_iov = parts,
				 .msg_iovlen = ARRAY_SIZE(parts),
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights) };
	int64_t length = host_call(recvmsg, watch.fd, &packet, MSG_CMSG_CLOEXEC);
	if (length < (int64_t)sizeof(message))
		return false;
	int socket = -1;
	if (packet.msg_controllen)
		memcpy(&socket, CMSG_DATA(&rights.header), sizeof(socket));
	message.name[EGRESS_NAME_SIZE - 1] = '\0';
	if (obey(&message, (struct cursor){ data, (size_t)length - sizeof(message) }, socket))
		return true;
	if (message.stream && message.kind != EGRESS_RESET)
		egress_reset(message.stream);
	host_close(socket);
	return true;
}

static void go_on(UNUSED struct timer *timer)
{
	egress_catch_up();
}

void egress_catch_up(void)
{
	static struct timer next_turn = { .fire = go_on };
	for (int i = 0; i < MESSAGES_AT_ONCE; i++)
		if (!take_message())
			return;
	timer_start(&next_turn, deadline_after(MICROSECOND));
}

static void messages_arrived(UNUSED struct host_watch *ready, UNUSED uint32_t events)
{
	egress_catch_up();
}

/* What is to leave never becomes a frame. Broadcasts do, and nobody hears them. */
static int discard(UNUSED struct interface *interface, UNUSED const struct frame *frame)
{
	return 0;
}

const struct link_ops egress_link_ops = { discard };

static int add_way_out(struct interface *interface, struct ip_address gateway, uint8_t prefix_length)
{
	struct interface_address own = { .address = gateway, .prefix_length = prefix_length };
	own.address.bytes[sizeof(own.address) - 1] += EGRESS_GUEST - EGRESS_GATEWAY;
	struct route route = { .destination = ip_any(ip_family(gateway)),
			       .gateway = gateway,
			       .interface = interface->index,
			       .metric = egress.expects_veth ? METRIC_BESIDE_VETH : 0,
			       .type = RTN_UNICAST,
			       .protocol = RTPROT_BOOT };
	return interface_add_address(interface, &own) ?: route_add(&route, ROUTE_APPEND);
}

static int add_interface(void)
{
	static const struct ip_address v6_gateway = { .bytes = { 0xfd, 'k', 'o', 'r', 'd', 'n', [15] = 1 } };
	struct interface model = { .ops = &egress_link_ops,
				   .index = egress.expects_veth ? INDEX_BESIDE_VETH : LOOPBACK_INDEX + 1,
				   .flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
				   .mtu = ETHERNET_MTU,
				   .mtu_max = ETHERNET_MTU,
				   .mac = { { 0x02, 0, 0xc6, 0x12, 0, 0x02 } } };
	if (interface_by_index(model.index))
		return 0;
	const char *name = egress.expects_veth ? "egress0" : "eth0";
	memcpy(model.name, name, strlen(name));
	struct interface *interface = interface_add(&model);
	if (!interface)
		return -EEXIST;
	return add_way_out(interface, egress_address(EGRESS_GATEWAY), V4_PREFIX_LENGTH)
		       ?: add_way_out(interface, v6_gateway, V6_PREFIX_LENGTH);
}

void egress_shut_in(const char *hostname, bool expects_veth)
{
	egress = (struct egress_state){ .is_shut_in = true, .expects_veth = expects_veth, .hostname = hostname };
}

int egress_attach(int link)
{
	if (egress.has_link || !egress.is_shut_in)
		return -EINVAL;
	watch.ready = messages_arrived;
	int err = add_interface() ?: host_watch_start(&watch, link, POLLIN);
	egress.has_link = err == 0;
	/* What the warden has said so far must hold for the guest's first call. */
	if (egress.has_link)
		egress_catch_up();
	return err;
}
