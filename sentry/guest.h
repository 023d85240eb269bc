/* Guest memory as system call handlers reach it. A guest address is a struct, so dereferencing it,
 * or copying the wrong type through it, does not compile. Copies never sleep. */
#pragma once

#include <linux/limits.h>

#include "platform/base/alloc.h"
#include "sentry/mm/mm.h"
#include "sentry/task.h"

MUST_USE static inline int guest_read(struct task *t, uint64_t addr, void *to, size_t length)
{
	return mm_read(t->mm, addr, to, length);
}

MUST_USE static inline int guest_write(struct task *t, uint64_t addr, const void *from, size_t length)
{
	return mm_write(t->mm, addr, from, length);
}

#define DEFINE_GPTR(name, T)                                                                             \
	typedef struct {                                                                                 \
		uint64_t addr;                                                                           \
	} gptr_##name;                                                                                   \
	MUST_USE static inline int get_##name(struct task *t, gptr_##name p, __typeof__(T) *value)       \
	{                                                                                                \
		return guest_read(t, p.addr, value, sizeof(*value));                                     \
	}                                                                                                \
	MUST_USE static inline int put_##name(struct task *t, gptr_##name p, const __typeof__(T) *value) \
	{                                                                                                \
		return guest_write(t, p.addr, value, sizeof(*value));                                    \
	}

struct abi_timespec {
	int64_t sec, nsec;
};

struct abi_timeval {
	int64_t sec, usec;
};

DEFINE_GPTR(bytes, uint8_t)
DEFINE_GPTR(str, char)
DEFINE_GPTR(i32, int32_t)
DEFINE_GPTR(u32, uint32_t)
DEFINE_GPTR(i64, int64_t)
DEFINE_GPTR(u64, uint64_t)
DEFINE_GPTR(sigset, uint64_t)
DEFINE_GPTR(siginfo, struct abi_siginfo)
DEFINE_GPTR(iovec, struct span)
DEFINE_GPTR(timespec, struct abi_timespec)
DEFINE_GPTR(timeval, struct abi_timeval)

/* Returns the length, -EFAULT or -ENAMETOOLONG. */
MUST_USE static inline int64_t get_string(struct task *t, gptr_str p, char *to, size_t capacity)
{
	return mm_read_string(t->mm, p.addr, to, capacity);
}

/* Reads a timespec as nanoseconds, saturating at FOREVER. -EINVAL if it is negative or malformed. */
MUST_USE int get_nanos(struct task *t, gptr_timespec p, nanos *out);

static inline struct abi_timespec timespec_of(nanos time)
{
	return (struct abi_timespec){ time / SECOND, time % SECOND };
}

static inline struct abi_timeval timeval_of(nanos time)
{
	return (struct abi_timeval){ time / SECOND, time % SECOND / MICROSECOND };
}

/* The most that one call transfers, as on Linux. */
#define TRANSFER_MAX ((size_t)0x7ffff000)

/* An iter over one guest buffer. -EFAULT if the range leaves user space. */
MUST_USE int guest_iter(struct task *t, uint64_t addr, uint64_t length, struct iter *out);

/* A copy of a guest's iovec array and an iter over it. Declare it `AUTO_VECTOR v = { 0 }`. */
struct guest_vector {
	struct iter iter;
	struct span *allocated;
	struct span few[8];
};
MUST_USE int guest_vector_get(struct task *t, gptr_iovec p, uint64_t count, struct guest_vector *out);
void guest_vector_free(struct guest_vector *vector);
#define AUTO_VECTOR __attribute__((cleanup(guest_vector_free))) struct guest_vector
