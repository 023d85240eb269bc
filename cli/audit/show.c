/* The timeline. Each event has a sentence in which {KEY} stands for a member, {KEY:q} for one that is quoted as a
 * shell would need, and [...] for a part that is left out if a member in it is missing. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/audit/reader.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"
#define KEY_SIZE 32
#define DATE_LENGTH ((int)sizeof("2000-01-01") - 1)
#define CLOCK_LENGTH ((int)sizeof("00:00:00.000") - 1)
#define RUN_DIGITS_SHOWN 4

static const struct {
	const char *event, *sentence;
} sentences[] = {
	{ "start", "[{argv:q} ][in {cwd:q}][, allowing {allow:q}][, with the secrets {secrets:q}]" },
	{ "exec", "#{pid} {argv:q}  ({path:q} in {cwd:q}, user {uid}, parent #{parent})" },
	{ "exit", "#{pid} [status {status}][killed by signal {signal}]" },
	{ "files", "#{pid} {change} {paths:q}" },
	{ "rename", "#{pid} {from:q} to {to:q}" },
	{ "lookup", "{name:q} is {addresses}" },
	{ "connect", "({connection}) {direction} {protocol} [{host:q} at ]{address} port {port}" },
	{ "disconnect", "({connection}) [{host:q}: ]sent {sent} bytes, received {received}[: {error}]" },
	{ "secret", "{secrets} in {method} {path:q} to {host:q} port {port}" },
	{ "denied", "[#{pid} ]{kind} {target:q}: {why}" },
	{ "end", "{reason}, status {exit_code}[: {detail}]" },
};

/* Marked bytes become \xNN, and so does whatever else a terminal would obey. */
static void print_text(const char *text)
{
	for (size_t left = strlen(text), run; left > 0; text += run, left -= run) {
		run = printable_length((const uint8_t *)text, left);
		if (starts_with(text, BYTE_MARK)) {
			fputs("\\x", stdout);
		} else if (run && !is_misleading((const uint8_t *)text, run)) {
			fwrite(text, 1, run, stdout);
		} else {
			printf("\\x%02x", (uint8_t)*text);
			run = 1;
		}
	}
}

/* So that a guest's text cannot pass for several words, or for a part of the sentence. */
static void print_quoted(const char *text)
{
	if (*text && !text[strspn(text, PLAIN_CHARACTERS)]) {
		fputs(text, stdout);
		return;
	}
	char *copy = format_string("%s", text), *rest = copy;
	putchar('\'');
	for (char *piece; (piece = strsep(&rest, "'")); fputs(rest ? "'\\''" : "'", stdout))
		print_text(piece);
	free(copy);
}

static void print_value(struct json_object *value, bool quoted)
{
	bool is_list = json_object_is_type(value, json_type_array);
	for (size_t i = 0; i < (is_list ? json_object_array_length(value) : 1); i++) {
		const char *text = json_object_get_string(is_list ? json_object_array_get_idx(value, i) : value) ?: "";
		fputs(i ? " " : "", stdout);
		(quoted ? print_quoted : print_text)(text);
	}
}

/* `key` is just past a '{'. An empty list counts as missing. */
static struct json_object *member_at(struct json_object *record, const char *key)
{
	char name[KEY_SIZE];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(key, ":}"), key);
	struct json_object *value = json_object_object_get(record, name);
	return json_object_is_type(value, json_type_array) && json_object_array_length(value) == 0 ? NULL : value;
}

static void print_sentence(const char *at, struct json_object *record)
{
	for (; *at; at++) {
		if (*at == '[' && !member_at(record, strchr(at, '{') + 1)) {
			at = strchr(at, ']');
		} else if (*at == '{') {
			struct json_object *value = member_at(record, at + 1);
			at = strchr(at, '}');
			if (value)
				print_value(value, at[-2] == ':');
			else
				fputs("nothing", stdout);
		} else if (*at != '[' && *at != ']') {
			putchar(*at);
		}
	}
}

static void print_details(const char *event, struct json_object *record)
{
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++) {
		if (strcmp(event, sentences[i].event) == 0) {
			print_sentence(sentences[i].sentence, record);
			return;
		}
	}
	json_object_object_foreach(record, key, value)
	{
		if (is_listed(key, COMMON_MEMBERS))
			continue;
		print_text(key);
		putchar('=');
		print_value(value, true);
		putchar(' ');
	}
}

static void print_column(const char *text, int width)
{
	char *cut = format_string("%-*.*s ", width, width, text);
	print_text(cut);
	free(cut);
}

/* The date stands on a line of its own, whenever it changes. */
static void print_time(const char *time)
{
	static char date[DATE_LENGTH + 1];
	if (strncmp(time, date, DATE_LENGTH) != 0) {
		snprintf(date, sizeof(date), "%s", time);
		print_text(date);
		puts(" (UTC)");
	}
	print_column(strlen(time) > DATE_LENGTH ? time + DATE_LENGTH + 1 : "", CLOCK_LENGTH);
}

void show_line(const struct log_reader *reader)
{
	struct json_object *record = reader->record;
	if (!record) {
		printf("(line %" PRIu64 " is not a record)\n", reader->number);
		return;
	}
	const char *event = member_text(record, "event");
	print_time(member_text(record, "time"));
	print_column(member_text(record, "run"), RUN_DIGITS_SHOWN);
	print_column(member_text(record, "source"), (int)strlen("warden"));
	print_column(event, (int)max(strlen("disconnect"), strnlen(event, KEY_SIZE)));
	print_details(event, record);
	putchar('\n');
}
