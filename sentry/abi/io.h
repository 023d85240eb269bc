/* The guest's structures for calls on descriptors. */
#pragma once

#include "fs/epoll.h"
#include "sentry/guest.h"

struct abi_flock {
	int16_t type, whence;
	uint32_t padding;
	int64_t start, length;
	int32_t pid;
	uint32_t end_padding;
};
_Static_assert(sizeof(struct abi_flock) == 32, "flock");

struct abi_owner {
	int32_t type, id;
};
_Static_assert(sizeof(struct abi_owner) == 8, "f_owner_ex");

struct abi_fd_pair {
	int32_t fds[2];
};
_Static_assert(sizeof(struct abi_fd_pair) == 8, "pair of descriptors");

struct abi_pollfd {
	int32_t fd;
	uint16_t events, revents;
};
_Static_assert(sizeof(struct abi_pollfd) == 8, "pollfd");

/* pselect6's last argument. */
struct abi_sized_sigset {
	gptr_sigset set;
	uint64_t size;
};
_Static_assert(sizeof(struct abi_sized_sigset) == 16, "sigset and size");

DEFINE_GPTR(flock, struct abi_flock)
DEFINE_GPTR(owner, struct abi_owner)
DEFINE_GPTR(fd_pair, struct abi_fd_pair)
DEFINE_GPTR(pollfd, struct abi_pollfd)
DEFINE_GPTR(sized_sigset, struct abi_sized_sigset)
DEFINE_GPTR(epoll_event, struct abi_epoll_event)
