/* Host system calls. They return a value or -errno and never touch `errno`.
 * Each call that the sentry makes needs a row in syscall-tables/host/sentry.tbl. */
#pragma once

#include <sys/syscall.h>

#include "platform/base/base.h"

static inline int64_t host_syscall6(int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
				    uint64_t f)
{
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
