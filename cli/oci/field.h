/* JSON input. A field knows its own name, so a value of the wrong kind ends the program with a message
 * that says where it is. A missing field and a null are alike, and have no members. */
#pragma once

#include <json-c/json.h>

#include "cli/util.h"

struct field {
	struct json_object *value;
	const char *file, *name;
	size_t index; /* in its array */
};

/* `file` names it in messages. */
struct field field_parse(const char *text, size_t length, const char *file);
/* "-" is standard input. */
struct field field_load(const char *file);

struct field field_of(struct field object, const char *key);
size_t field_count(struct field array);
struct field field_at(struct field array, size_t index);
struct strings field_keys(struct field object);

#define for_each_item(item, array)                                                \
	for (struct field item##_list = (array), item = field_at(item##_list, 0); \
	     item.index < field_count(item##_list); item = field_at(item##_list, item.index + 1))

_Noreturn PRINTF(2, 3) void field_fault(struct field field, const char *format, ...);
/* For a setting that Kordon lacks and may not pass over: fails unless it is missing or empty. */
void field_refuse(struct field field);
struct field field_required(struct field field);

const char *field_string(struct field field, const char *fallback);
const char *field_absolute_path(struct field field);
struct strings field_strings(struct field array);
bool field_bool(struct field field);
/* 0 if it is missing. */
uint64_t field_unsigned(struct field field, uint64_t highest);
int64_t field_signed(struct field field, int64_t lowest, int64_t highest);
uint32_t field_id(struct field field);
/* The index of its text among `count` names, of which some may be NULL. */
size_t field_choice(struct field field, const char *const *names, size_t count);

/* For output. */
void put_text(struct json_object *object, const char *key, const char *text);
void put_number(struct json_object *object, const char *key, uint64_t number);
void put_bool(struct json_object *object, const char *key, bool value);
void put_strings(struct json_object *object, const char *key, struct strings list);
/* Does nothing for a missing field. */
void put_field(struct json_object *object, const char *key, struct field field);
/* The object under `key`, which is added if need be. */
struct json_object *put_object(struct json_object *object, const char *key);
const char *json_text(struct json_object *value, bool indented);
