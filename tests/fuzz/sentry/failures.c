/* Makes one allocation or one host call fail. Host calls are also made without the kernel lock. */
#include <sys/syscall.h>

#include "tests/fuzz/sentry/harness.h"

#if !defined HOST_CALLS_CAN_FAIL && !defined __clang_analyzer__
#error "this folder was configured without -DHOST_CALLS_CAN_FAIL; delete it"
#endif

static _Atomic uint64_t left[FAILURE_KINDS];
_Atomic bool *failure_mark;
__thread bool is_spared;

void failure_plan(enum failure_kind kind, uint64_t number)
{
	left[kind] = number;
}

void failures_end(void)
{
	left[ALLOCATION] = left[HOST_CALL] = 0;
}

static bool fails(enum failure_kind kind)
{
	uint64_t before = left[kind];
	while (before && !is_spared && !atomic_compare_exchange_weak(&left[kind], &before, before - 1))
		;
	if (before != 1 || is_spared)
		return false;
	*failure_mark = true;
	return true;
}

void *__real_malloc(size_t size);
void *__real_realloc(void *memory, size_t size);
bool __real_charge(uint64_t bytes);

void *__wrap_malloc(size_t size)
{
	return fails(ALLOCATION) ? NULL : __real_malloc(size);
}

void *__wrap_realloc(void *memory, size_t size)
{
	return fails(ALLOCATION) ? NULL : __real_realloc(memory, size);
}

bool __wrap_charge(uint64_t bytes)
{
	return !fails(ALLOCATION) && __real_charge(bytes);
}

/* 0 for the calls that cannot fail with sound arguments. */
static int error_of(int64_t number)
{
	switch (number) {
	case SYS_clock_gettime:
	case SYS_close:
	case SYS_epoll_wait:
	case SYS_futex:
	case SYS_getrandom:
	case SYS_munmap:
	case SYS_sched_yield:
	case SYS_timerfd_settime:
		return 0;
	case SYS_openat:
	case SYS_inotify_init1:
		return EMFILE;
	case SYS_preadv2:
	case SYS_getdents64:
	case SYS_fsync:
		return EIO;
	case SYS_pwritev2:
	case SYS_fallocate:
	case SYS_inotify_add_watch:
		return ENOSPC;
	default:
		return ENOMEM;
	}
}

int host_call_failure(int64_t number)
{
	if (!error_of(number) || !fails(HOST_CALL))
		return 0;
	if (is_traced)
		fprintf(stderr, "host call %ld fails\n", number);
	return -error_of(number);
}
