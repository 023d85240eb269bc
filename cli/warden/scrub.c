/* Holding back the start of a value tells whoever can have text echoed that it is one, and so lets them guess a value
 * byte by byte. After the first telling hold, what is held therefore depends on line ends alone: no value has one. */
#include "cli/warden/scrub.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#define MASK '*'
#define TELLING_HOLD 4
/* A shorter value cannot spare its first bytes. */
#define SHORTEST_LONG_VALUE 12
#define SHORTEST_ENCODED 4
#define BASE64_GROUP 3
#define BASE64_BITS 6

static struct cursor *patterns;
static uint32_t pattern_count;
static size_t longest;
static bool holds_blindly, has_short_value;

char *base64_of(const void *bytes, size_t length)
{
	char *text = resize_array(NULL, length / BASE64_GROUP + 2, BASE64_GROUP + 1);
	EVP_EncodeBlock((uint8_t *)text, bytes, (int)length);
	return text;
}

static void add_pattern(const char *text, size_t length)
{
	for (const struct cursor *known = patterns; known && known < patterns + pattern_count; known++)
		if (known->left == length && memcmp(known->pos, text, length) == 0)
			return;
	APPEND(patterns, pattern_count) =
		(struct cursor){ memcpy(resize_array(NULL, length, 1), text, length), length };
	longest = max(longest, length);
}

/* The digits that stay the same whatever stands before and after the value. */
static void add_base64(const char *value, size_t offset)
{
	char *padded = format_string("%*s%s", (int)offset, "", value), *encoded = base64_of(padded, strlen(padded));
	size_t first = (offset * CHAR_BIT + BASE64_BITS - 1) / BASE64_BITS,
	       end = strlen(padded) * CHAR_BIT / BASE64_BITS;
	if (end - first >= SHORTEST_ENCODED)
		add_pattern(encoded + first, end - first);
	free(encoded);
	free(padded);
}

/* With `backslashed` for JSON, or for a URL if that is NULL. */
static void add_escaped(const char *value, const char *backslashed)
{
	char *text = resize_array(NULL, strlen(value) + 1, sizeof("%ff")), *end = text;
	for (; *value; value++) {
		if (backslashed && strchr(backslashed, *value))
			*end++ = '\\';
		if (backslashed || isalnum((unsigned char)*value) || strchr("-._~", *value))
			*end++ = *value;
		else
			end += snprintf(end, sizeof("%ff"), "%%%02X", (unsigned char)*value);
	}
	add_pattern(text, (size_t)(end - text));
	free(text);
}

void scrub_add(const char *value)
{
	has_short_value |= strlen(value) < SHORTEST_LONG_VALUE;
	add_pattern(value, strlen(value));
	for (size_t offset = 0; offset < BASE64_GROUP; offset++)
		add_base64(value, offset);
	add_escaped(value, NULL);
	add_escaped(value, "\"\\");
	add_escaped(value, "\"\\/");
}

/* Searches `raw`, so that to mask one value cannot hide another that overlaps it. */
static void mask(const uint8_t *raw, uint8_t *clean, size_t length)
{
	for (const struct cursor *pattern = patterns; pattern < patterns + pattern_count; pattern++)
		for (const uint8_t *at = raw;
		     (at = memmem(at, length - (size_t)(at - raw), pattern->pos, pattern->left)); at++)
			memset(clean + (at - raw), MASK, pattern->left);
}

void scrub_text(char *text)
{
	char *raw = format_string("%s", text);
	mask((const uint8_t *)raw, (uint8_t *)text, strlen(text));
	free(raw);
}

static bool starts_a_pattern(const uint8_t *bytes, size_t length)
{
	for (const struct cursor *pattern = patterns; pattern < patterns + pattern_count; pattern++)
		if (length < pattern->left && *bytes == *pattern->pos && memcmp(bytes, pattern->pos, length) == 0)
			return true;
	return false;
}

static size_t bytes_to_hold(const uint8_t *end, size_t length)
{
	size_t held = 0;
	while (held < length && held + 1 < longest && *(end - held - 1) != '\n' && *(end - held - 1) != '\r')
		held++;
	while (!holds_blindly && held > 0 && !starts_a_pattern(end - held, held))
		held--;
	holds_blindly |= held >= TELLING_HOLD;
	return held;
}

static void drop_settled(struct scrubber *scrubber)
{
	if (scrubber->settled == 0)
		return;
	scrubber->length -= scrubber->settled;
	scrubber->given -= scrubber->settled;
	memmove(scrubber->raw, scrubber->raw + scrubber->settled, scrubber->length);
	memmove(scrubber->clean, scrubber->clean + scrubber->settled, scrubber->length);
	scrubber->settled = 0;
}

static struct cursor give_up_to(struct scrubber *scrubber, size_t end)
{
	if (end <= scrubber->given)
		return (struct cursor){ 0 };
	struct cursor bytes = { scrubber->clean + scrubber->given, end - scrubber->given };
	scrubber->given = end;
	return bytes;
}

struct cursor scrub_more(struct scrubber *scrubber, const void *bytes, size_t length)
{
	drop_settled(scrubber);
	if (length == 0)
		return (struct cursor){ 0 };
	if (scrubber->capacity - scrubber->length < length) {
		scrubber->capacity = longest + length;
		scrubber->raw = resize_array(scrubber->raw, scrubber->capacity, 1);
		scrubber->clean = resize_array(scrubber->clean, scrubber->capacity, 1);
	}
	memcpy(scrubber->raw + scrubber->length, bytes, length);
	memcpy(scrubber->clean + scrubber->length, bytes, length);
	scrubber->length += length;
	mask(scrubber->raw, scrubber->clean, scrubber->length);
	scrubber->settled = scrubber->length - bytes_to_hold(scrubber->raw + scrubber->length, scrubber->length);
	return give_up_to(scrubber, scrubber->settled);
}

struct cursor scrub_pause(struct scrubber *scrubber)
{
	bool matters = has_short_value || scrubber->length - scrubber->settled >= TELLING_HOLD;
	return give_up_to(scrubber, matters ? 0 : scrubber->length);
}

struct cursor scrub_rest(struct scrubber *scrubber)
{
	scrubber->settled = scrubber->length;
	return give_up_to(scrubber, scrubber->length);
}

void scrubber_free(struct scrubber *scrubber)
{
	free(scrubber->raw);
	free(scrubber->clean);
}
