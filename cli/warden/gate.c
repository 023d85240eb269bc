/* Stands between a container's sentry and its veth. A sentry that held the packet socket could send anything
 * anywhere; through here it is reached as ever, but can only answer. */
#include <linux/if_ether.h>
#include <linux/virtio_net.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/warden/gate_filter.h"
#include "cli/warden/network.h"
#include "net/inet/packet.h"

#define LONGEST_FRAME (sizeof(struct virtio_net_hdr) + ETH_HLEN + IPV6_HEADER_BYTES + IP_PACKET_MAX)
#define FRAMES_AT_ONCE 64

struct gate {
	int veth, sentry;
	struct event *from_veth, *from_sentry, *room;
	struct gate_filter filter;
	size_t held; /* the length of a frame for which the sentry had no room, or 0 */
	uint8_t inward[LONGEST_FRAME];
};

/* While the sentry has no room, frames wait in the packet socket, which is the larger. */
static void pass_inward(UNUSED int fd, UNUSED short events, void *argument)
{
	struct gate *gate = argument;
	for (int i = 0; i < FRAMES_AT_ONCE; i++) {
		ssize_t length = (ssize_t)gate->held ?: read(gate->veth, gate->inward, sizeof(gate->inward));
		if (length <= 0)
			break;
		gate_filter_note(&gate->filter, (struct cursor){ gate->inward, (size_t)length });
		gate->held =
			write(gate->sentry, gate->inward, (size_t)length) < 0 && errno == EAGAIN ? (size_t)length : 0;
		if (gate->held)
			break;
	}
	event_add(gate->held ? gate->room : gate->from_veth, NULL);
}

static void pass_outward(int fd, UNUSED short events, void *argument)
{
	static uint8_t frame[LONGEST_FRAME];
	struct gate *gate = argument;
	for (int i = 0; i < FRAMES_AT_ONCE; i++) {
		ssize_t length = read(fd, frame, sizeof(frame));
		if (length == 0)
			event_del(gate->from_sentry);
		if (length <= 0)
			return;
		if (gate_filter_passes(&gate->filter, (struct cursor){ frame, (size_t)length }))
			send(gate->veth, frame, (size_t)length, 0);
	}
}

void gate_start(int veth, int sentry)
{
	/* Most of its pages are never touched. */
	struct gate *gate = calloc(1, sizeof(*gate));
	if (!gate)
		die("the warden is out of memory");
	gate->veth = veth;
	gate->sentry = sentry;
	gate->from_veth = warden_event(veth, EV_READ, pass_inward, gate);
	gate->room = warden_event(sentry, EV_WRITE, pass_inward, gate);
	gate->from_sentry = warden_event(sentry, EV_READ | EV_PERSIST, pass_outward, gate);
	event_add(gate->from_veth, NULL);
	event_add(gate->from_sentry, NULL);
}
