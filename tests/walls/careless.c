/* Is built as the sentry is, and makes the mistake that its argument names. It exits with 0 if nothing stops it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "platform/base/lock.h"
#include "platform/base/ref.h"
#include "platform/base/worker.h"

#define OPAQUE __attribute__((noinline))
#define SMALL 16

static volatile size_t too_long = 2 * (size_t)SMALL;
static char *volatile seen;

/* The compiler cannot know what such a pointer leads to. */
static char *hide(const void *pointer)
{
	seen = (char *)pointer;
	return seen;
}

static OPAQUE void overrun_local(void)
{
	char local[SMALL];
	memset(hide(local), 'x', too_long);
	seen = NULL;
}

static OPAQUE void overrun_global(void)
{
	static char global[SMALL];
	memset(global, 'x', too_long);
	hide(global);
}

static void change_table(void)
{
	static void (*const table[])(void) = { overrun_local };
	*(volatile char *)hide(table) = 0;
}

static OPAQUE size_t count_and_soil(void)
{
	char local[KIB];
	volatile char *bytes = hide(local);
	size_t count = 0;
	for (size_t i = 0; i < sizeof(local); i++) {
		count += bytes[i] != 0; /* NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult) */
		bytes[i] = 'x';
	}
	seen = NULL;
	return count;
}

static void read_unset_local(void)
{
	size_t first = count_and_soil();
	printf("%zu\n", first + count_and_soil());
}

static void wrap_reference(void)
{
	ref_get((struct ref *)hide(&(struct ref){ UINT64_MAX }));
}

static void wrap_count(void)
{
	COUNT_UP(*(int32_t *)hide(&(int32_t){ INT32_MAX }));
}

static void drop_count(void)
{
	COUNT_DOWN(*(uint32_t *)hide(&(uint32_t){ 0 }));
}

/* Prints the size and the access of the mapping that ends where the stack does. */
static void show_guard(void *unused UNUSED)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0), start, end, former_start = 0, former_end = 0;
	char line[KIB], access[sizeof("rwxp")] = "";
	FILE *maps = fopen("/proc/self/maps", "r");
	while (maps && fgets(line, sizeof(line), maps)) {
		char *rest;
		start = strtoul(line, &rest, 16);
		end = strtoul(rest + 1, &rest, 16);
		if (start <= here && here < end && former_end == start)
			printf("%lu %s\n", former_end - former_start, access);
		snprintf(access, sizeof(access), "%.4s", rest + 1);
		former_start = start;
		former_end = end;
	}
	exit(EXIT_SUCCESS);
}

static void look_below_stack(void)
{
	kernel_lock();
	if (worker_start(show_guard, NULL) < 0)
		exit(EXIT_FAILURE);
	kernel_unlock();
	pause();
}

int main(int argc, char **argv)
{
#define MISTAKE(function)                             \
	{                                             \
		.name = #function, .make = (function) \
	}
	static const struct {
		const char *name;
		void (*make)(void);
	} mistakes[] = { MISTAKE(overrun_local),    MISTAKE(overrun_global),  MISTAKE(change_table),
			 MISTAKE(read_unset_local), MISTAKE(wrap_reference),  MISTAKE(wrap_count),
			 MISTAKE(drop_count),	    MISTAKE(look_below_stack) };
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(mistakes); i++)
		if (strcmp(argv[1], mistakes[i].name) == 0) {
			mistakes[i].make();
			return EXIT_SUCCESS;
		}
	return EXIT_FAILURE;
}
