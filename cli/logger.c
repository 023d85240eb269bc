/* Writes the log. The sentry's lines are hostile: they are cut to length and escaped here again. */
#include "cli/logger.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_LINE (16 * KIB)
#define LOG_FILE_MODE 0600

static int output = STDERR_FILENO;
static const char *prefix = "";
static bool as_json, in_raw_mode, showed_lines;

void logger_open(const char *file_name, bool json, bool asked_for)
{
	as_json = json;
	if (!file_name && !json && !asked_for)
		prefix = "kordon: ";
	if (file_name)
		output = open(file_name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, LOG_FILE_MODE);
	if (output < 0)
		die("cannot open --log %s: %m", file_name);
}

void logger_set_raw(bool raw)
{
	in_raw_mode = raw && isatty(output);
}

/* With the fields that container engines read from a runtime's log. `text` is printable already. */
static char *json_record(const char *level, const char *text)
{
	char *quoted = resize_array(NULL, strlen(text) + 1, 2), *end = quoted;
	for (; *text; *end++ = *text++)
		if (*text == '"' || *text == '\\')
			*end++ = '\\';
	*end = '\0';

	char stamp[sizeof("2000-01-01T00:00:00Z")];
	struct tm now;
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &now));
	char *record = format_string("{\"level\":\"%s\",\"msg\":\"%s\",\"time\":\"%s\"}", level, quoted, stamp);
	free(quoted);
	return record;
}

static void write_record(const char *level, const char *bytes, size_t length)
{
	char *text = printable(bytes, length);
	char *record = as_json ? json_record(level, text) : NULL;
	char *line = format_string("%s%s%s", prefix, record ?: text, in_raw_mode ? "\r\n" : "\n");
	write_all(output, line, strlen(line));
	free(line);
	free(record);
	free(text);
}

void logger_printf(const char *level, const char *format, ...)
{
	char line[LONGEST_LINE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	write_record(level, line, strlen(line));
}

ssize_t logger_relay(int fd)
{
	static char pending[LONGEST_LINE];
	static size_t length;
	ssize_t got = read(fd, pending + length, sizeof(pending) - length);
	if (got <= 0)
		return got;
	length += (size_t)got;
	showed_lines = output == STDERR_FILENO;

	const char *start = pending, *end = pending + length;
	for (const char *stop; (stop = memchr(start, '\n', (size_t)(end - start))); start = stop + 1)
		write_record("info", start, (size_t)(stop - start));
	length = (size_t)(end - start);
	memmove(pending, start, length);
	if (length == sizeof(pending)) {
		write_record("info", pending, length);
		length = 0;
	}
	return got;
}

bool logger_is_on_stderr(void)
{
	return output == STDERR_FILENO;
}

bool logger_showed_lines(void)
{
	return showed_lines;
}
