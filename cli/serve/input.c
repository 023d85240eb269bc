/* Reads a request's headers, query and JSON. */
#include <endian.h>
#include <inttypes.h>

#include "cli/serve/request.h"
#include "platform/base/host.h"

#define LONGEST_CALL_MS 9999999999

const char *header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *query(struct request *request, const char *name)
{
	const char *value = NULL;
	size_t length = 0;
	MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name, strlen(name), &value, &length);
	if (!value || strlen(value) == length)
		return value;
	refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' holds a zero byte", name);
	return NULL;
}

uint64_t query_number(struct request *request, const char *name, uint64_t fallback)
{
	const char *text = query(request, name);
	uint64_t number = fallback;
	if (text && !parse_number(text, INT64_MAX, &number))
		refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' must be a whole number", name);
	return number;
}

static bool open_envelope(struct cursor *bytes)
{
	uint8_t flags;
	uint32_t length;
	return cursor_read(bytes, &flags, sizeof(flags)) && cursor_read(bytes, &length, sizeof(length)) && flags == 0 &&
	       be32toh(length) == bytes->left;
}

void parse_body(struct request *request, struct cursor bytes)
{
	if (request->dialect == DIALECT_STREAM && !open_envelope(&bytes)) {
		refuse(request, MHD_HTTP_BAD_REQUEST, "the body must be one uncompressed message in an envelope");
		return;
	}
	if (!bytes.left) {
		request->body = json_object_new_object();
		return;
	}
	struct json_tokener *tokener = json_tokener_new();
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	request->body = json_tokener_parse_ex(tokener, (const char *)bytes.pos, (int)bytes.left);
	enum json_tokener_error error = json_tokener_get_error(tokener);
	if (error != json_tokener_success)
		refuse(request, MHD_HTTP_BAD_REQUEST, "the body is not JSON: %s at byte %zu",
		       error == json_tokener_continue ? "it ends early" : json_tokener_error_desc(error),
		       json_tokener_get_parse_end(tokener));
	else if (!is_utf8((const char *)bytes.pos, bytes.left) || memchr(bytes.pos, 0, bytes.left))
		refuse(request, MHD_HTTP_BAD_REQUEST, "the body is not JSON: it is not text in UTF-8");
	else if (!json_object_is_type(request->body, json_type_object))
		refuse(request, MHD_HTTP_BAD_REQUEST, "the body must be a JSON object");
	json_tokener_free(tokener);
}

static bool check(struct request *request, struct json_object *value, const char *key, enum json_type type)
{
	if (!json_object_is_type(value, type))
		return refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' has a value of type %s, where %s is needed", key,
			      json_type_to_name(json_object_get_type(value)), json_type_to_name(type));
	if (type == json_type_string &&
	    strlen(json_object_get_string(value)) != (size_t)json_object_get_string_len(value))
		return refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' holds a zero byte", key);
	return true;
}

struct json_object *want(struct request *request, struct json_object *object, const char *key, enum json_type type)
{
	struct json_object *value = member(object, key);
	return value && check(request, value, key, type) ? value : NULL;
}

const char *want_text(struct request *request, struct json_object *object, const char *key)
{
	return json_object_get_string(want(request, object, key, json_type_string));
}

bool want_bool(struct request *request, struct json_object *object, const char *key, bool fallback)
{
	struct json_object *value = want(request, object, key, json_type_boolean);
	return value ? json_object_get_boolean(value) : fallback;
}

int64_t want_number(struct request *request, struct json_object *object, const char *key, int64_t highest,
		    int64_t fallback)
{
	struct json_object *value = want(request, object, key, json_type_int);
	int64_t number = json_object_get_int64(value);
	if (number >= 0 && number <= highest)
		return value ? number : fallback;
	refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' must be from 0 to %" PRId64, key, highest);
	return fallback;
}

struct json_object *want_texts(struct request *request, struct json_object *object, const char *key,
			       enum json_type type)
{
	struct json_object *texts = want(request, object, key, type), *value;
	const char *name;
	for (size_t i = 0; i < array_length(texts); i++)
		if (!check(request, json_object_array_get_idx(texts, i), key, json_type_string))
			return NULL;
	for_each_member(name, value, texts)
		if (!check(request, value, name, json_type_string))
			return NULL;
	return texts;
}

struct json_object *want_variables(struct request *request, struct json_object *object, const char *key)
{
	struct json_object *variables = want_texts(request, object, key, json_type_object);
	UNUSED struct json_object *value;
	const char *name;
	for_each_member(name, value, variables) {
		if (!name[0] || strchr(name, '=')) {
			refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' has a name that is empty or holds '='", key);
			return NULL;
		}
	}
	return variables;
}

void want_only(struct request *request, struct json_object *object, const char *known)
{
	const char *key;
	struct json_object *value;
	for_each_member(key, value, object)
		if (value && !is_listed(key, known) && !is_listed(json_text(value, false), "{} [] \"\" false"))
			refuse(request, MHD_HTTP_NOT_IMPLEMENTED, "'%s' is not supported by Kordon; leave it out", key);
}

nanos want_deadline(struct request *request)
{
	const char *text = header(request, "Connect-Timeout-Ms");
	uint64_t ms = 0;
	if (text && !parse_number(text, LONGEST_CALL_MS, &ms))
		refuse(request, MHD_HTTP_BAD_REQUEST, "Connect-Timeout-Ms must be a number of up to 10 digits");
	return ms ? host_monotonic() + (nanos)ms * MILLISECOND : FOREVER;
}
