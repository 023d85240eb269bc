/* Tests of guest behaviour, which must pass on Linux and on Kordon alike.
 * Each runs in a process group of its own, in an empty working folder, with a time limit. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

void test_register(const char *file, const char *name, void (*test)(void));
void helper_register(const char *name, int (*helper)(int argc, char **argv));
_Noreturn __attribute__((format(printf, 3, 4))) void test_fail(const char *file, int line, const char *format, ...);
_Noreturn void test_skip(const char *why);

#define TEST(name)                                                     \
	static void name(void);                                        \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		test_register(__FILE__, #name, name);                  \
	}                                                              \
	static void name(void)

/* A program for tests to execute: `test_program --helper NAME ARG...` runs it with argv[0] NAME. */
#define HELPER(name)                                                   \
	static int name(int argc, char **argv);                        \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		helper_register(#name, name);                          \
	}                                                              \
	static int name(int argc __attribute__((unused)), char **argv __attribute__((unused)))
extern const char *test_program;

static inline void test_true(const char *file, int line, const char *what, bool holds)
{
	if (!holds)
		test_fail(file, line, "%s (errno: %s)", what, strerror(errno));
}

static inline void test_equal(const char *file, int line, const char *what, int64_t got, int64_t want)
{
	if (got != want)
		test_fail(file, line, "%s is %ld, not %ld (errno: %s)", what, got, want, strerror(errno));
}

static inline int64_t test_ok(const char *file, int line, const char *what, int64_t result)
{
	if (result < 0)
		test_fail(file, line, "%s: %s", what, strerror(errno));
	return result;
}

static inline void test_errno(const char *file, int line, const char *what, int64_t result, int want)
{
	if (result != -1 || errno != want)
		test_fail(file, line, "%s gave %ld (errno: %s), not \"%s\"", what, result, strerror(errno),
			  strerror(want));
}

static inline void test_string(const char *file, int line, const char *what, const char *got, const char *want)
{
	if (!got || strcmp(got, want) != 0)
		test_fail(file, line, "%s is \"%s\", not \"%s\"", what, got ? got : "(null)", want);
}

#define CHECK(condition) test_true(__FILE__, __LINE__, #condition, condition)
#define CHECK_EQ(got, want) test_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(want))
#define CHECK_STR(got, want) test_string(__FILE__, __LINE__, #got, got, want)
/* The call must return -1 with this errno. */
#define CHECK_ERRNO(call, want) test_errno(__FILE__, __LINE__, #call, (int64_t)(call), want)
/* The call must not fail; gives its result. */
#define OK(call)                                                  \
	({                                                        \
		__auto_type ok_ = (call);                         \
		test_ok(__FILE__, __LINE__, #call, (int64_t)ok_); \
		ok_;                                              \
	})

/* Waits for a child and gives its exit code, or 128 plus the signal that killed it. */
int wait_for(pid_t child);
void sleep_ms(int milliseconds);
/* Creates or replaces a file. */
void write_file(const char *path, const char *contents);
/* A file's contents, in memory that lasts until the test ends. */
char *read_file(const char *path);
