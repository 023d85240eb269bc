/* Answers and failures, in each dialect. */
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/serve/request.h"

#define LONGEST_CAUSE 1024

void reply_with(struct request *request, unsigned status, const char *type, struct MHD_Response *response)
{
	if (!response)
		die("out of memory");
	if (request->response) {
		MHD_destroy_response(response);
		return;
	}
	if (type)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	/* A guest wrote much of what is sent, and a browser must never run that. */
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Content-Security-Policy", "sandbox; default-src 'none'");
	request->status = status;
	request->response = response;
}

void reply_json(struct request *request, unsigned status, struct json_object *value)
{
	const char *text = value ? json_text(value, false) : "";
	reply_with(request, status, value ? "application/json" : NULL,
		   MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
	json_object_put(value);
}

static const char *connect_code(unsigned status)
{
	static const struct {
		unsigned status;
		const char *code;
	} codes[] = {
		{ MHD_HTTP_BAD_REQUEST, "invalid_argument" },
		{ MHD_HTTP_UNAUTHORIZED, "unauthenticated" },
		{ MHD_HTTP_FORBIDDEN, "permission_denied" },
		{ MHD_HTTP_NOT_FOUND, "not_found" },
		{ MHD_HTTP_CONFLICT, "already_exists" },
		{ MHD_HTTP_CONTENT_TOO_LARGE, "resource_exhausted" },
		{ MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "unimplemented" },
		{ MHD_HTTP_TOO_MANY_REQUESTS, "resource_exhausted" },
		{ MHD_HTTP_NOT_IMPLEMENTED, "unimplemented" },
		{ MHD_HTTP_BAD_GATEWAY, "unavailable" },
		{ MHD_HTTP_GATEWAY_TIMEOUT, "deadline_exceeded" },
		{ MHD_HTTP_INSUFFICIENT_STORAGE, "resource_exhausted" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].status == status)
			return codes[i].code;
	return "internal";
}

static struct json_object *new_error(enum dialect dialect, unsigned status, const char *cause)
{
	struct json_object *error = json_object_new_object();
	if (dialect == DIALECT_CALL || dialect == DIALECT_STREAM)
		put_text(error, "code", connect_code(status));
	else
		put_number(error, "code", status);
	AUTO_MEMORY char *shown = printable(cause, strlen(cause));
	put_text(error, "message", shown);
	return error;
}

struct json_object *stream_ending(unsigned status, const char *cause)
{
	struct json_object *ending = json_object_new_object();
	if (cause)
		json_object_object_add(ending, "error", new_error(DIALECT_STREAM, status, cause));
	return ending;
}

uint8_t *envelope_of(uint8_t flags, struct cursor message, size_t *length)
{
	uint32_t size = htobe32((uint32_t)message.left);
	*length = ENVELOPE_BYTES + message.left;
	uint8_t *bytes = resize_array(NULL, *length, 1);
	bytes[0] = flags;
	memcpy(mempcpy(bytes + 1, &size, sizeof(size)), message.pos, message.left);
	return bytes;
}

static void fail_stream(struct request *request, unsigned status, const char *cause)
{
	AUTO_JSON *ending = stream_ending(status, cause);
	const char *text = json_text(ending, false);
	size_t length;
	uint8_t *bytes = envelope_of(ENVELOPE_IS_LAST, (struct cursor){ (const uint8_t *)text, strlen(text) }, &length);
	reply_with(request, MHD_HTTP_OK, "application/connect+json",
		   MHD_create_response_from_buffer(length, bytes, MHD_RESPMEM_MUST_FREE));
}

bool refuse(struct request *request, unsigned status, const char *format, ...)
{
	char cause[LONGEST_CAUSE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	if (!request || status == MHD_HTTP_INTERNAL_SERVER_ERROR)
		say("%s", cause);
	if (!request)
		return false;
	request->has_failed = true;
	if (request->dialect == DIALECT_STREAM)
		fail_stream(request, status, cause);
	else
		reply_json(request, status, new_error(request->dialect, status, cause));
	return false;
}
