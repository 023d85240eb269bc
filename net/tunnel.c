/* Each direction has one buffer, which is refilled only when it is empty, so a slow reader holds back the
 * writer. A tunnel runs only when one of its ends has news. */
#include "net/tunnel.h"

#include "fs/host/descriptors.h"
#include "net/socket.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"

#define MOST_TUNNELS 256
#define BUFFER_BYTES (32 * KIB)
/* Bounds how long a tunnel holds the kernel lock. */
#define STEPS_AT_ONCE 16

enum side {
	HOST,
	GUEST,
	SIDES
};

struct direction {
	size_t start, end;
	bool ended;
	uint8_t bytes[BUFFER_BYTES];
};

struct tunnel {
	struct host_watch host;
	struct socket *guest;
	struct waiter waiter;
	struct timer soon;
	struct direction from[SIDES];
};

static unsigned tunnel_count;

static int64_t take(struct tunnel *tunnel, enum side side, void *bytes, size_t capacity)
{
	if (side == HOST)
		return host_call(read, tunnel->host.fd, bytes, capacity);
	struct iter data = iter_of_buffer(bytes, capacity);
	AUTO_MESSAGE message = { .data = &data, .flags = MSG_DONTWAIT };
	return tunnel->guest->ops->receive(tunnel->guest, &message);
}

static int64_t give(struct tunnel *tunnel, enum side side, void *bytes, size_t length)
{
	if (side == HOST)
		return host_call(write, tunnel->host.fd, bytes, length);
	struct iter data = iter_of_buffer(bytes, length);
	AUTO_MESSAGE message = { .data = &data, .flags = MSG_DONTWAIT };
	return tunnel->guest->ops->send(tunnel->guest, &message);
}

static void give_end(struct tunnel *tunnel, enum side side)
{
	if (side == HOST)
		host_call(shutdown, tunnel->host.fd, SHUT_WR);
	else
		tunnel->guest->ops->shutdown(tunnel->guest, SHUT_SEND);
}

/* 0 if there may be more to do, -EAGAIN if not, or the error that has broken the source. */
static int step(struct tunnel *tunnel, enum side source)
{
	struct direction *way = &tunnel->from[source];
	enum side sink = source == HOST ? GUEST : HOST;
	if (way->ended)
		return -EAGAIN;
	if (way->start == way->end) {
		int64_t length = take(tunnel, source, way->bytes, sizeof(way->bytes));
		if (length < 0)
			return (int)length;
		way->start = 0;
		way->end = (size_t)length;
	}
	int64_t count = way->end ? give(tunnel, sink, way->bytes + way->start, way->end - way->start) : 0;
	if (count == -EAGAIN)
		return -EAGAIN;
	if (count > 0) {
		way->start += (size_t)count;
		return 0;
	}
	/* A sink that takes no more may still have an answer to be read, so the other direction goes on. */
	way->ended = true;
	give_end(tunnel, sink);
	return -EAGAIN;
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
	tunnel_count--;
	kfree(tunnel);
}

static void run(struct tunnel *tunnel)
{
	bool broken = false;
	for (enum side source = HOST; source < SIDES; source++) {
		int err = 0;
		for (int i = 0; i < STEPS_AT_ONCE && err == 0; i++)
			err = step(tunnel, source);
		if (err == 0)
			timer_start(&tunnel->soon, clock_monotonic());
		else if (err != -EAGAIN)
			broken = true;
	}
	if (!broken && !(tunnel->from[HOST].ended && tunnel->from[GUEST].ended))
		return;
	int fd = tunnel->host.fd;
	/* To linger for no time is to reset. */
	tunnel->guest->options.linger = broken;
	destroy(tunnel);
	host_close(fd);
}

static void host_ready(struct host_watch *watch, UNUSED uint32_t events)
{
	run(container_of(watch, struct tunnel, host));
}

static void resume(struct timer *timer)
{
	run(container_of(timer, struct tunnel, soon));
}

/* No protocol code may run in a wake-up. */
static void guest_ready(struct waiter *waiter, UNUSED uint32_t events)
{
	timer_start(&container_of(waiter, struct tunnel, waiter)->soon, clock_monotonic());
}

static int connect_guest(struct tunnel *tunnel, const struct socket_address *target)
{
	int err = socket_create(target->family, SOCK_STREAM, 0, &tunnel->guest);
	if (err < 0)
		return err;
	waitq_add(&tunnel->guest->queue, &tunnel->waiter);
	do
		err = tunnel->guest->ops->connect(tunnel->guest, target, NULL);
	while (err == -EINPROGRESS);
	return err == -EALREADY ? 0 : err;
}

int tunnel_open(int host_socket, const struct socket_address *target)
{
	if (tunnel_count == MOST_TUNNELS || host_descriptor_reserve() < 0)
		return -ENFILE;
	struct tunnel *tunnel = kalloc(sizeof(*tunnel));
	if (!tunnel) {
		host_descriptor_release();
		return -ENOMEM;
	}
	tunnel_count++;
	tunnel->host.ready = host_ready;
	tunnel->soon.fire = resume;
	tunnel->waiter = (struct waiter){ .events = POLLIN | POLLOUT | POLL_TROUBLE, .wake = guest_ready };
	int err = connect_guest(tunnel, target) ?: host_watch_start(&tunnel->host, host_socket, POLLIN | POLLOUT);
	if (err < 0)
		destroy(tunnel);
	return err;
}
