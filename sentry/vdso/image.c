/* The vDSO: code that runs in the guest, with no libc and no writable data. What it cannot answer
 * from the data page, it asks of the sentry, which then also renews the page. */
#include <sys/time.h>

#include "platform/base/host.h"
#include "sentry/vdso/data.h"

#define REALTIME_CLOCKS (1U << CLOCK_REALTIME | 1U << CLOCK_REALTIME_COARSE | 1U << CLOCK_TAI)
#define MONOTONIC_CLOCKS \
	(1U << CLOCK_MONOTONIC | 1U << CLOCK_MONOTONIC_COARSE | 1U << CLOCK_MONOTONIC_RAW | 1U << CLOCK_BOOTTIME)

/* Linux keeps a processor's number in these bits of what rdtscp gives, and its node above. */
#define CPU_NUMBER_MASK 0xfff

/* Each function goes by two names, as on Linux. */
#define ALSO_NAMED(name, function) __asm__(".weak " #name "\n.type " #name ", @function\n.set " #name ", " #function)

/* The linker script places it. */
extern const struct vdso_data vdso_data __attribute__((visibility("hidden")));

static bool clock_is_in(int32_t id, uint32_t set)
{
	return id >= 0 && id <= CLOCK_TAI && (set >> id & 1);
}

static inline bool read_clock(int32_t id, uint64_t *out)
{
	if (!clock_is_in(id, REALTIME_CLOCKS | MONOTONIC_CLOCKS))
		return false;
	uint32_t sequence = __atomic_load_n(&vdso_data.sequence, __ATOMIC_ACQUIRE);
	nanos now;
	if (sequence % 2 || !tsc_time(&vdso_data.window, &now))
		return false;
	*out = now + (clock_is_in(id, REALTIME_CLOCKS) ? vdso_data.window.realtime_offset : -vdso_data.boot_time);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return READ_ONCE(vdso_data.sequence) == sequence;
}

int64_t __vdso_clock_gettime(int32_t id, struct timespec *out)
{
	uint64_t now;
	if (!read_clock(id, &now))
		return host_call(clock_gettime, id, out);
	*out = (struct timespec){ (time_t)(now / SECOND), (long)(now % SECOND) };
	return 0;
}
ALSO_NAMED(clock_gettime, __vdso_clock_gettime);

int64_t __vdso_gettimeofday(struct timeval *out, struct timezone *zone)
{
	uint64_t now;
	if (!read_clock(CLOCK_REALTIME, &now))
		return host_call(gettimeofday, out, zone);
	if (out)
		*out = (struct timeval){ (time_t)(now / SECOND), (long)(now % SECOND / MICROSECOND) };
	if (zone)
		*zone = (struct timezone){ 0 };
	return 0;
}
ALSO_NAMED(gettimeofday, __vdso_gettimeofday);

time_t __vdso_time(time_t *out)
{
	uint64_t now;
	if (!read_clock(CLOCK_REALTIME, &now))
		return host_call(time, out);
	time_t seconds = (time_t)(now / SECOND);
	if (out)
		*out = seconds;
	return seconds;
}
ALSO_NAMED(time, __vdso_time);

int64_t __vdso_clock_getres(int32_t id, struct timespec *out)
{
	if (!clock_is_in(id, REALTIME_CLOCKS | MONOTONIC_CLOCKS))
		return host_call(clock_getres, id, out);
	if (out)
		*out = (struct timespec){ .tv_nsec = clock_resolution(id) };
	return 0;
}
ALSO_NAMED(clock_getres, __vdso_clock_getres);

int64_t __vdso_getcpu(uint32_t *cpu, uint32_t *node)
{
	uint32_t cpus = READ_ONCE(vdso_data.cpus), host_cpu;
	if (!cpus)
		return host_call(getcpu, cpu, node);
	__builtin_ia32_rdtscp(&host_cpu);
	if (cpu)
		*cpu = (host_cpu & CPU_NUMBER_MASK) % cpus;
	if (node)
		*node = 0;
	return 0;
}
ALSO_NAMED(getcpu, __vdso_getcpu);
