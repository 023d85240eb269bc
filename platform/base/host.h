/* Host system calls. They return a value or -errno and never touch `errno`.
 * Each call that the sentry makes needs a row in syscall-tables/host/sentry.tbl. */
#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>

#include "platform/base/base.h"

/* By this thread, since kernel_lock() last counted them. */
extern __thread uint32_t host_calls_made;

#ifdef HOST_CALLS_CAN_FAIL
/* Only in the fuzzers' build: 0, or the -errno that stands in for a call. */
__attribute__((weak)) int host_call_failure(int64_t number);
#endif

static inline int64_t host_syscall6(int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
				    uint64_t f)
{
#ifndef IN_VDSO /* where the call and the thread's storage are a guest's */
	host_calls_made++;
#endif
#if defined HOST_CALLS_CAN_FAIL && !defined IN_VDSO
	int failure = host_call_failure ? host_call_failure(number) : 0;
	if (failure)
		return failure;
#endif
	register uint64_t r10 __asm__("r10") = d;
	register uint64_t r8 __asm__("r8") = e;
	register uint64_t r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define HOST_CALL_PADDED(number, a, b, c, d, e, f, ...) \
	host_syscall6(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), (uint64_t)(f))

/* host_call(openat, dir, name, flags) */
#define host_call(name, ...) HOST_CALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* All reading and writing goes through two calls, and fstat() through statx, which keeps the allowlist short. */
#define HOST_POSITION ((int64_t)-1) /* as an offset: the descriptor's own */

static inline int64_t host_readv(int fd, const struct iovec *vec, size_t count, int64_t offset)
{
	return host_call(preadv2, fd, vec, count, offset);
}

static inline int64_t host_writev(int fd, const struct iovec *vec, size_t count, int64_t offset)
{
	return host_call(pwritev2, fd, vec, count, offset);
}

int64_t host_read(int fd, void *to, size_t length);
int64_t host_write(int fd, const void *from, size_t length);
struct stat;
MUST_USE int host_fstat(int fd, struct stat *status);

/* Does nothing to a negative number. */
static inline void host_close(int fd)
{
	if (fd >= 0)
		host_call(close, fd);
}

static inline void host_close_cleanup(const int *fd)
{
	host_close(*fd);
}
#define AUTO_CLOSE __attribute__((cleanup(host_close_cleanup)))

/* The host's monotonic clock in nanoseconds, for code that runs without the kernel lock. */
int64_t host_monotonic(void);
/* The processor time of a process, or of one of the sentry's threads. 0 once it has ended. */
int64_t host_cpu_time(int32_t id, bool is_thread);

/* Has the C library give up its restartable sequence, for this thread and all that it starts. False if it cannot. */
MUST_USE bool host_leave_rseq(void);
