/* The cli's logic that needs no sandbox: units, paths, escaping and the boot message. */
#include <stdlib.h>

#include "cli/encode.h"
#include "cli/escapes.h"
#include "cli/flags.h"
#include "cli/paths.h"
#include "tests/unit/unit.h"

static void expect_string(char *got, const char *expected)
{
	ck_assert_str_eq(got, expected);
	free(got);
}

UNIT_TEST(sizes_and_times_take_their_units)
{
	uint64_t bytes;
	nanos time;
	ck_assert(parse_size("512m", &bytes) && bytes == 512 * MIB);
	ck_assert(parse_size("512MiB", &bytes) && bytes == 512 * MIB);
	ck_assert(parse_size("1.5G", &bytes) && bytes == 3 * GIB / 2);
	ck_assert(parse_duration("30", &time) && time == 30 * SECOND);
	ck_assert(parse_duration("1.5m", &time) && time == 90 * SECOND);
	ck_assert(parse_duration("250ms", &time) && time == SECOND / 4);
}

UNIT_TEST(bad_numbers_are_refused)
{
	static const char *const bad[] = { "",	    "m",   ".",	   "-1",  " 1",	 "1 m",
					   "1.2.3", "1e3", "0x10", "inf", "1mm", "99999999999999999999" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		uint64_t number;
		nanos time;
		ck_assert_msg(!parse_size(bad[i], &number) && !parse_duration(bad[i], &time) &&
				      !parse_number(bad[i], UINT64_MAX, &number),
			      "%s", bad[i]);
	}
}

UNIT_TEST(paths_are_joined_and_cleaned)
{
	expect_string(path_from("/a/b", "../c//./d/"), "/a/c/d");
	expect_string(path_from("/a", "/b/..c/."), "/b/..c");
	expect_string(path_from("/a", "../../.."), "/");
	expect_string(path_parent("/a"), "/");
}

UNIT_TEST(a_path_is_below_a_folder_only_by_whole_names)
{
	ck_assert_str_eq(path_below("/a/b/c", "/a"), "b/c");
	ck_assert_str_eq(path_below("/a", "/a"), "");
	ck_assert_str_eq(path_below("/a", "/"), "a");
	ck_assert_ptr_null(path_below("/ab", "/a"));
}

UNIT_TEST(only_printable_utf8_stays_as_it_is)
{
	static const char text[] = "é€\n\033\x7f\xc2\x9b\xc0\xaf\xe2\x82";
	expect_string(printable(text, strlen(text)), "é€\\x0a\\x1b\\x7f\\xc2\\x9b\\xc0\\xaf\\xe2\\x82");
}

/* A byte at a time, so that every sequence is split. Returns whether a question got through. */
static bool expect_filtered(bool allow_questions, const char *in, const char *expected)
{
	struct escape_filter filter = { .allow_questions = allow_questions };
	uint8_t out[2 * LONGEST_ESCAPE] = { 0 };
	for (size_t length = 0; *in; in++)
		length += escapes_filter(&filter, (const uint8_t *)in, 1, out + length);
	ck_assert_str_eq((char *)out, expected);
	return filter.asked;
}

UNIT_TEST(output_that_only_draws_is_untouched)
{
	static const char text[] = "\033[1;38:5:9mred\033[0m\033[2J\033[?25;1049h\033(B\0337 £‛\r\n\a";
	ck_assert(!expect_filtered(false, text, text));
	ck_assert(!expect_filtered(true, text, text));
}

UNIT_TEST(questions_are_noted_or_dropped)
{
	static const char *const questions[] = { "\033[6n", "\033[c",	      "\033[>c",   "\033[21t",
						 "\033[?u", "\033[?25;1004h", "\033[?1$p", "\033Z",
						 "\005",    "\033]11;?\a",    "\x9a",	   "\xc2\x9a" };
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
		ck_assert(expect_filtered(true, questions[i], questions[i]));
		ck_assert(!expect_filtered(false, questions[i], ""));
	}
	expect_filtered(false, "a\033P$qm\033\\b", "a\033\\b");
}

UNIT_TEST(a_guest_cannot_ask_the_closing_question)
{
	expect_filtered(true, STATUS_QUESTION "\033[05n\033[5;1n", "");
	expect_filtered(true, "\033[5\an", "n");
	expect_filtered(true,
			"\x9b"
			"5n\xc2\x9b"
			"5n",
			"5n5n");
	expect_filtered(true, "\033\033[5n[5n", "[5n");
}

static size_t encode_sample(uint8_t *bytes, size_t capacity)
{
	const char *argv[] = { "echo", "" }, *rules[] = { "-.env" };
	uint32_t groups[] = { 4, 5 };
	struct boot_node nodes[] = { { { .kind = NODE_TMP }, "/", NULL }, { { .kind = NODE_COW }, "/a", "/b" } };
	struct boot_message message = { .settings.uid = 7,
					.workdir = "/a",
					.argv = { argv, 2 },
					.rules = { rules, 1 },
					.groups = groups,
					.group_count = 2,
					.nodes = nodes,
					.node_count = 2 };
	FILE *file = tmpfile();
	ck_assert(file && boot_message_write(&message, file));
	rewind(file);
	size_t length = fread(bytes, 1, capacity, file);
	fclose(file);
	return length;
}

static int try_parse(const uint8_t *bytes, size_t length)
{
	struct boot_message message;
	int err = boot_message_parse((struct cursor){ bytes, length }, &message);
	boot_message_free(&message);
	return err;
}

UNIT_TEST(a_boot_message_comes_back_as_it_was_written)
{
	uint8_t bytes[sizeof(struct boot_settings) + PAGE_BYTES];
	struct boot_message message;
	ck_assert_int_eq(boot_message_parse((struct cursor){ bytes, encode_sample(bytes, sizeof(bytes)) }, &message),
			 0);
	ck_assert_uint_eq(message.settings.uid, 7);
	ck_assert_str_eq(message.argv.items[1], "");
	ck_assert_ptr_null(message.argv.items[2]);
	ck_assert_ptr_null(message.envp.items[0]);
	ck_assert_uint_eq(message.groups[1], 5);
	ck_assert_str_eq(message.nodes[1].source, "/b");
	boot_message_free(&message);
}

UNIT_TEST(a_boot_message_of_another_length_or_version_is_refused)
{
	uint8_t bytes[sizeof(struct boot_settings) + PAGE_BYTES] = { 0 };
	size_t whole = encode_sample(bytes, sizeof(bytes));
	for (size_t length = sizeof(struct boot_header); length <= whole + 1; length++) {
		struct boot_header header = { BOOT_MAGIC, BOOT_VERSION, length - sizeof(header) };
		memcpy(bytes, &header, sizeof(header));
		ck_assert_int_eq(try_parse(bytes, length), length == whole ? 0 : -EBADMSG);
	}
	ck_assert_int_eq(try_parse(bytes, whole), -EBADMSG);
	bytes[offsetof(struct boot_header, version)]++;
	ck_assert_int_eq(try_parse(bytes, whole), -EPROTO);
}
