/* Guest structures of the calls on processes, limits, credentials, scheduling and the system. */
#pragma once

#include "sentry/guest.h"
#include "sentry/system.h"

struct abi_clone_args {
	uint64_t flags, pidfd, child_tid, parent_tid, exit_signal;
	uint64_t stack, stack_size, tls;
	uint64_t set_tid, set_tid_size, cgroup;
};
_Static_assert(sizeof(struct abi_clone_args) == 88, "clone_args");

struct abi_rusage {
	struct abi_timeval user_time, system_time;
	int64_t peak_resident_kib, unused_sizes[3];
	int64_t minor_faults, major_faults, swaps, blocks_in, blocks_out;
	int64_t messages_sent, messages_received, signals;
	int64_t voluntary_switches, involuntary_switches;
};
_Static_assert(sizeof(struct abi_rusage) == 144, "rusage");

/* The platform does not tell a task's time in the sentry from its own, so all counts as user time. */
static inline struct abi_rusage rusage_of(const struct usage *usage)
{
	return (struct abi_rusage){
		.user_time = timeval_of(usage->cpu_time),
		.peak_resident_kib = (int64_t)(usage->peak_resident / KIB),
		.minor_faults = (int64_t)usage->faults,
		.voluntary_switches = (int64_t)usage->sleeps,
	};
}

struct abi_tms {
	int64_t user, system, children_user, children_system;
};
_Static_assert(sizeof(struct abi_tms) == 32, "tms");

_Static_assert(sizeof(struct limit) == 16, "rlimit");

struct abi_cap_header {
	uint32_t version;
	int32_t pid;
};
_Static_assert(sizeof(struct abi_cap_header) == 8, "cap_user_header");

/* One for each 32 capabilities. */
struct abi_cap_data {
	uint32_t effective, permitted, inheritable;
};
_Static_assert(sizeof(struct abi_cap_data) == 12, "cap_user_data");

struct abi_sched_attr {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
	uint32_t least_utilisation, most_utilisation;
};
_Static_assert(sizeof(struct abi_sched_attr) == 56, "sched_attr");

struct abi_utsname {
	char system[SYSTEM_NAME_SIZE], hostname[SYSTEM_NAME_SIZE], release[SYSTEM_NAME_SIZE];
	char version[SYSTEM_NAME_SIZE], machine[SYSTEM_NAME_SIZE], domainname[SYSTEM_NAME_SIZE];
};
_Static_assert(sizeof(struct abi_utsname) == 390, "utsname");

struct abi_sysinfo {
	int64_t uptime;
	uint64_t loads[3];
	uint64_t total_ram, free_ram, shared_ram, buffer_ram, total_swap, free_swap;
	uint16_t tasks, padding[3];
	uint64_t total_high, free_high;
	uint32_t unit, end_padding;
};
_Static_assert(sizeof(struct abi_sysinfo) == 112, "sysinfo");

DEFINE_GPTR(rusage, struct abi_rusage)
DEFINE_GPTR(tms, struct abi_tms)
DEFINE_GPTR(rlimit, struct limit)
DEFINE_GPTR(cap_header, struct abi_cap_header)
DEFINE_GPTR(utsname, struct abi_utsname)
DEFINE_GPTR(sysinfo, struct abi_sysinfo)

/* Reads a structure that has grown over Linux's versions, and that the guest says has `guest_size` bytes.
 * Fields that it lacks are zeroed. -E2BIG if it sets any that we do not know. */
MUST_USE int get_growing_struct(struct task *t, uint64_t addr, uint64_t guest_size, void *to, size_t size);
