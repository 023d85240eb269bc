/* Each direction is a line on which bytes take time. A portion is delivered when its turn on the line is over, so
 * connections share the rate fairly, and opening more of them gains nothing. */
#include "cli/warden/network.h"
#include "platform/base/host.h"

/* A line that has been idle has this much time in hand. */
#define BURST (100 * MILLISECOND)
#define PORTIONS_A_SECOND 20
#define LONGEST_DATAGRAM_QUEUE (200 * MILLISECOND)
/* So that empty datagrams are not free. */
#define DATAGRAM_OVERHEAD 28

static uint64_t rate;
static nanos busy_until[DIRECTIONS];

void throttle_start(uint64_t bytes_a_second)
{
	rate = bytes_a_second;
}

size_t throttle_portion(size_t wanted)
{
	return rate ? min(wanted, rate / PORTIONS_A_SECOND + 1) : wanted;
}

nanos throttle_book(enum direction direction, size_t length)
{
	if (!rate)
		return 0;
	nanos start = max(busy_until[direction], host_monotonic() - BURST);
	return busy_until[direction] = nanos_add(start, (nanos)(length * SECOND / rate));
}

bool throttle_admits(enum direction direction, size_t length)
{
	if (rate && busy_until[direction] > host_monotonic() + LONGEST_DATAGRAM_QUEUE)
		return false;
	throttle_book(direction, length + DATAGRAM_OVERHEAD);
	return true;
}
