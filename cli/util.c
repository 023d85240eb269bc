/* Messages, memory and lists for the cli. */
#include "cli/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define ESCAPE_LENGTH (sizeof("\\xff") - 1)

static _Noreturn void out_of_memory(void)
{
	fputs("kordon: out of memory\n", stderr);
	exit(EXIT_KORDON_FAILED);
}

static char *format_list(const char *format, va_list arguments)
{
	char *string;
	if (vasprintf(&string, format, arguments) < 0)
		out_of_memory();
	return string;
}

char *format_string(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *string = format_list(format, arguments);
	va_end(arguments);
	return string;
}

size_t printable_length(const uint8_t *text, size_t left)
{
	static const uint32_t lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	if (text[0] < 0x80)
		return text[0] >= ' ' && text[0] != 0x7f;
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	if (text[0] < 0xc0 || text[0] > 0xf4 || length > left)
		return 0;
	uint32_t code = text[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code >= lowest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

char *printable(const char *text, size_t length)
{
	char *copy = resize_array(NULL, length + 1, ESCAPE_LENGTH), *end = copy;
	for (size_t i = 0; i < length;) {
		size_t run = printable_length((const uint8_t *)text + i, length - i);
		if (run)
			end = mempcpy(end, text + i, run);
		else
			end += snprintf(end, ESCAPE_LENGTH + 1, "\\x%02x", (uint8_t)text[i]);
		i += run ?: 1;
	}
	*end = '\0';
	return copy;
}

bool is_utf8(const char *text, size_t length)
{
	const uint8_t *bytes = (const uint8_t *)text;
	for (size_t i = 0, run; i < length; i += run) {
		bool is_high_control = bytes[i] == 0xc2 && i + 1 < length && (bytes[i + 1] & 0xc0) == 0x80;
		run = bytes[i] < 0x80 ? 1 : is_high_control ? 2 : printable_length(bytes + i, length - i);
		if (!run)
			return false;
	}
	return true;
}

static void say_list(const char *format, va_list arguments)
{
	char *raw = format_list(format, arguments);
	char *line = printable(raw, strlen(raw));
	fprintf(stderr, "kordon: %s\n", line);
	free(line);
	free(raw);
}

void say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
}

static void (*death_handler)(const char *message);
static const char *last_words;

const char *cause_of_death(void)
{
	return last_words;
}

void die_through(void (*handler)(const char *message))
{
	death_handler = handler;
}

void die(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *message = format_list(format, arguments);
	va_end(arguments);
	last_words = message;
	if (death_handler)
		TAKE(death_handler)(message);
	say("%s", message);
	exit(EXIT_KORDON_FAILED);
}

int must(long result, const char *action)
{
	if (result == -1)
		die("cannot %s: %m", action);
	return (int)result;
}

void *resize_array(void *items, size_t count, size_t item_size)
{
	void *resized = reallocarray(items, count, item_size);
	if (!resized)
		out_of_memory();
	return resized;
}

void strings_add(struct strings *list, const char *string)
{
	list->items = resize_array(list->items, (size_t)list->count + 2, sizeof(*list->items));
	list->items[list->count++] = string;
	list->items[list->count] = NULL;
}

struct strings strings_of(const char *const *items, size_t count)
{
	struct strings list = { 0 };
	for (size_t i = 0; i < count; i++)
		strings_add(&list, items[i]);
	return list;
}

bool strings_hold(struct strings list, const char *string)
{
	for (uint32_t i = 0; i < list.count; i++)
		if (strcmp(list.items[i], string) == 0)
			return true;
	return false;
}

bool is_listed(const char *word, const char *words)
{
	for (size_t length; word && (length = strcspn(words, " ")) > 0; words += length + (words[length] != '\0'))
		if (strlen(word) == length && strncmp(word, words, length) == 0)
			return true;
	return false;
}

bool starts_with(const char *string, const char *prefix)
{
	return strncmp(string, prefix, strlen(prefix)) == 0;
}

const char *current_folder(void)
{
	const char *path = getcwd(NULL, 0);
	if (!path)
		die("cannot find the current folder: %m");
	return path;
}

nanos wall_clock(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

bool write_all(int fd, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t written = write(fd, (const char *)bytes + done, length - done);
		if (written >= 0)
			done += (size_t)written;
		else if (errno != EAGAIN || poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1) < 0)
			return false;
	}
	return true;
}
