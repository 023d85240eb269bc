/* Reads JSON values with checks, and builds them for output. */
#include "cli/oci/field.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/oci/files.h"

#define DEEPEST_NESTING 256

static unsigned line_at(const char *text, size_t offset)
{
	unsigned line = 1;
	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

struct field field_parse(const char *text, size_t length, const char *file)
{
	struct json_tokener *parser = json_tokener_new_ex(DEEPEST_NESTING);
	if (!parser)
		die("cannot parse %s: %m", file);
	json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
	struct json_object *value = json_tokener_parse_ex(parser, text, (int)length);
	enum json_tokener_error error = json_tokener_get_error(parser);
	if (error != json_tokener_success)
		die("%s: line %u is not valid JSON: %s", file, line_at(text, json_tokener_get_parse_end(parser)),
		    error == json_tokener_continue ? "it ends too soon" : json_tokener_error_desc(error));
	json_tokener_free(parser);
	if (!json_object_is_type(value, json_type_object))
		die("%s: must hold a JSON object", file);
	return (struct field){ value, file, "", 0 };
}

struct field field_load(const char *file)
{
	bool is_stdin = strcmp(file, "-") == 0;
	size_t length;
	const char *text = is_stdin ? read_to_end(STDIN_FILENO, &length) : read_file(AT_FDCWD, file, &length);
	if (!text)
		die("cannot read %s: %m", file);
	return field_parse(text, length, is_stdin ? "standard input" : file);
}

void field_fault(struct field field, const char *format, ...)
{
	char fault[REPORT_TEXT_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(fault, sizeof(fault), format, arguments);
	va_end(arguments);
	die("%s: %s %s", field.file, field.name, fault);
}

/* False if it is missing. */
static bool expect(struct field field, enum json_type type, const char *what)
{
	if (field.value && !json_object_is_type(field.value, type))
		field_fault(field, "must be %s, not %.40s", what, json_text(field.value, false));
	return field.value != NULL;
}

struct field field_of(struct field object, const char *key)
{
	struct field member = { .file = object.file, .name = key };
	if (object.name && *object.name)
		member.name = format_string("%s.%s", object.name, key);
	if (expect(object, json_type_object, "an object"))
		json_object_object_get_ex(object.value, key, &member.value);
	return member;
}

size_t field_count(struct field array)
{
	return expect(array, json_type_array, "an array") ? json_object_array_length(array.value) : 0;
}

struct field field_at(struct field array, size_t index)
{
	return (struct field){ index < field_count(array) ? json_object_array_get_idx(array.value, index) : NULL,
			       array.file, format_string("%s[%zu]", array.name, index), index };
}

struct strings field_keys(struct field object)
{
	struct strings keys = { 0 };
	if (expect(object, json_type_object, "an object"))
		for (struct lh_entry *entry = lh_table_head(json_object_get_object(object.value)); entry;
		     entry = lh_entry_next(entry))
			strings_add(&keys, lh_entry_k(entry));
	return keys;
}

void field_refuse(struct field field)
{
	if (field.value && !is_listed(json_text(field.value, false), "{} [] \"\""))
		field_fault(field, "is not supported by Kordon; leave it out");
}

struct field field_required(struct field field)
{
	if (!field.value)
		field_fault(field, "is missing");
	return field;
}

const char *field_string(struct field field, const char *fallback)
{
	if (!expect(field, json_type_string, "a string"))
		return fallback;
	const char *text = json_object_get_string(field.value);
	if (strlen(text) != (size_t)json_object_get_string_len(field.value))
		field_fault(field, "holds a zero byte");
	return text;
}

const char *field_absolute_path(struct field field)
{
	const char *path = field_string(field_required(field), "");
	if (path[0] != '/')
		field_fault(field, "must be an absolute path, not '%s'", path);
	return path;
}

struct strings field_strings(struct field array)
{
	struct strings list = { 0 };
	for_each_item(item, array)
		strings_add(&list, field_string(field_required(item), ""));
	return list;
}

bool field_bool(struct field field)
{
	return expect(field, json_type_boolean, "true or false") && json_object_get_boolean(field.value);
}

uint64_t field_unsigned(struct field field, uint64_t highest)
{
	if (!expect(field, json_type_int, "a whole number"))
		return 0;
	uint64_t number = json_object_get_uint64(field.value);
	if (json_object_get_int64(field.value) < 0 || number > highest)
		field_fault(field, "must be from 0 to %" PRIu64, highest);
	return number;
}

int64_t field_signed(struct field field, int64_t lowest, int64_t highest)
{
	int64_t number = expect(field, json_type_int, "a whole number") ? json_object_get_int64(field.value) : 0;
	if (number < lowest || number > highest)
		field_fault(field, "must be from %" PRId64 " to %" PRId64, lowest, highest);
	return number;
}

uint32_t field_id(struct field field)
{
	return (uint32_t)field_unsigned(field, UINT32_MAX - 1);
}

size_t field_choice(struct field field, const char *const *names, size_t count)
{
	const char *text = field_string(field_required(field), "");
	for (size_t i = 0; i < count; i++)
		if (names[i] && strcmp(names[i], text) == 0)
			return i;
	field_fault(field, "'%s' is unknown, or not supported by Kordon", text);
}

void put_text(struct json_object *object, const char *key, const char *text)
{
	json_object_object_add(object, key, json_object_new_string(text));
}

void put_number(struct json_object *object, const char *key, uint64_t number)
{
	json_object_object_add(object, key, json_object_new_uint64(number));
}

void put_bool(struct json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, json_object_new_boolean(value));
}

void put_strings(struct json_object *object, const char *key, struct strings list)
{
	struct json_object *array = json_object_new_array();
	for (uint32_t i = 0; i < list.count; i++)
		json_object_array_add(array, json_object_new_string(list.items[i]));
	json_object_object_add(object, key, array);
}

void put_field(struct json_object *object, const char *key, struct field field)
{
	if (field.value)
		json_object_object_add(object, key, json_object_get(field.value));
}

struct json_object *put_object(struct json_object *object, const char *key)
{
	struct json_object *member = json_object_object_get(object, key);
	if (!member) {
		member = json_object_new_object();
		json_object_object_add(object, key, member);
	}
	return member;
}

const char *json_text(struct json_object *value, bool indented)
{
	int layout = indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
	return json_object_to_json_string_ext(value, layout | JSON_C_TO_STRING_NOSLASHESCAPE);
}
