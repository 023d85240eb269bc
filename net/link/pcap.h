/* Records the frames of all interfaces in a host file, in the format that tcpdump reads. */
#pragma once

#include <sys/uio.h>

#include "platform/base/base.h"

/* Takes over `fd`, an empty file. Recording stops before the file passes `limit` bytes. */
MUST_USE int pcap_start(int fd, uint64_t limit);
bool pcap_is_on(void);
/* One frame, in at most PACKET_PIECES_MAX + 1 pieces. */
void pcap_record(const struct iovec *pieces, uint32_t count);
