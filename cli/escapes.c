/* Splits terminal output as ECMA-48 does. Each sequence is held until it is whole, and a malformed one is
 * dropped, so the terminal cannot read the bytes in another way than this code did. */
#include "cli/escapes.h"

#include <stdlib.h>
#include <string.h>

enum {
	ENQ = 0x05,
	BEL = 0x07,
	ESC = 0x1b,
	FIRST_FINAL = 0x40,
	LAST_FINAL = 0x7e,
	FIRST_PARAMETER = 0x30,
	C1_FIRST = 0x80,
	C1_CSI = 0x9b,
	C1_LAST = 0x9f,
	C1_UTF8_LEAD = 0xc2,
};

#define NUMBERS "0123456789;:"

/* Cursor keys, wrapping, the cursor, the other screen and synchronised output. None makes a report. */
static bool are_quiet_modes(const char *list)
{
	static const unsigned long quiet[] = { 1, 7, 12, 25, 47, 1047, 1048, 1049, 2004, 2026 };
	for (char *end;; list = end + 1) {
		unsigned long mode = strtoul(list, &end, 10);
		size_t i = 0;
		while (i < ARRAY_SIZE(quiet) && quiet[i] != mode)
			i++;
		if (i == ARRAY_SIZE(quiet))
			return false;
		if (*end != ';')
			return strcmp(end, "h") == 0 || strcmp(end, "l") == 0;
	}
}

/* `text` follows the ESC. */
static bool only_draws(const char *text)
{
	if (text[0] != '[')
		return strchr("78DEHM=>()\\", text[0]) != NULL;
	if (text[1] == '?')
		return are_quiet_modes(text + 2);
	const char *final = text + 1 + strspn(text + 1, NUMBERS);
	return strchr("@ABCDEFGHIJKLMPSTXZ`abdefgmrsu", *final) || strcmp(final, " q") == 0;
}

/* Any request for a status report but the cursor's position might draw the cli's own answer. */
static bool is_status_question(const char *text)
{
	return text[0] == '[' && text[strlen(text) - 1] == 'n' && strcmp(text, "[6n") != 0 && !strchr("?>", text[1]);
}

static bool allow_question(struct escape_filter *filter)
{
	filter->asked |= filter->allow_questions;
	return filter->allow_questions;
}

static uint8_t *release_held(struct escape_filter *filter, uint8_t *out)
{
	out = mempcpy(out, filter->held, filter->held_length);
	filter->held_length = 0;
	return out;
}

static uint8_t *end_sequence(struct escape_filter *filter, uint8_t *out)
{
	const char *text = (const char *)filter->held + 1;
	filter->held[filter->held_length] = '\0';
	filter->state = IN_TEXT;
	bool doubled = filter->doubled;
	filter->doubled = false;
	if (only_draws(text) || (!is_status_question(text) && allow_question(filter))) {
		if (doubled && allow_question(filter))
			*out++ = ESC;
		return release_held(filter, out);
	}
	filter->held_length = 0;
	if (strchr("]PX^_k", text[0]))
		filter->state = IN_DROPPED_STRING;
	return out;
}

/* C1 controls come as lone bytes or in UTF-8, whose lead byte is held until the next shows what it is. */
static uint8_t *take_text(struct escape_filter *filter, uint8_t byte, uint8_t *out)
{
	bool continues = filter->continuations > 0 && (byte & 0xc0) == 0x80;
	bool is_c1 = byte >= C1_FIRST && byte <= C1_LAST && (!continues || filter->held_length > 0);
	filter->continuations =
		continues ? filter->continuations - 1 : (byte >= 0xc2) + (byte >= 0xe0) + (byte >= 0xf0);
	if ((is_c1 || byte == ENQ) && (byte == C1_CSI || !allow_question(filter))) {
		filter->held_length = 0;
		return out;
	}
	/* A lead byte is let out only with its continuation: nothing that is dropped can then join it to another. */
	if (filter->held_length > 0 && continues)
		out = release_held(filter, out);
	filter->held_length = 0;
	if (byte == ESC)
		filter->state = IN_ESCAPE;
	if (byte == ESC || byte == C1_UTF8_LEAD)
		filter->held[filter->held_length++] = byte;
	else
		*out++ = byte;
	return out;
}

static uint8_t *take_in_sequence(struct escape_filter *filter, uint8_t byte, uint8_t *out)
{
	if (byte < ' ' || byte > LAST_FINAL || filter->held_length == LONGEST_ESCAPE - 1) {
		/* A terminal multiplexer passes on a sequence in which each ESC is doubled. */
		filter->doubled = byte == ESC && filter->held_length == 1;
		filter->held_length = 0;
		filter->state = IN_TEXT;
		return byte == ESC || byte == '\n' ? take_text(filter, byte, out) : out;
	}
	filter->held[filter->held_length++] = byte;
	if (byte == '[' && filter->held_length == 2) {
		filter->state = IN_CONTROL_SEQUENCE;
		return out;
	}
	return byte >= (filter->state == IN_ESCAPE ? FIRST_PARAMETER : FIRST_FINAL) ? end_sequence(filter, out) : out;
}

size_t escapes_filter(struct escape_filter *filter, const uint8_t *in, size_t length, uint8_t *out)
{
	uint8_t *end = out;
	for (const uint8_t *byte = in; byte < in + length; byte++) {
		if (filter->state == IN_DROPPED_STRING) {
			if (*byte == BEL || *byte == ESC || *byte == '\n')
				filter->state = IN_TEXT;
			if (filter->state != IN_TEXT || *byte == BEL)
				continue;
		}
		end = filter->state == IN_TEXT ? take_text(filter, *byte, end) : take_in_sequence(filter, *byte, end);
	}
	return (size_t)(end - out);
}
