/* Log lines. Each is one write, and needs neither the kernel lock nor an allocation. */
#include "platform/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "platform/base/host.h"

#define LINE_BYTES 2048
#define ESCAPE_BYTES 4
#define OWN_FAILURE_STATUS 125

int log_fd = STDERR_FILENO;
bool log_debug_enabled;

static PRINTF(1, 0) void write_line(const char *format, va_list arguments)
{
	char plain[LINE_BYTES], line[LINE_BYTES];
	size_t length = 0;
	if (log_fd < 0 || vsnprintf(plain, sizeof(plain), format, arguments) < 0)
		return;
	for (const char *at = plain; *at && length + ESCAPE_BYTES < sizeof(line); at++) {
		unsigned char byte = (unsigned char)*at;
		if (byte >= ' ' && byte <= '~')
			line[length++] = *at;
		else
			length += (size_t)snprintf(line + length, ESCAPE_BYTES + 1, "\\x%02x", byte);
	}
	line[length++] = '\n';
	struct iovec whole = { line, length };
	host_writev(log_fd, &whole, 1, HOST_POSITION);
}

void log_line(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_line(format, arguments);
	va_end(arguments);
}

void panic(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_line(format, arguments);
	va_end(arguments);
	_exit(OWN_FAILURE_STATUS);
}

void assertion_failed(const char *file, int line, const char *condition)
{
	log_line("%s:%d: assertion failed: %s", file, line, condition);
	__builtin_trap();
}
