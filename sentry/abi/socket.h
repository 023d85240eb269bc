/* The guest's structures for calls on sockets. */
#pragma once

#include "net/address.h"
#include "sentry/abi/io.h"

DEFINE_GPTR(sockaddr, uint8_t)

struct abi_msghdr {
	gptr_sockaddr name;
	int32_t name_length;
	uint32_t padding;
	gptr_iovec vector;
	uint64_t vector_count;
	gptr_bytes control;
	uint64_t control_length;
	uint32_t flags, end_padding;
};
_Static_assert(sizeof(struct abi_msghdr) == 56, "msghdr");
DEFINE_GPTR(msghdr, struct abi_msghdr)

struct abi_mmsghdr {
	struct abi_msghdr header;
	uint32_t length, padding;
};
_Static_assert(sizeof(struct abi_mmsghdr) == 64, "mmsghdr");
DEFINE_GPTR(mmsghdr, struct abi_mmsghdr)
