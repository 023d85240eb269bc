/* Shows arguments and results by type. Memory that cannot be read is shown as its address. */
#include "sentry/strace/show.h"

#include <stdlib.h>

#include "sentry/guest.h"
#include "sentry/strace/names.h"

/* How much is shown before "...". */
#define SHOWN_STRING_BYTES 160
#define SHOWN_BUFFER_BYTES 32
#define SHOWN_ELEMENTS 8

#define HIGHEST_ERRNO 4095

static size_t peek(const struct shown_call *call, uint64_t addr, void *to, size_t length)
{
	if (!call->memory || addr >= GUEST_TOP)
		return 0;
	return call->memory_ops->read(call->memory, addr, to, min(length, GUEST_TOP - addr));
}

static bool peek_all(const struct shown_call *call, uint64_t addr, void *to, size_t length)
{
	return peek(call, addr, to, length) == length;
}

static bool failed(const struct shown_call *call)
{
	return call->result < 0 && call->result >= -HIGHEST_ERRNO;
}

static void show_pointer(struct text *out, uint64_t addr)
{
	if (addr)
		text_printf(out, "%#lx", addr);
	else
		text_puts(out, "NULL");
}

static void show_quoted(struct text *out, const char *bytes, size_t length, bool cut)
{
	static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	text_puts(out, "\"");
	for (size_t i = 0; i < length; i++) {
		uint8_t byte = (uint8_t)bytes[i];
		const char *escape = byte ? strchr(special, byte) : NULL;
		bool digit_follows = i + 1 < length && bytes[i + 1] >= '0' && bytes[i + 1] <= '9';
		if (escape)
			text_printf(out, "\\%c", letters[escape - special]);
		else if (byte < ' ' || byte > '~')
			text_printf(out, "\\%0*o", digit_follows ? 3 : 1, byte);
		else
			text_add(out, &byte, 1);
	}
	text_puts(out, cut ? "\"..." : "\"");
}

static void show_string(struct text *out, const struct shown_call *call, uint64_t addr, size_t limit)
{
	char bytes[SHOWN_STRING_BYTES + 1];
	size_t got = peek(call, addr, bytes, limit + 1);
	size_t length = strnlen(bytes, got);
	if (length < got || length > limit)
		show_quoted(out, bytes, min(length, limit), length > limit);
	else
		show_pointer(out, addr);
}

static void show_buffer(struct text *out, const struct shown_call *call, uint64_t addr, uint64_t length)
{
	char bytes[SHOWN_BUFFER_BYTES];
	size_t shown = min(length, sizeof(bytes));
	if (peek_all(call, addr, bytes, shown))
		show_quoted(out, bytes, shown, shown < length);
	else
		show_pointer(out, addr);
}

static void show_argv(struct text *out, const struct shown_call *call, uint64_t addr)
{
	uint64_t strings[SHOWN_ELEMENTS + 1];
	size_t count = peek(call, addr, strings, sizeof(strings)) / sizeof(strings[0]);
	if (count == 0) {
		show_pointer(out, addr);
		return;
	}
	text_puts(out, "[");
	for (size_t i = 0; i < count && strings[i]; i++) {
		text_puts(out, i ? ", " : "");
		if (i < SHOWN_ELEMENTS)
			show_string(out, call, strings[i], SHOWN_BUFFER_BYTES);
		else
			text_puts(out, "...");
	}
	text_puts(out, "]");
}

/* Only the first `filled` bytes of the buffers mean anything. */
static void show_iovec(struct text *out, const struct shown_call *call, uint64_t addr, uint64_t count, uint64_t filled)
{
	struct span spans[SHOWN_ELEMENTS] = { 0 };
	size_t shown = min(count, ARRAY_SIZE(spans));
	if (!peek_all(call, addr, spans, shown * sizeof(spans[0]))) {
		show_pointer(out, addr);
		return;
	}
	text_puts(out, "[");
	for (size_t i = 0; i < shown; i++) {
		uint64_t length = min(spans[i].length, filled);
		filled -= length;
		text_puts(out, i ? ", {" : "{");
		show_buffer(out, call, spans[i].addr, length);
		text_printf(out, ", %lu}", spans[i].length);
	}
	text_puts(out, shown < count ? ", ...]" : "]");
}

static void show_wait_status(struct text *out, int status)
{
	if (WIFEXITED(status)) {
		text_printf(out, "[exited %d]", WEXITSTATUS(status));
	} else if (WIFCONTINUED(status)) {
		text_puts(out, "[continued]");
	} else {
		text_puts(out, WIFSTOPPED(status) ? "[stopped by " : "[killed by ");
		show_named(out, SHOW_SIGNAL, (uint64_t)(WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status)));
		text_puts(out, "]");
	}
}

