/* The line discipline, without files or tasks. */
#include "fs/tty/ldisc.h"

#include <signal.h>
#include <string.h>

#include "tests/unit/unit.h"

#define RUB_OUT "\b \b"

static struct ldisc ldisc;
static char text[LDISC_OUTPUT_SIZE + 1];

/* Starts from the defaults with these flags inverted. */
static void toggle(uint32_t iflag, uint32_t oflag, uint32_t lflag)
{
	struct tty_settings settings = ldisc_defaults;
	settings.iflag ^= iflag;
	settings.oflag ^= oflag;
	settings.lflag ^= lflag;
	ldisc_configure(&ldisc, &settings);
}

static int64_t give(int64_t (*op)(struct ldisc *, struct iter *), const char *bytes, size_t length)
{
	struct iter from = iter_of_buffer((char *)bytes, length);
	return op(&ldisc, &from);
}

static void type(const char *keys)
{
	ck_assert_int_eq(give(ldisc_type, keys, strlen(keys)), strlen(keys));
}

static void print(const char *bytes)
{
	ck_assert_int_eq(give(ldisc_write, bytes, strlen(bytes)), strlen(bytes));
}

static const char *take(int64_t (*op)(struct ldisc *, struct iter *), size_t length)
{
	int64_t count = give(op, text, length);
	if (count == -EAGAIN)
		return "(nothing)";
	ck_assert_int_ge(count, 0);
	text[count] = 0;
	return text;
}

static const char *input(void)
{
	return take(ldisc_read, sizeof(text) - 1);
}

static const char *screen(void)
{
	return take(ldisc_take_output, sizeof(text) - 1);
}

static const char *run_of(char c, size_t length)
{
	static char run[LDISC_OUTPUT_SIZE + 1];
	memset(run, c, length);
	run[length] = 0;
	return run;
}

static void expect(const char *got, const char *want)
{
	ck_assert_str_eq(got, want);
}

UNIT_TEST(a_read_gets_one_finished_line)
{
	toggle(0, 0, 0);
	type("one\rtwo\nthr");
	ck_assert_uint_eq(ldisc_input_count(&ldisc), 8);
	expect(take(ldisc_read, 2), "on");
	expect(input(), "e\n");
	expect(input(), "two\n");
	expect(input(), "(nothing)");
	expect(screen(), "one\r\ntwo\r\nthr");
}

UNIT_TEST(end_of_file_ends_a_line_without_joining_it)
{
	toggle(0, 0, 0);
	type("ab\4\4c\n");
	ck_assert_uint_eq(ldisc_input_count(&ldisc), 4);
	expect(take(ldisc_read, 2), "ab");
	expect(input(), "");
	expect(input(), "c\n");
}

UNIT_TEST(erasing_stops_at_a_finished_line)
{
	toggle(0, 0, 0);
	type("a\nb\177\177\25c\n");
	expect(input(), "a\n");
	expect(input(), "c\n");
	expect(screen(), "a\r\nb" RUB_OUT "c\r\n");
}

UNIT_TEST(word_erase_takes_the_gap_and_one_word)
{
	toggle(0, 0, ECHO);
	type("cd /usr/a_b  \27\n");
	expect(input(), "cd /usr/\n");
}

UNIT_TEST(erase_takes_a_whole_utf8_character)
{
	toggle(IUTF8, 0, 0);
	type("a€\177\n");
	expect(input(), "a\n");
	expect(screen(), "a€" RUB_OUT "\r\n");
}

UNIT_TEST(erasing_a_tab_counts_the_prompt_and_carets)
{
	toggle(0, 0, 0);
	print("$ ");
	type("\1\t\177\177");
	expect(screen(), "$ ^A\t\b\b\b\b" RUB_OUT RUB_OUT);
}

UNIT_TEST(without_echoke_a_killed_line_stays_on_the_screen)
{
	toggle(0, 0, ECHOKE);
	type("ab\25c\n");
	expect(screen(), "ab^U\r\nc\r\n");
	expect(input(), "c\n");
}

UNIT_TEST(a_printing_terminal_shows_what_was_erased)
{
	toggle(0, 0, ECHOPRT);
	type("abc\177\177d");
	expect(screen(), "abc\\cb/d");
}

UNIT_TEST(a_quoted_key_is_plain_and_reprint_shows_the_line)
{
	toggle(0, 0, 0);
	type("a\26\3\22\n");
	ck_assert_uint_eq(ldisc.signals, 0);
	expect(input(), "a\3\n");
	expect(screen(), "a^\b^C^R\r\na^C\r\n");
}

