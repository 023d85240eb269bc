/* What every file of the sentry needs: integer types, errno values and a few macros. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define UNUSED __attribute__((unused))
#define PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
/* The build zeroes all other locals. For a large buffer on a hot path, of which only bytes just written are read. */
#if __has_attribute(uninitialized)
#define NOT_ZEROED __attribute__((uninitialized))
#else
#define NOT_ZEROED
#endif
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

/* `AUTO(file) *f = ...` releases f when it leaves scope. DEFINE_AUTO makes a type usable with it;
 * its release function must accept NULL. TAKE moves the reference out of such a variable. */
#define AUTO(T) __attribute__((cleanup(T##_cleanup))) struct T
#define DEFINE_AUTO(T, release)                           \
	static inline void T##_cleanup(struct T **object) \
	{                                                 \
		release(*object);                         \
	}
#define TAKE(variable)                                  \
	({                                              \
		__typeof__(variable) taken_ = variable; \
		(variable) = NULL;                      \
		taken_;                                 \
	})

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define min(a, b)                              \
	({                                     \
		__auto_type min_a = (a);       \
		__auto_type min_b = (b);       \
		min_a < min_b ? min_a : min_b; \
	})
#define max(a, b)                              \
	({                                     \
		__auto_type max_a = (a);       \
		__auto_type max_b = (b);       \
		max_a > max_b ? max_a : max_b; \
	})

/* One access, for memory that a guest can change at any moment. */
#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)

#define PAGE_BITS 12
#define PAGE_BYTES ((uint64_t)1 << PAGE_BITS)
#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* `unit` is a power of two. align_up wraps to 0 at the top of the range. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
	return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return align_down(value + unit - 1, unit);
}

static inline uint64_t page_down(uint64_t value)
{
	return align_down(value, PAGE_BYTES);
}

static inline uint64_t page_up(uint64_t value)
{
	return align_up(value, PAGE_BYTES);
}

/* Results of an interrupted call. Signal delivery turns them into a restart or EINTR. */
enum {
	ERESTARTSYS = 512, /* restart unless a handler without SA_RESTART runs */
	ERESTARTNOINTR = 513, /* always restart */
	ERESTARTNOHAND = 514, /* restart unless a handler runs */
	ERESTART_RESTARTBLOCK = 516, /* the same, through the task's restart record */
};

/* For our own mistakes: no guest input may reach one. Ends the sandbox. */
_Noreturn void assertion_failed(const char *file, int line, const char *condition);
#define ASSERT(condition) (likely(condition) ? (void)0 : assertion_failed(__FILE__, __LINE__, #condition))
