/* Echo and the editing of the line that is being typed. */
#include "fs/tty/edit.h"

#define CONTROL_BIT 0x40
#define CARET_WIDTH 2

static bool has(const struct ldisc *ldisc, uint32_t local_flags)
{
	return (ldisc->settings.lflag & local_flags) == local_flags;
}

static uint8_t byte_at(const struct ldisc *ldisc, uint32_t index)
{
	return ldisc->input_bytes[index % LDISC_INPUT_SIZE];
}

static bool line_is_empty(const struct ldisc *ldisc)
{
	return ldisc->input.head == ldisc->line_start;
}

void edit_echo(struct ldisc *ldisc, uint8_t c)
{
	if (!has(ldisc, ECHOCTL) || !ldisc_is_control(c) || c == '\t') {
		ldisc_show(ldisc, c);
		return;
	}
	ldisc_show_raw(ldisc, '^');
	ldisc_show_raw(ldisc, c ^ CONTROL_BIT);
	ldisc->column += CARET_WIDTH;
}

/* On a printing terminal, erased characters are shown again between \ and /. */
static void finish_erasing(struct ldisc *ldisc)
{
	if (ldisc->erasing)
		ldisc_show(ldisc, '/');
	ldisc->erasing = false;
}

void edit_echo_input(struct ldisc *ldisc, uint8_t c)
{
	if (!has(ldisc, ECHO))
		return;
	finish_erasing(ldisc);
	if (line_is_empty(ldisc))
		ldisc->line_column = ldisc->column;
	edit_echo(ldisc, c);
}

/* The columns that the echo of a byte took, if it was no tab. */
static uint32_t echo_width(const struct ldisc *ldisc, uint8_t c)
{
	if (ldisc_is_control(c))
		return has(ldisc, ECHOCTL) ? CARET_WIDTH : 0;
	return !ldisc_is_continuation(ldisc, c);
}

/* A tab's width follows from what lies between it and the tab or the prompt before it. */
static void back_over_tab(struct ldisc *ldisc)
{
	uint32_t column = 0, index = ldisc->input.head;
	for (; index != ldisc->line_start && byte_at(ldisc, index - 1) != '\t'; index--)
		column += echo_width(ldisc, byte_at(ldisc, index - 1));
	if (index == ldisc->line_start)
		column += ldisc->line_column;
	uint32_t width = LDISC_TAB_WIDTH - column % LDISC_TAB_WIDTH;
	ldisc->column -= min(width, ldisc->column);
	while (width--)
		ldisc_show_raw(ldisc, '\b');
}

/* The character lies from the input's head up to `end`. */
static void show_erased(struct ldisc *ldisc, enum erase_kind kind, uint32_t end)
{
	uint8_t c = byte_at(ldisc, ldisc->input.head);
	if (has(ldisc, ECHOPRT)) {
		if (!ldisc->erasing)
			ldisc_show(ldisc, '\\');
		ldisc->erasing = true;
		for (uint32_t index = ldisc->input.head; index != end; index++)
			edit_echo(ldisc, byte_at(ldisc, index));
	} else if (kind == ERASE_CHARACTER && !has(ldisc, ECHOE)) {
		edit_echo(ldisc, ldisc->settings.cc[VERASE]);
	} else if (c == '\t') {
		back_over_tab(ldisc);
	} else {
		for (uint32_t width = echo_width(ldisc, c); width > 0; width--) {
			ldisc_show(ldisc, '\b');
			ldisc_show(ldisc, ' ');
			ldisc_show(ldisc, '\b');
		}
	}
}

/* Linux goes by Latin-1, whose letters cover nearly all first bytes of UTF-8. */
static bool is_word_byte(uint8_t c)
{
	uint8_t lower = c | ('a' - 'A');
	return (c >= '0' && c <= '9') || (lower >= 'a' && lower <= 'z') || c == '_' || (c >= 0xc0 && lower != 0xf7);
}

static void erase_characters(struct ldisc *ldisc, enum erase_kind kind)
{
	for (bool in_word = false; !line_is_empty(ldisc);) {
		uint32_t end = ldisc->input.head, start = end - 1;
		while (start != ldisc->line_start && ldisc_is_continuation(ldisc, byte_at(ldisc, start)))
			start--;
		uint8_t c = byte_at(ldisc, start);
		if (ldisc_is_continuation(ldisc, c) || (kind == ERASE_WORD && in_word && !is_word_byte(c)))
			return;
		in_word = is_word_byte(c);
		ldisc->input.head = start;
		if (has(ldisc, ECHO))
			show_erased(ldisc, kind, end);
		if (kind == ERASE_CHARACTER)
			return;
	}
}

/* Drops the line without rubbing it out on the screen. */
static void abandon_line(struct ldisc *ldisc, uint8_t key)
{
	ldisc->input.head = ldisc->line_start;
	if (!has(ldisc, ECHO))
		return;
	finish_erasing(ldisc);
	edit_echo(ldisc, key);
	if (has(ldisc, ECHOK))
		ldisc_show(ldisc, '\n');
}

void edit_erase(struct ldisc *ldisc, enum erase_kind kind, uint8_t key)
{
	if (line_is_empty(ldisc))
		return;
	if (kind == ERASE_LINE && !has(ldisc, ECHO | ECHOE | ECHOK | ECHOKE)) {
		abandon_line(ldisc, key);
		return;
	}
	erase_characters(ldisc, kind);
	if (line_is_empty(ldisc) && has(ldisc, ECHO))
		finish_erasing(ldisc);
}

void edit_reprint(struct ldisc *ldisc, uint8_t key)
{
	finish_erasing(ldisc);
	edit_echo(ldisc, key);
	ldisc_show(ldisc, '\n');
	for (uint32_t index = ldisc->line_start; index != ldisc->input.head; index++) {
		if (ring_used(&ldisc->output) == LDISC_OUTPUT_SIZE)
			break;
		edit_echo(ldisc, byte_at(ldisc, index));
	}
}

void edit_quote_next(struct ldisc *ldisc)
{
	ldisc->literal_next = true;
	if (!has(ldisc, ECHO))
		return;
	finish_erasing(ldisc);
	if (has(ldisc, ECHOCTL)) {
		ldisc_show(ldisc, '^');
		ldisc_show(ldisc, '\b');
	}
}
