/* The loopback interface, and the batches at whose end its frames arrive. */
#include <net/if.h>

#include "net/inet/internal.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"

#define LOOPBACK_MTU 65536
#define LOOPBACK_PREFIX_LENGTH 8
#define QUEUE_BYTES_MAX (16 * MIB)
/* Answers can beget answers, so one batch delivers only so many. The timer sees to the rest. */
#define FRAMES_PER_BATCH 1024

struct queued_frame {
	struct list node;
	uint32_t length, segment_bytes;
	uint8_t bytes[];
};

static struct list queue;
static size_t queued_bytes;
static int batch_depth;

static void run_empty_batch(UNUSED struct timer *timer)
{
	IP_BATCH;
}

static void deliver_later(void)
{
	static struct timer timer = { .fire = run_empty_batch };
	if (!timer_started(&timer))
		timer_start(&timer, deadline_after(MICROSECOND));
}

static int enqueue(UNUSED struct interface *interface, const struct frame *frame)
{
	uint32_t length = frame_length(frame);
	struct queued_frame *queued = queued_bytes < QUEUE_BYTES_MAX ? kalloc_buffer(sizeof(*queued) + length) : NULL;
	if (!queued)
		return -ENOBUFS;
	queued->length = length;
	queued->segment_bytes = frame->segment_bytes;
	frame_flatten(frame, queued->bytes);
	list_append(&queue, &queued->node);
	queued_bytes += length;
	if (!batch_depth)
		deliver_later();
	return 0;
}

static void deliver_first(nanos now)
{
	AUTO_FREE struct queued_frame *queued = list_first(&queue, struct queued_frame, node);
	list_remove(&queued->node);
	queued_bytes -= queued->length;
	struct frame_in frame = {
		.interface = interface_by_index(LOOPBACK_INDEX),
		.bytes = { queued->bytes, queued->length },
		.checksum_trusted = true,
		.segment_bytes = queued->segment_bytes,
	};
	ethernet_input(&frame, now);
}

int ip_batch_begin(void)
{
	return ++batch_depth;
}

static void finish_batch(void)
{
	transports_end_batch();
	for (int budget = FRAMES_PER_BATCH; !list_empty(&queue); budget--) {
		if (!budget) {
			deliver_later();
			break;
		}
		deliver_first(clock_monotonic());
		transports_end_batch();
	}
}

void ip_batch_end(const int *batch)
{
	if (*batch == 1)
		finish_batch();
	batch_depth--;
}

int loopback_init(void)
{
	static const struct link_ops ops = { enqueue };
	struct interface *lo = interface_add(&(struct interface){
		.ops = &ops,
		.index = LOOPBACK_INDEX,
		.name = "lo",
		.flags = IFF_LOOPBACK | IFF_UP | IFF_RUNNING,
		.mtu = LOOPBACK_MTU,
		.mtu_max = LOOPBACK_MTU,
		.offloads = true,
	});
	if (!lo)
		return -EEXIST;
	struct interface_address v4 = { .address = ip_loopback(AF_INET), .prefix_length = LOOPBACK_PREFIX_LENGTH };
	struct interface_address v6 = { .address = ip_loopback(AF_INET6), .prefix_length = IP_ADDRESS_BITS };
	return interface_add_address(lo, &v4) ?: interface_add_address(lo, &v6);
}
