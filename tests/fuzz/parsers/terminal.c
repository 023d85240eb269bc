/* Targets for what passes between a guest and a terminal. */
#include <stdlib.h>

#include "cli/escapes.h"
#include "fs/tty/ldisc.h"
#include "tests/fuzz/parsers/fuzz.h"

static void seed_escapes(void)
{
	seed_texts((const char *[]){ "\033[1;31mred\033[0m\033[?25;7l\033[2 q\033(B\xc2\xa0\xe2\x82\xac\n",
				     "\033[5n\033[6n\033[c\033]52;c;?\a\033P+q\033\\\005\xc2\x9b"
				     "5n\033\033[?1000h",
				     NULL });
}

/* The caller frees the result. */
static struct cursor filtered(struct escape_filter *filter, struct cursor input, size_t step)
{
	uint8_t *out = malloc(input.left + LONGEST_ESCAPE);
	size_t length = 0;
	for (struct cursor piece; input.left && cursor_take(&input, min(step, input.left), &piece);)
		length += escapes_filter(filter, piece.pos, piece.left, out + length);
	return (struct cursor){ out, length };
}

/* How the bytes are cut makes no difference, and the cli's own question never gets through. Where no question may,
 * a second filter finds none. */
static void check_filter(struct cursor input, bool allow_questions)
{
	struct escape_filter second = { true };
	struct cursor whole = filtered(&(struct escape_filter){ allow_questions }, input, SIZE_MAX);
	struct cursor cut = filtered(&(struct escape_filter){ allow_questions }, input, 1);
	ASSERT(whole.left == cut.left && memcmp(whole.pos, cut.pos, cut.left) == 0);
	ASSERT(!memmem(whole.pos, whole.left, STATUS_QUESTION, strlen(STATUS_QUESTION)));
	free((void *)filtered(&second, whole, SIZE_MAX).pos);
	ASSERT(allow_questions || !second.asked);
	free((void *)whole.pos);
	free((void *)cut.pos);
}

static void fuzz_escapes(struct cursor input)
{
	check_filter(input, false);
	check_filter(input, true);
}
FUZZ_TARGET(escapes)

enum action {
	TYPE,
	WRITE,
	READ,
	TAKE_OUTPUT,
	CONFIGURE,
	CONTROL,
	ACTIONS
};

/* Each step is an action, a count and a piece. */
static void seed_ldisc(void)
{
	static const char keys[] = "one\ttwo\x7f\x17\x16\x03\x12\x15\xc3\xa9\x7f\x13x\x11\r\x04";
	for (enum action action = 0; action < ACTIONS; action++) {
		seed_put((uint8_t[]){ (uint8_t)action, 1 }, 2);
		if (action == CONFIGURE)
			seed_piece(&ldisc_defaults, sizeof(ldisc_defaults));
		else
			seed_piece(keys, strlen(keys));
	}
	seed_end();
}

static void take_step(struct ldisc *ldisc, enum action action, uint8_t count, struct cursor piece)
{
	static void (*const controls[])(struct ldisc *) = { ldisc_flush_input, ldisc_flush_typed, ldisc_flush_output,
							    ldisc_stop, ldisc_start };
	static uint8_t bytes[UINT8_MAX * UINT8_MAX + 1];
	struct iter room = iter_of_buffer(bytes, (size_t)count * count + 1);
	struct tty_settings settings;
	/* Repeats let a short input fill the rings. */
	for (size_t i = 0; action <= WRITE && i < count && i * piece.left < LDISC_INPUT_SIZE; i++) {
		struct iter from = iter_of_buffer((void *)piece.pos, piece.left);
		ASSERT((action == TYPE ? ldisc_type : ldisc_write)(ldisc, &from) <= (int64_t)piece.left);
	}
	if (action == READ || action == TAKE_OUTPUT)
		ASSERT((action == READ ? ldisc_read : ldisc_take_output)(ldisc, &room) != -EFAULT);
	if (action == CONFIGURE && cursor_read(&piece, &settings, sizeof(settings)))
		ldisc_configure(ldisc, &settings);
	if (action == CONTROL)
		controls[count % ARRAY_SIZE(controls)](ldisc);
}

static void fuzz_ldisc(struct cursor input)
{
	struct ldisc *ldisc = calloc(1, sizeof(*ldisc));
	uint8_t step[2];
	ldisc_configure(ldisc, &ldisc_defaults);
	for (struct cursor piece; cursor_read(&input, step, sizeof(step)) && next_piece(&input, &piece);) {
		take_step(ldisc, step[0] % ACTIONS, step[1], piece);
		ASSERT(ldisc_input_count(ldisc) <= LDISC_INPUT_SIZE && ldisc_typing_room(ldisc) <= LDISC_TYPED_SIZE);
		ASSERT(ldisc_output_count(ldisc) <= LDISC_OUTPUT_SIZE);
	}
	free(ldisc);
}
FUZZ_TARGET(ldisc)
