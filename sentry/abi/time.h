/* The guest's structures for clocks and timers. */
#pragma once

#include "sentry/guest.h"

struct abi_timezone {
	int32_t minutes_west, daylight_saving;
};
_Static_assert(sizeof(struct abi_timezone) == 8, "timezone");
DEFINE_GPTR(timezone, struct abi_timezone)

struct abi_itimerval {
	struct abi_timeval interval, value;
};
_Static_assert(sizeof(struct abi_itimerval) == 32, "itimerval");
DEFINE_GPTR(itimerval, struct abi_itimerval)

struct abi_itimerspec {
	struct abi_timespec interval, value;
};
_Static_assert(sizeof(struct abi_itimerspec) == 32, "itimerspec");
DEFINE_GPTR(itimerspec, struct abi_itimerspec)

struct abi_sigevent {
	uint64_t value;
	int32_t signo, notify;
	int32_t tid;
	uint8_t padding[44];
};
_Static_assert(sizeof(struct abi_sigevent) == 64, "sigevent");
DEFINE_GPTR(sigevent, struct abi_sigevent)

struct abi_timex {
	uint32_t modes, padding1;
	int64_t offset, frequency, max_error, estimated_error;
	int32_t status, padding2;
	int64_t constant, precision, tolerance;
	struct abi_timeval time;
	int64_t tick;
	uint8_t pulse_statistics[64];
	int32_t tai;
	uint8_t padding3[44];
};
_Static_assert(sizeof(struct abi_timex) == 208, "timex");
DEFINE_GPTR(timex, struct abi_timex)
