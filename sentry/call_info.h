/* What syscall-tables/calls says about each system call, for --strace and `kordon syscalls`. */
#pragma once

#include <string.h>

#include "platform/base/base.h"

#define CALL_NUMBER_LIMIT 512
#define CALL_ARGUMENTS 6

enum support {
	SUPPORT_NONE,
	SUPPORT_PARTIAL,
	SUPPORT_FULL,
};

/* How an argument is shown. syscall-tables/trace_formats.py chooses. */
enum show {
	SHOW_NOTHING, /* past the last argument */
	SHOW_INT,
	SHOW_UINT,
	SHOW_LONG,
	SHOW_ULONG,
	SHOW_HEX,
	SHOW_LONG_HEX,
	SHOW_MODE,
	SHOW_POINTER,

	/* Numbers with names. */
	SHOW_ACCESS,
	SHOW_AT_FLAGS,
	SHOW_CLOCK,
	SHOW_CLONE_FLAGS,
	SHOW_DIRFD,
	SHOW_FCNTL,
	SHOW_FILE_FLAGS,
	SHOW_FUTEX_OP,
	SHOW_MAP_FLAGS,
	SHOW_MASK_HOW,
	SHOW_OPEN_FLAGS,
	SHOW_PROT,
	SHOW_SIGNAL,
	SHOW_WHENCE,

	/* Memory that the call reads. */
	SHOW_ARGV,
	SHOW_FIRST_IN_MEMORY = SHOW_ARGV,
	SHOW_BUFFER, /* the next argument is its length */
	SHOW_IOVEC, /* the next argument is its count */
	SHOW_SIGSET,
	SHOW_STRING,
	SHOW_TIMESPEC,

	/* Memory that the call fills in, if it succeeds. */
	SHOW_BUFFER_OUT, /* the result is its length */
	SHOW_FIRST_OUTPUT = SHOW_BUFFER_OUT,
	SHOW_FD_PAIR_OUT,
	SHOW_IOVEC_OUT,
	SHOW_SIGSET_OUT,
	SHOW_STATUS_OUT,
	SHOW_STRING_OUT,
	SHOW_TIMESPEC_OUT,
};

enum call_result {
	RESULT_NUMBER,
	RESULT_ADDRESS,
	RESULT_NEVER, /* the guest does not come back from the call */
};

struct call_info {
	const char *name; /* NULL for a number that Linux does not have */
	const char *note;
	uint8_t support; /* enum support */
	uint8_t result; /* enum call_result */
	uint8_t shows[CALL_ARGUMENTS]; /* enum show */
};

extern const struct call_info call_table[CALL_NUMBER_LIMIT];

/* NULL for a number that Linux does not have. */
static inline const struct call_info *call_info(uint64_t number)
{
	return number < CALL_NUMBER_LIMIT && call_table[number].name ? &call_table[number] : NULL;
}

/* The number of the call whose name is the first `length` bytes of `name`, or -1. */
static inline int call_number(const char *name, size_t length)
{
	for (int number = 0; number < CALL_NUMBER_LIMIT; number++) {
		const char *known = call_table[number].name;
		if (known && strlen(known) == length && memcmp(known, name, length) == 0)
			return number;
	}
	return -1;
}
