/* CUBIC congestion control (RFC 9438), in bytes. */
#pragma once

#include "platform/base/clock.h"

#define CUBIC_WINDOW_MAX ((uint32_t)(256 * MIB))
#define CUBIC_NO_THRESHOLD ((uint32_t)INT32_MAX)

struct cubic {
	uint32_t window, threshold;
	uint32_t plateau; /* W_max: about the window at which the last loss came */
	uint32_t reno_window; /* W_est */
	nanos epoch; /* when this stretch of congestion avoidance began; 0 outside one */
	int64_t plateau_ms; /* K: from the epoch to the plateau */
	uint64_t credit, reno_credit; /* remainders of the divisions that raise the two windows */
};

void cubic_init(struct cubic *cubic, uint32_t mss);
/* For bytes that were acknowledged while the window was what held the sender back. */
void cubic_grow(struct cubic *cubic, uint32_t acked, uint32_t mss, nanos rtt, nanos now);
void cubic_shrink(struct cubic *cubic, uint32_t mss);
/* After a pause of this many retransmission timeouts (RFC 2861). */
void cubic_resume(struct cubic *cubic, uint32_t mss, int64_t timeouts);
