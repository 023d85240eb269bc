/* Prepares JSON for json-c. Its strict mode refuses comments, its lax mode guesses at far more than them, and both
 * let the last of two equal keys win in silence. */
#include "cli/policy/document.h"

#define SPACE " \t\r\n"
#define DEEPEST_NESTING 16

struct scan {
	const char *file, *start;
	struct json_object *keys[DEEPEST_NESTING]; /* those seen so far in each open object */
	unsigned depth;
};

static _Noreturn void refuse(const struct scan *scan, const char *at, const char *fault)
{
	unsigned line = 1;
	for (const char *c = scan->start; c < at; c++)
		line += *c == '\n';
	die("%s: line %u %s", scan->file, line, fault);
}

/* Just past its closing quote, or at the end of the text. */
static char *string_end(char *at)
{
	for (at++; *at && *at != '"'; at++)
		at += at[0] == '\\' && at[1];
	return at + (*at != '\0');
}

/* `at` itself if no comment starts there. */
static char *comment_end(const struct scan *scan, char *at)
{
	if (*at == '#' || starts_with(at, "//"))
		return strchrnul(at, '\n');
	if (!starts_with(at, "/*"))
		return at;
	char *end = strstr(at + strlen("/*"), "*/");
	if (!end)
		refuse(scan, at, "opens a comment that is never closed");
	return end + strlen("*/");
}

/* Line breaks stay, so that messages give the right line. */
static void blank_comments(const struct scan *scan, char *at)
{
	while (*at) {
		char *end = comment_end(scan, at);
		if (end == at)
			at = *at == '"' ? string_end(at) : at + 1;
		for (; at < end; at++)
			*at = *at == '\n' ? '\n' : ' ';
	}
}

/* What is not valid is left for the parser to refuse. */
static void note_key(struct scan *scan, const char *at, const char *end)
{
	struct json_object *key = json_tokener_parse(format_string("%.*s", (int)(end - at), at));
	if (!key || !scan->depth)
		return;
	const char *name = json_object_get_string(key);
	if (strlen(name) != (size_t)json_object_get_string_len(key))
		refuse(scan, at, "has a zero byte in a key");
	if (json_object_object_get_ex(scan->keys[scan->depth - 1], name, NULL))
		refuse(scan, at, format_string("repeats the key '%s'; give it once", name));
	json_object_object_add(scan->keys[scan->depth - 1], name, NULL);
}

static char next_mark(const char *at)
{
	return at[strspn(at, SPACE)];
}

/* Returns where the next token may start. */
static char *take_token(struct scan *scan, char *at)
{
	if (*at == '"') {
		char *end = string_end(at);
		if (next_mark(end) == ':')
			note_key(scan, at, end);
		return end;
	}
	if (*at == '\'')
		refuse(scan, at, "has a single quote; JSON takes only double quotes");
	if (*at == '{' && scan->depth == DEEPEST_NESTING)
		refuse(scan, at, "is nested too deeply");
	if (*at == '{')
		scan->keys[scan->depth++] = json_object_new_object();
	else if (*at == '}' && scan->depth)
		json_object_put(scan->keys[--scan->depth]);
	else if (*at == ',' && (next_mark(at + 1) == '}' || next_mark(at + 1) == ']'))
		*at = ' ';
	return at + 1;
}

struct field document_parse(char *text, const char *file)
{
	struct scan scan = { .file = file, .start = text };
	blank_comments(&scan, text);
	if (!next_mark(text))
		die("%s is empty; write {} for a policy that asks for nothing", file);
	for (char *at = text; *at;)
		at = take_token(&scan, at);
	return field_parse(text, strlen(text), file);
}
