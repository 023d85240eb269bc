/* A tunnel has no buffer: the host reads from and writes to the queues of the connection itself, so a slow reader
 * holds back the writer. It runs only when one of its ends has news. */
#include "net/tunnel.h"

#include "fs/host/descriptors.h"
#include "net/egress/egress.h"
#include "net/tcp/socket.h"
#include "platform/base/caller.h"
#include "platform/base/host.h"

#define MOST_TUNNELS 4096
/* A queue makes room for all that is asked for, so reads grow only while the host fills them. */
#define SHORTEST_READ (16 * KIB)
#define LONGEST_READ (256 * KIB)
/* Bounds how long a tunnel holds the kernel lock. */
#define STEPS_AT_ONCE 4
#define WAIT_FOR_MEMORY (10 * MILLISECOND)

struct tunnel {
	struct list node;
	uint64_t stream;
	struct host_watch host;
	struct socket *guest; /* our end of the guest's connection */
	struct waiter waiter;
	struct timer soon;
	uint32_t read_size;
	int64_t host_result; /* of the last read or write */
	bool host_is_readable, is_sending;
	bool inward_ended, outward_ended;
	bool reset_by_host, reset_by_guest;
};

static struct list tunnels;
static unsigned tunnel_count;

static size_t read_host(void *memory, UNUSED uint64_t addr, void *to, size_t length)
{
	struct tunnel *tunnel = memory;
	tunnel->host_result = host_read(tunnel->host.fd, to, length);
	return (size_t)max(tunnel->host_result, (int64_t)0);
}

static size_t write_host(void *memory, UNUSED uint64_t addr, const void *from, size_t length)
{
	struct tunnel *tunnel = memory;
	tunnel->host_result = host_write(tunnel->host.fd, from, length);
	return (size_t)max(tunnel->host_result, (int64_t)0);
}

/* The host's socket as memory. It gives -EFAULT if the host moves nothing, and `host_result` then says why. */
static struct iter host_iter(struct tunnel *tunnel, size_t length)
{
	static const struct iter_memory_ops ops = { .read = read_host, .write = write_host };
	return (struct iter){ &ops, tunnel, { 0, length }, .left = length };
}

static void run_at(struct tunnel *tunnel, nanos time)
{
	timer_start(&tunnel->soon, time);
}

static void end_inward(struct tunnel *tunnel)
{
	tunnel->inward_ended = true;
	tunnel->reset_by_host |= tunnel->host_result < 0;
	if (tunnel->stream)
		egress_catch_up();
	if (!tunnel->reset_by_host)
		tunnel->guest->ops->shutdown(tunnel->guest, SHUT_SEND);
}

/* Each step is true if there may be more to do. */
static bool step_inward(struct tunnel *tunnel)
{
	if (tunnel->inward_ended || !tunnel->host_is_readable)
		return false;
	struct iter data = host_iter(tunnel, tunnel->read_size);
	AUTO_MESSAGE message = { .data = &data, .flags = MSG_DONTWAIT };
	tunnel->is_sending = true;
	int64_t count = tunnel->guest->ops->send(tunnel->guest, &message);
	tunnel->is_sending = false;
	if (count > 0)
		tunnel->read_size = (uint32_t)min(max(2 * (uint64_t)count, SHORTEST_READ), LONGEST_READ);
	else if (count == -EFAULT && tunnel->host_result == -EAGAIN)
		tunnel->host_is_readable = false;
	else if (count == -EFAULT)
		end_inward(tunnel);
	else if (count == -ENOMEM)
		run_at(tunnel, deadline_after(WAIT_FOR_MEMORY));
	else if (count != -EAGAIN)
		tunnel->reset_by_guest = tunnel->inward_ended = true;
	return count > 0;
}

static bool step_outward(struct tunnel *tunnel)
{
	if (tunnel->outward_ended)
		return false;
	struct iter data = host_iter(tunnel, LONGEST_READ);
	AUTO_MESSAGE message = { .data = &data, .flags = MSG_DONTWAIT };
	int64_t count = tunnel->guest->ops->receive(tunnel->guest, &message);
	if (count > 0 || count == -EAGAIN || (count == -EFAULT && tunnel->host_result == -EAGAIN))
		return count > 0;
	/* A host that takes no more may still have an answer to be read, so the other direction goes on. */
	tunnel->outward_ended = true;
	tunnel->reset_by_guest |= count < 0 && count != -EFAULT;
	if (tunnel->reset_by_guest)
		return false;
	host_call(shutdown, tunnel->host.fd, SHUT_WR);
	/* A socket that the guest has closed goes without a word, and the host might wait for ever. */
	tunnel->guest->options.keep_alive = true;
	tunnel->guest->ops->option_changed(tunnel->guest, SO_KEEPALIVE);
	return false;
}

/* Leaves the host's socket open. */
static void destroy(struct tunnel *tunnel)
{
	waitq_remove(&tunnel->waiter);
	timer_stop(&tunnel->soon);
	host_watch_stop(&tunnel->host);
	if (tunnel->guest)
		tunnel->guest->ops->release(tunnel->guest);
	host_descriptor_release();
	list_remove(&tunnel->node);
	tunnel_count--;
	kfree(tunnel);
}

/* True if it stopped only to let others run. */
static bool repeat(struct tunnel *tunnel, bool (*step)(struct tunnel *tunnel))
{
	for (int i = 0; i < STEPS_AT_ONCE; i++)
		if (!step(tunnel))
			return false;
	run_at(tunnel, clock_monotonic());
	return true;
}