UNIT_TEST(a_signal_key_flushes_input_unless_noflsh_is_set)
{
	toggle(0, 0, 0);
	type("lost\n\3\32");
	ck_assert_uint_eq(ldisc.signals, 1u << SIGINT | 1u << SIGTSTP);
	expect(input(), "(nothing)");
	toggle(0, 0, NOFLSH);
	type("kept\34\n");
	ck_assert(ldisc.signals & 1u << SIGQUIT);
	expect(input(), "kept\n");
}

UNIT_TEST(stopping_holds_back_writes_and_echoes)
{
	toggle(0, 0, 0);
	type("a\23b");
	ck_assert_int_eq(give(ldisc_write, "x", 1), -EAGAIN);
	expect(screen(), "a");
	type("\21");
	print("x");
	expect(screen(), "bx");
}

UNIT_TEST(the_start_key_works_from_behind_a_full_buffer)
{
	toggle(0, 0, ICANON | ECHO);
	type("\23");
	type(run_of('a', 5000));
	type("\21");
	ck_assert(ldisc_can_write(&ldisc));
	ck_assert_uint_eq(strlen(input()), 4095);
	expect(input(), run_of('a', 905));
}

UNIT_TEST(an_overlong_line_is_cut_but_can_be_finished)
{
	toggle(0, 0, ECHO);
	type(run_of('a', 6000));
	type("\nnext\n");
	ck_assert_uint_eq(strlen(input()), 4096);
	ck_assert_int_eq(text[4095], '\n');
	expect(input(), "next\n");
}

UNIT_TEST(typing_ahead_is_bounded_and_loses_nothing)
{
	size_t typed = 0, got = 0;
	toggle(0, 0, ECHO);
	for (int64_t count; (count = give(ldisc_type, "line\n", 5)) > 0;)
		typed += (size_t)count;
	ck_assert_uint_le(typed, LDISC_TYPED_SIZE + LDISC_INPUT_SIZE);
	for (; ldisc_can_read(&ldisc, 1); got += 5)
		expect(input(), "line\n");
	ck_assert_uint_eq(got, typed - typed % 5);
}

UNIT_TEST(full_output_leaves_room_for_echoes)
{
	toggle(0, XTABS, 0);
	while (give(ldisc_write, "\t\t\t", 3) > 0)
		;
	uint32_t written = ldisc_output_count(&ldisc);
	type("x");
	ck_assert_uint_eq(strspn(screen(), " "), written);
	expect(text + written, "x");
}

UNIT_TEST(a_change_of_mode_keeps_what_was_typed)
{
	toggle(0, 0, 0);
	type("a\nb");
	toggle(0, 0, ICANON);
	expect(input(), "a\nb");
	type("c\177");
	toggle(0, 0, 0);
	expect(input(), "c\177");
}

UNIT_TEST(input_is_mapped)
{
	toggle(ICRNL | INLCR | ISTRIP | IUCLC, 0, ICANON);
	type("A\n\r\341");
	expect(input(), "a\r\ra");
	toggle(IGNCR | PARMRK, 0, ICANON);
	type("\r\377");
	expect(input(), "\377\377");
}

UNIT_TEST(output_is_mapped)
{
	toggle(0, ONOCR | OLCUC | XTABS, 0);
	print("\rab\tc\n");
	expect(screen(), "AB      C\r\n");
	toggle(0, OPOST, 0);
	print("a\n");
	expect(screen(), "a\n");
}

/* Under the sanitizers, this also shows that no sequence of events leaves the buffers. */
UNIT_TEST(any_mix_of_keys_and_settings_keeps_the_indexes_in_order)
{
	static const char keys[] = "ab \t\n\r\0\3\4\21\22\23\25\26\27\177\200\303\377";
	uint64_t state = 1;
	for (int step = 0; step < 200000; step++) {
		state = state * 6364136223846793005u + 1442695040888963407u;
		uint32_t value = (uint32_t)(state >> 32), action = value % 1024;
		if (action == 0)
			toggle(value >> 10, value >> 12, value >> 14);
		else if (action < 4)
			take(action % 2 ? ldisc_read : ldisc_take_output, value >> 20);
		else if (action < 8)
			give(action % 2 ? ldisc_type : ldisc_write, run_of('x', value >> 20), value >> 20);
		else
			give(ldisc_type, &keys[(value >> 10) % (sizeof(keys) - 1)], 1);
		bool ordered = ring_used(&ldisc.input) <= LDISC_INPUT_SIZE &&
			       ldisc.line_start - ldisc.input.tail <= ring_used(&ldisc.input) &&
			       ldisc.held <= ring_used(&ldisc.output) &&
			       ring_used(&ldisc.output) <= LDISC_OUTPUT_SIZE &&
			       ldisc.scanned <= ring_used(&ldisc.typed);
		if (!ordered)
			ck_abort_msg("out of order at step %d", step);
	}
}
