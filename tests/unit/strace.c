/* How --strace shows calls, over a page of make-believe guest memory. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#include "sentry/strace/show.h"
#include "tests/unit/unit.h"

#define BASE 0x10000

static char page[PAGE_BYTES];
static size_t page_used;

static size_t read_page(void *memory, uint64_t addr, void *to, size_t length)
{
	if (addr < BASE || addr - BASE >= PAGE_BYTES)
		return 0;
	length = min(length, BASE + PAGE_BYTES - addr);
	memcpy(to, (char *)memory + (addr - BASE), length);
	return length;
}

static uint64_t place(const void *bytes, size_t length)
{
	memcpy(page + page_used, bytes, length);
	page_used += length;
	return BASE + page_used - length;
}

static uint64_t string(const char *text)
{
	return place(text, strlen(text) + 1);
}

static void expect(const char *want, const struct call_info *info, const uint64_t *arguments, int64_t result)
{
	static const struct iter_memory_ops ops = { .read = read_page };
	struct shown_call call = { .info = info, .memory_ops = &ops, .memory = page, .result = result };
	memcpy(call.arguments, arguments, sizeof(call.arguments));
	AUTO_TEXT line = { 0 };
	show_entry(&line, &call);
	show_exit(&line, &call);
	ck_assert_str_eq(line.bytes, want);
}

#define SHOWS(...) (&(const struct call_info){ .shows = { __VA_ARGS__ } })
#define VALUES(...) ((const uint64_t[CALL_ARGUMENTS]){ __VA_ARGS__ })

UNIT_TEST(a_failed_open_has_names_for_its_flags_and_error)
{
	expect("AT_FDCWD, \"/a\", O_WRONLY|O_CREAT|O_CLOEXEC, 0644) = -1 ENOENT (No such file or directory)",
	       SHOWS(SHOW_DIRFD, SHOW_STRING, SHOW_OPEN_FLAGS, SHOW_MODE),
	       VALUES((uint64_t)AT_FDCWD, string("/a"), O_WRONLY | O_CREAT | O_CLOEXEC, 0644), -ENOENT);
}

UNIT_TEST(bits_without_a_name_are_shown_in_hex)
{
	expect("PROT_NONE, PROT_READ|0x100, MAP_PRIVATE|MAP_ANONYMOUS) = 0",
	       SHOWS(SHOW_PROT, SHOW_PROT, SHOW_MAP_FLAGS), VALUES(0, PROT_READ | 0x100, MAP_PRIVATE | MAP_ANONYMOUS),
	       0);
}

UNIT_TEST(signals_are_named_alone_in_sets_and_in_clone_flags)
{
	uint64_t few = 1 << (SIGINT - 1) | 1 << (SIGTERM - 1), most = ~(uint64_t)(1 << (SIGKILL - 1));
	expect("SIGRT_2, 65, [INT TERM], ~[KILL], CLONE_VM|SIGCHLD) = ? ERESTARTSYS (Interrupted)",
	       SHOWS(SHOW_SIGNAL, SHOW_SIGNAL, SHOW_SIGSET, SHOW_SIGSET, SHOW_CLONE_FLAGS),
	       VALUES(34, 65, place(&few, sizeof(few)), place(&most, sizeof(most)), CLONE_VM | SIGCHLD), -ERESTARTSYS);
}

UNIT_TEST(buffers_are_escaped_and_cut)
{
	const struct call_info *write = SHOWS(SHOW_BUFFER, SHOW_ULONG);
	expect("\"\\33[\\0001\\\"\\n\\377\\0\", 8) = 8", write, VALUES(place("\033[\0001\"\n\377", 8), 8), 8);
	expect("\"0123456789abcdef0123456789abcdef\"..., 18446744073709551615) = 1", write,
	       VALUES(string("0123456789abcdef0123456789abcdef0"), UINT64_MAX), 1);
}

UNIT_TEST(an_output_shows_only_what_the_call_filled_in)
{
	uint64_t buffer = string("abcdef");
	struct span spans[] = { { buffer, 2 }, { buffer + 2, 4 } };
	expect("\"abc\", 6) = 3", SHOWS(SHOW_BUFFER_OUT, SHOW_ULONG), VALUES(buffer, 6), 3);
	expect("0x10000, 6) = -1 EIO (Input/output error)", SHOWS(SHOW_BUFFER_OUT, SHOW_ULONG), VALUES(buffer, 6),
	       -EIO);
	expect("[{\"ab\", 2}, {\"c\", 4}], 2) = 3", SHOWS(SHOW_IOVEC_OUT, SHOW_INT),
	       VALUES(place(spans, sizeof(spans)), 2), 3);
}

UNIT_TEST(argv_shows_its_strings)
{
	uint64_t argv[] = { string("ls"), string("-l"), 1, 0 };
	expect("[\"ls\", \"-l\", 0x1]) = 0", SHOWS(SHOW_ARGV), VALUES(place(argv, sizeof(argv))), 0);
}

UNIT_TEST(memory_that_cannot_be_read_is_shown_as_its_address)
{
	page[PAGE_BYTES - 1] = 'x';
	expect("NULL, 0x10fff, 0x10fff, 0xffffffffffffffff, 0x8, 1) = 0",
	       SHOWS(SHOW_STRING, SHOW_STRING, SHOW_TIMESPEC, SHOW_ARGV, SHOW_IOVEC, SHOW_INT),
	       VALUES(0, BASE + PAGE_BYTES - 1, BASE + PAGE_BYTES - 1, UINT64_MAX, 8, 1), 0);
}
