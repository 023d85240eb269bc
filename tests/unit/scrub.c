/* Masking secrets in a stream. */
#include "cli/warden/scrub.h"

#include "tests/unit/unit.h"

static char *text_of(struct cursor bytes)
{
	static char text[64];
	text[0] = '\0';
	return strncat(text, (const char *)bytes.pos ?: "", min(bytes.left, sizeof(text) - 1));
}

static char *more(struct scrubber *scrubber, const char *text)
{
	return text_of(scrub_more(scrubber, text, strlen(text)));
}

UNIT_TEST(overlapping_values_are_masked_wherever_the_stream_is_cut)
{
	static const char stream[] = "<abcabcabc> <key-long-tail> key-";
	scrub_add("abcabc");
	scrub_add("long");
	scrub_add("key-long-tail");
	for (size_t step = 1; step < sizeof(stream); step++) {
		struct scrubber scrubber = { 0 };
		char all[sizeof(stream)] = "", *end = all;
		for (size_t at = 0; at < strlen(stream); at += step)
			end = stpcpy(end, text_of(scrub_more(&scrubber, stream + at, min(step, strlen(stream) - at))));
		stpcpy(end, text_of(scrub_rest(&scrubber)));
		ck_assert_str_eq(all, "<*********> <*************> key-");
		scrubber_free(&scrubber);
	}
}

UNIT_TEST(a_pause_lets_three_bytes_go_but_not_the_rest_of_the_value)
{
	struct scrubber scrubber = { 0 };
	scrub_add("secret-value");
	ck_assert_str_eq(more(&scrubber, "a sec"), "a ");
	ck_assert_str_eq(text_of(scrub_pause(&scrubber)), "sec");
	ck_assert_str_eq(more(&scrubber, "r"), "");
	ck_assert_str_eq(text_of(scrub_pause(&scrubber)), "");
	ck_assert_str_eq(more(&scrubber, "et-value\n"), "*********\n");
	scrubber_free(&scrubber);
}

UNIT_TEST(after_one_good_guess_what_is_held_back_says_nothing_of_the_value)
{
	struct scrubber scrubber = { 0 };
	scrub_add("secret-value");
	ck_assert_str_eq(more(&scrubber, "\nwrong"), "\nwrong");
	ck_assert_str_eq(more(&scrubber, "\nsecr"), "\n");
	ck_assert_str_eq(more(&scrubber, "\nwrong"), "secr\n");
	ck_assert_str_eq(more(&scrubber, "\nsecre"), "wrong\n");
	ck_assert_str_eq(text_of(scrub_rest(&scrubber)), "secre");
	scrubber_free(&scrubber);
}
