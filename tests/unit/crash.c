/* What a crash leaves in the log. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "sentry/crash.h"
#include "tests/unit/unit.h"

#define OWN_FAILURE 125
#define SMALL_FUNCTION_BYTES 128

extern const char program_start[] __asm__("__executable_start");

__attribute__((noinline)) static void fail_an_assertion(void)
{
	ASSERT(getpid() < 0);
}

__attribute__((noinline)) static void divide_by_zero(void)
{
	__asm__ volatile("xor %%ecx, %%ecx; div %%ecx" : : : "eax", "ecx", "edx");
}

__attribute__((noinline)) static void write_to_a_wild_address(void)
{
	__asm__ volatile("movb $0, 0x18");
}

__attribute__((noinline)) static void call_a_wild_address(void)
{
	void (*volatile wild)(void) = (void (*)(void))0x28;
	wild();
	_exit(0); /* a tail call would leave no frame */
}

static bool has_offset_in(char *offsets, void (*function)(void))
{
	uintptr_t start = (uintptr_t)function - (uintptr_t)program_start;
	for (uintptr_t offset; (offset = strtoul(offsets, &offsets, 16)) != 0;)
		if (offset >= start && offset < start + SMALL_FUNCTION_BYTES)
			return true;
	return false;
}

static void expect_backtrace(void (*crash)(void), const char *cause)
{
	int ends[2], status;
	ck_assert_int_eq(pipe(ends), 0);
	pid_t child = fork();
	if (child == 0) {
		log_fd = ends[1];
		crash_handler_install("unit-tests");
		crash();
		_exit(0);
	}
	close(ends[1]);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, W_EXITCODE(OWN_FAILURE, 0));

	char log[PAGE_BYTES] = { 0 };
	ck_assert_int_gt(read(ends[0], log, sizeof(log) - 1), 0);
	ck_assert_msg(strstr(log, cause), "%s", log);
	char *command = strstr(log, "addr2line");
	char *offsets = command ? strstr(command, " 0x") : NULL;
	ck_assert_msg(offsets && has_offset_in(offsets, crash), "%s", log);
}

UNIT_TEST(a_failed_assertion_logs_its_caller)
{
	expect_backtrace(fail_an_assertion, "getpid() < 0");
}

UNIT_TEST(a_division_by_zero_logs_its_place)
{
	expect_backtrace(divide_by_zero, "SIGFPE");
}

UNIT_TEST(a_wild_write_logs_its_place_and_address)
{
	expect_backtrace(write_to_a_wild_address, "SIGSEGV at address 0x18");
}

UNIT_TEST(a_call_through_a_bad_pointer_logs_the_caller)
{
	expect_backtrace(call_a_wild_address, "SIGSEGV at address 0x28");
}
