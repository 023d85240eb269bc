/* Charges what the host holds in its sockets' buffers. They grow and shrink out of sight, and asking after each
 * call would slow it, so the sockets that have been busy are weighed together a moment later. */
#include <linux/sock_diag.h>

#include "net/host/internal.h"
#include "platform/base/alloc.h"

#define WEIGHING_DELAY (20 * MILLISECOND)
/* So much may be sent unseen: this part of what the limit has left. */
#define UNSEEN_SHARE 8
/* A datagram costs the host about this much besides its bytes. */
#define SEND_OVERHEAD KIB

static struct list changed, heavy;
/* The sum of all excesses, and the part of it that the limit had room for. */
static uint64_t excess, charged;
static uint64_t sent_unseen;

static void set_excess(struct host_socket *self, uint64_t bytes)
{
	excess += bytes - self->excess;
	self->excess = bytes;
	list_remove(&self->heavy_node);
	if (bytes)
		list_prepend(&heavy, &self->heavy_node);
}

static void weigh(struct host_socket *self)
{
	uint32_t held[SK_MEMINFO_VARS] = { 0 }, length = sizeof(held);
	host_call(getsockopt, self->watch.fd, SOL_SOCKET, SO_MEMINFO, held, &length);
	uint64_t bytes = (uint64_t)held[SK_MEMINFO_RMEM_ALLOC] + held[SK_MEMINFO_OPTMEM] +
			 max(held[SK_MEMINFO_WMEM_QUEUED], held[SK_MEMINFO_WMEM_ALLOC]);
	set_excess(self, bytes - min(bytes, HOST_SOCKET_CHARGE));
	list_remove(&self->changed_node);
}

/* What has arrived cannot be refused, so it takes all the room that files could, and further sends fail. */
static void settle(void)
{
	uncharge(charged);
	charged = excess ? min(excess, charge_headroom_for_files()) : 0;
	if (!charge(charged))
		charged = 0;
}

static void weigh_changed(UNUSED struct timer *timer)
{
	list_for_each(&changed, struct host_socket, self, changed_node)
		weigh(self);
	sent_unseen = 0;
	settle();
}

/* A buffer may drain without a word. */
static void weigh_heavy(void)
{
	list_for_each(&heavy, struct host_socket, self, heavy_node)
		weigh(self);
	settle();
}

void host_buffers_changed(struct socket *socket, uint64_t sent)
{
	static struct timer weighing = { .fire = weigh_changed };
	static struct reclaimer reclaimer = { .shrink = weigh_heavy };
	struct host_socket *self = container_of(socket, struct host_socket, socket);
	if (!list_linked(&self->changed_node))
		list_append(&changed, &self->changed_node);
	sent_unseen += sent ? sent + SEND_OVERHEAD : 0;
	if (sent_unseen > charge_headroom() / UNSEEN_SHARE) {
		weigh_changed(NULL);
	} else if (!timer_started(&weighing)) {
		reclaimer_register(&reclaimer);
		timer_start(&weighing, deadline_after(WEIGHING_DELAY));
	}
}

void host_buffers_release(struct host_socket *self)
{
	list_remove(&self->changed_node);
	set_excess(self, 0);
	settle();
}

bool host_buffers_are_full(void)
{
	if (unlikely(excess > charged))
		weigh_heavy();
	return excess > charged;
}