static void show_structure(struct text *out, const struct shown_call *call, enum show how, uint64_t addr)
{
	struct abi_timespec time;
	uint64_t set;
	int32_t fds[2], status;
	if ((how == SHOW_TIMESPEC || how == SHOW_TIMESPEC_OUT) && peek_all(call, addr, &time, sizeof(time)))
		text_printf(out, "{tv_sec=%ld, tv_nsec=%ld}", time.sec, time.nsec);
	else if ((how == SHOW_SIGSET || how == SHOW_SIGSET_OUT) && peek_all(call, addr, &set, sizeof(set)))
		show_signal_set(out, set);
	else if (how == SHOW_FD_PAIR_OUT && peek_all(call, addr, fds, sizeof(fds)))
		text_printf(out, "[%d, %d]", fds[0], fds[1]);
	else if (how == SHOW_STATUS_OUT && call->result > 0 && peek_all(call, addr, &status, sizeof(status)))
		show_wait_status(out, status);
	else
		show_pointer(out, addr);
}

static void show_memory(struct text *out, const struct shown_call *call, enum show how, uint64_t addr, uint64_t next)
{
	if (!addr || (how >= SHOW_FIRST_OUTPUT && failed(call)))
		show_pointer(out, addr);
	else if (how == SHOW_STRING || how == SHOW_STRING_OUT)
		show_string(out, call, addr, SHOWN_STRING_BYTES);
	else if (how == SHOW_BUFFER || how == SHOW_BUFFER_OUT)
		show_buffer(out, call, addr, how == SHOW_BUFFER ? next : min(next, (uint64_t)call->result));
	else if (how == SHOW_IOVEC || how == SHOW_IOVEC_OUT)
		show_iovec(out, call, addr, next, how == SHOW_IOVEC ? UINT64_MAX : (uint64_t)call->result);
	else if (how == SHOW_ARGV)
		show_argv(out, call, addr);
	else
		show_structure(out, call, how, addr);
}

static void show_number(struct text *out, enum show how, uint64_t value)
{
	switch (how) {
	case SHOW_INT:
		text_printf(out, "%d", (int32_t)value);
		break;
	case SHOW_UINT:
		text_printf(out, "%u", (uint32_t)value);
		break;
	case SHOW_LONG:
		text_printf(out, "%ld", (int64_t)value);
		break;
	case SHOW_ULONG:
		text_printf(out, "%lu", value);
		break;
	case SHOW_HEX:
		text_printf(out, "%#x", (uint32_t)value);
		break;
	case SHOW_LONG_HEX:
		text_printf(out, "%#lx", value);
		break;
	case SHOW_MODE:
		text_printf(out, "%#03o", (uint16_t)value);
		break;
	case SHOW_POINTER:
		show_pointer(out, value);
		break;
	default:
		show_named(out, how, value);
	}
}

/* Each is followed by a comma unless it is the call's last. */
static void show_arguments(struct text *out, const struct shown_call *call, int first, int end)
{
	for (int i = first; i < end && call->info->shows[i] != SHOW_NOTHING; i++) {
		enum show how = call->info->shows[i];
		bool more = i + 1 < CALL_ARGUMENTS && call->info->shows[i + 1] != SHOW_NOTHING;
		if (how >= SHOW_FIRST_IN_MEMORY)
			show_memory(out, call, how, call->arguments[i], more ? call->arguments[i + 1] : 0);
		else
			show_number(out, how, call->arguments[i]);
		if (more)
			text_puts(out, ", ");
	}
}

static int first_output(const struct call_info *info)
{
	int i = 0;
	while (i < CALL_ARGUMENTS && info->shows[i] < SHOW_FIRST_OUTPUT)
		i++;
	return i;
}

void show_entry(struct text *out, const struct shown_call *call)
{
	show_arguments(out, call, 0, first_output(call->info));
}

void show_pending(struct text *out, const struct shown_call *call)
{
	struct shown_call unfilled = *call;
	unfilled.result = -EINPROGRESS;
	text_printf(out, "%s(", call->info->name);
	show_arguments(out, &unfilled, 0, CALL_ARGUMENTS);
	text_puts(out, ")");
}

void show_exit(struct text *out, const struct shown_call *call)
{
	show_arguments(out, call, first_output(call->info), CALL_ARGUMENTS);
	text_puts(out, ") = ");
	if (failed(call))
		show_error(out, (int)-call->result);
	else
		show_number(out, call->info->result == RESULT_ADDRESS ? SHOW_LONG_HEX : SHOW_LONG,
			    (uint64_t)call->result);
}
