/* A link through a packet socket on one of the host's veths. A virtio header before each frame lets
 * 64 KiB of TCP cross in one call, with no checksum worked out on either side. */
#include <linux/virtio_net.h>
#include <net/if.h>
#include <poll.h>

#include "net/link/ethernet.h"
#include "net/link/plan.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/mutex.h"

#define FRAME_BYTES_MAX (ETH_HLEN + IPV6_HEADER_BYTES + IP_PACKET_MAX)
/* Frames are read with the kernel lock dropped, this many at a time. */
#define FRAMES_PER_BATCH 8
/* After this many the other host events get their turn. */
#define BATCHES_PER_TURN 8
/* A bulk stream is left to gather for a moment, as a network card would: a wake-up for each frame
 * costs the sender, the sentry and the reader more than its bytes do. */
#define BULK_FRAME_BYTES (48 * 1024)
#define GATHERING_TIME (50 * MICROSECOND)

struct veth {
	struct interface *interface;
	struct host_watch watch;
	struct timer next_turn;
};

struct slot {
	int64_t length; /* with the header, or -errno */
	struct virtio_net_hdr header;
	uint8_t bytes[FRAME_BYTES_MAX + 1]; /* a frame that fills it was cut */
};

/* Only the event thread uses them, so all links share one set. */
static struct slot *slots;

static struct virtio_net_hdr describe_offloads(const struct frame *frame)
{
	struct virtio_net_hdr header = { 0 };
	if (frame->checksum_offset) {
		header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
		header.csum_start = frame->head_bytes - frame->transport_bytes;
		header.csum_offset = frame->checksum_offset;
	}
	if (frame->segment_bytes) {
		header.gso_type = frame->ethertype == ETH_P_IP ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;
		header.gso_size = frame->segment_bytes;
		header.hdr_len = frame->head_bytes;
	}
	return header;
}

static int transmit(struct interface *interface, const struct frame *frame)
{
	const struct veth *veth = interface->link;
	struct virtio_net_hdr header = describe_offloads(frame);
	struct iovec pieces[PACKET_PIECES_MAX + 2] = { { &header, sizeof(header) } };
	uint32_t count = 1 + frame_gather(frame, pieces + 1);
	return host_writev(veth->watch.fd, pieces, count, HOST_POSITION) < 0 ? -ENOBUFS : 0;
}

/* Gives the number that it filled. An error takes a slot too, since frames may wait behind it. */
static int fill_slots(int socket)
{
	int count = 0;
	for (; count < FRAMES_PER_BATCH; count++) {
		struct slot *slot = &slots[count];
		slot->length = host_read(socket, &slot->header, sizeof(slot->header) + sizeof(slot->bytes));
		if (slot->length == -EAGAIN)
			break;
	}
	return count;
}
_Static_assert(offsetof(struct slot, bytes) == offsetof(struct slot, header) + sizeof(struct virtio_net_hdr),
	       "one read");

static void deliver(struct interface *interface, int count)
{
	IP_BATCH;
	nanos now = clock_monotonic();
	for (const struct slot *slot = slots; slot < slots + count; slot++) {
		int64_t length = slot->length - (int64_t)sizeof(slot->header);
		if (length < 0 || length > FRAME_BYTES_MAX) {
			interface->received.errors++;
			continue;
		}
		struct frame_in frame = {
			.interface = interface,
			.bytes = { slot->bytes, length },
			.checksum_trusted =
				slot->header.flags & (VIRTIO_NET_HDR_F_NEEDS_CSUM | VIRTIO_NET_HDR_F_DATA_VALID),
			.segment_bytes = slot->header.gso_type == VIRTIO_NET_HDR_GSO_NONE ? 0 : slot->header.gso_size,
		};
		ethernet_input(&frame, now);
	}
}

static void let_frames_gather(void)
{
	const uint32_t never_woken = 0;
	kernel_unlock();
	host_futex_wait(&never_woken, 0, GATHERING_TIME, false);
	kernel_lock();
}

static void take_turn(struct veth *veth)
{
	for (int batch = 0; batch < BATCHES_PER_TURN; batch++) {
		int count = UNLOCKED(fill_slots(veth->watch.fd));
		deliver(veth->interface, count);
		if (count == FRAMES_PER_BATCH)
			continue;
		if (count == 0 || slots[count - 1].length < BULK_FRAME_BYTES)
			return;
		let_frames_gather();
	}
	timer_start(&veth->next_turn, deadline_after(MICROSECOND));
}

static void frames_arrived(struct host_watch *watch, UNUSED uint32_t events)
{
	take_turn(container_of(watch, struct veth, watch));
}

static void turn_came(struct timer *timer)
{
	take_turn(container_of(timer, struct veth, next_turn));
}

int veth_attach(const struct link_plan *plan, int socket)
{
	static const struct link_ops ops = { transmit };
	slots = slots ?: kalloc_buffer(FRAMES_PER_BATCH * sizeof(*slots));
	struct veth *veth = slots ? kalloc(sizeof(*veth)) : NULL;
	if (!veth)
		return -ENOMEM;
	struct interface model = {
		.ops = &ops,
		.link = veth,
		.index = plan->index,
		.flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST,
		.mtu = plan->mtu,
		.mtu_max = plan->mtu,
		.mac = plan->mac,
		.offloads = true,
	};
	memcpy(model.name, plan->name, sizeof(model.name) - 1);
	*veth = (struct veth){ interface_add(&model),
			       { .fd = socket, .ready = frames_arrived },
			       { .fire = turn_came } };
	if (!veth->interface) {
		kfree(veth);
		return -EEXIST;
	}
	return host_watch_start(&veth->watch, socket, POLLIN);
}
