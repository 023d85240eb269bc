/* JSON and text for the servers. They run for long on hostile input, so nothing here leaks or ends the program. */
#pragma once

#include <stdlib.h>

#include "cli/oci/field.h"

/* Any bytes; what is not UTF-8 is replaced. */
struct json_object *new_text(const char *bytes, size_t length);

/* The caller frees both results. */
char *base64_encode(struct cursor bytes);
/* NULL if it is not base64. */
uint8_t *base64_decode(const char *text, size_t *length);

static inline struct json_object *member(struct json_object *object, const char *key)
{
	return json_object_is_type(object, json_type_object) ? json_object_object_get(object, key) : NULL;
}

static inline const char *text_member(struct json_object *object, const char *key, const char *fallback)
{
	struct json_object *value = member(object, key);
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : fallback;
}

static inline struct cursor bytes_member(struct json_object *object, const char *key)
{
	return (struct cursor){ (const uint8_t *)text_member(object, key, ""),
				(size_t)json_object_get_string_len(member(object, key)) };
}

static inline void json_release(struct json_object **object)
{
	json_object_put(*object);
}
#define AUTO_JSON __attribute__((cleanup(json_release))) struct json_object

static inline void memory_release(void *variable)
{
	free(*(void **)variable);
}
#define AUTO_MEMORY __attribute__((cleanup(memory_release)))