/* What either side sent before its reset is still passed on, unless that would leave the guest stuck in a write. */
static bool is_ready_for_reset(struct tunnel *tunnel)
{
	const struct tcp_connection *own = &tcp_of(tunnel->guest)->connection;
	bool is_full = own->receive.queue.length >= tcp_receive_capacity(own);
	return (tunnel->reset_by_host && (tunnel->inward_ended || is_full)) ||
	       (tunnel->reset_by_guest && tunnel->outward_ended);
}

static void run(struct tunnel *tunnel)
{
	bool more = repeat(tunnel, step_inward);
	more |= repeat(tunnel, step_outward);
	tunnel->reset_by_guest |= tunnel->outward_ended && tunnel->guest->error;
	bool is_reset = is_ready_for_reset(tunnel);
	if (more || !(is_reset || (tunnel->inward_ended && tunnel->outward_ended)))
		return;
	int fd = tunnel->host.fd;
	if (tunnel->reset_by_guest && tunnel->stream)
		egress_reset(tunnel->stream);
	/* To linger for no time is to reset. */
	tunnel->guest->options.linger = is_reset;
	destroy(tunnel);
	host_close(fd);
}

static void host_ready(struct host_watch *watch, uint32_t events)
{
	struct tunnel *tunnel = container_of(watch, struct tunnel, host);
	tunnel->host_is_readable |= (events & ~POLL_WRITABLE) != 0;
	run(tunnel);
}

static void resume(struct timer *timer)
{
	run(container_of(timer, struct tunnel, soon));
}

/* No protocol code may run in a wake-up. Room matters only if the host has something to fill it with. */
static void guest_ready(struct waiter *waiter, uint32_t events)
{
	struct tunnel *tunnel = container_of(waiter, struct tunnel, waiter);
	if (events & ~POLL_WRITABLE || (tunnel->host_is_readable && !tunnel->is_sending))
		timer_start_soon(&tunnel->soon);
}

static int create_socket(struct tunnel *tunnel, int family)
{
	AUTO(cred) *cred = cred_new(NULL, NULL, 0);
	if (!cred)
		return -ENOMEM;
	struct caller outsider = { .cred = cred }, *before = current;
	current = &outsider;
	int err = tcp_create(family, SOCK_STREAM, 0, &tunnel->guest);
	current = before;
	if (err < 0)
		return err;
	struct tcp_socket *own = tcp_of(tunnel->guest);
	own->stands_in = own->connection.settings.no_delay = true;
	own->connection.settings.keepalive_idle = own->connection.settings.orphan_patience;
	own->connection.settings.keepalive_probes = 1;
	tunnel->guest->options.oob_inline = true;
	waitq_add(&tunnel->guest->queue, &tunnel->waiter);
	return 0;
}

static int connect_to(struct socket *socket, const struct ip_flow *flow)
{
	struct socket_address target = { 0 };
	ip_format(ip_socket_of(socket), &(struct ip_endpoint){ flow->local, flow->local_port, 0 }, &target);
	int err;
	do
		err = socket->ops->connect(socket, &target, NULL);
	while (err == -EINPROGRESS);
	return err == -EALREADY ? 0 : err;
}

/* `flow` is as the guest sees it. */
static int open_tunnel(int host_socket, uint64_t stream, const struct ip_flow *flow,
		       int (*join)(struct socket *socket, const struct ip_flow *flow))
{
	if (tunnel_count == MOST_TUNNELS || host_descriptor_reserve() < 0)
		return -ENFILE;
	struct tunnel *tunnel = kalloc(sizeof(*tunnel));
	if (!tunnel) {
		host_descriptor_release();
		return -ENOMEM;
	}
	*tunnel = (struct tunnel){ .stream = stream,
				   .host.ready = host_ready,
				   .waiter = { .events = POLLIN | POLLOUT | POLL_TROUBLE, .wake = guest_ready },
				   .soon.fire = resume,
				   .read_size = SHORTEST_READ };
	list_append(&tunnels, &tunnel->node);
	tunnel_count++;
	int err = create_socket(tunnel, ip_family(flow->local))
			  ?: host_watch_start(&tunnel->host, host_socket, POLLIN | POLLOUT) ?: join(tunnel->guest, flow);
	if (err < 0)
		destroy(tunnel);
	return err;
}

int tunnel_to_listener(int host_socket, uint64_t stream, const struct ip_address *address, uint16_t port)
{
	const struct ip_address places[] = { address ? *address : ip_loopback(AF_INET), ip_loopback(AF_INET),
					     ip_loopback(AF_INET6) };
	int err = -ECONNREFUSED;
	for (size_t i = !address; i < ARRAY_SIZE(places) && err == -ECONNREFUSED; i++)
		if (interface_with_address(places[i]))
			err = open_tunnel(host_socket, stream, &(struct ip_flow){ places[i], .local_port = port },
					  connect_to);
	return err;
}

int tunnel_stand_in(int host_socket, uint64_t stream, const struct ip_flow *flow)
{
	return open_tunnel(host_socket, stream, flow, tcp_stand_in);
}

void tunnel_reset(uint64_t stream)
{
	list_for_each(&tunnels, struct tunnel, tunnel, node) {
		if (tunnel->stream == stream) {
			tunnel->reset_by_host = tunnel->host_is_readable = true;
			run_at(tunnel, clock_monotonic());
		}
	}
}

uint64_t tunnels_backlog(void)
{
	uint64_t bytes = 0;
	list_for_each(&tunnels, struct tunnel, tunnel, node) {
		const struct tcp_socket *own = tcp_of(tunnel->guest);
		if (!tunnel->outward_ended)
			bytes += own->connection.receive.queue.length +
				 (own->peer ? own->peer->connection.send.queue.length : 0);
	}
	return bytes;
}
