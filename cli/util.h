/* Failure, memory and lists for the cli. It is short-lived: running out of memory ends it, and what it
 * allocates for a sandbox's plan stays until it exits. */
#pragma once

#include "sentry/boot/message.h"

/* Prints "kordon: MESSAGE" on stderr as one line, with control characters escaped. */
PRINTF(1, 2) void say(const char *format, ...);
/* The same, and exits with the status for Kordon's own failure. */
_Noreturn PRINTF(1, 2) void die(const char *format, ...);
/* From now on die() first gives its message to `handler`, which may exit. NULL for none. */
void die_through(void (*handler)(const char *message));
/* What die() was given, or NULL. For functions that run at exit. */
const char *cause_of_death(void);
/* Dies with "cannot ACTION: CAUSE" if `result`, from libc, is -1. Otherwise returns it. */
int must(long result, const char *action);

/* A copy that a terminal shows as text: anything but printable UTF-8 is written as \xNN. */
char *printable(const char *text, size_t length);
/* The length of the printable character at `text`, or 0 if it is a control or not valid UTF-8. */
size_t printable_length(const uint8_t *text, size_t left);
bool is_utf8(const char *text, size_t length);

void *resize_array(void *items, size_t count, size_t item_size);
PRINTF(1, 2) char *format_string(const char *format, ...);

/* APPEND(items, count) = value; */
#define APPEND(items, count)                                                          \
	(*({                                                                          \
		(items) = resize_array(items, (size_t)(count) + 1, sizeof(*(items))); \
		&(items)[(count)++];                                                  \
	}))

void strings_add(struct strings *list, const char *string);
struct strings strings_of(const char *const *items, size_t count);
bool strings_hold(struct strings list, const char *string);
/* Whether it is one of `words`, which spaces part. NULL is none. */
bool is_listed(const char *word, const char *words);
bool starts_with(const char *string, const char *prefix);

/* Resolved. */
const char *current_folder(void);

/* Since 1970. */
nanos wall_clock(void);

/* False if an error cut it short. */
bool write_all(int fd, const void *bytes, size_t length);
