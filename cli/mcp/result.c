/* Builds the result of a tool. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/mcp/mcp.h"

static struct json_object *add_block(struct result *result, const char *type)
{
	struct json_object *block = json_object_new_object();
	put_text(block, "type", type);
	json_object_array_add(result->content, block);
	return block;
}

void result_text(struct result *result, const char *bytes, size_t length)
{
	json_object_object_add(add_block(result, "text"), "text", new_text(bytes, length));
}

PRINTF(2, 0) static void add_line(struct result *result, const char *format, va_list arguments)
{
	char line[RESULT_TEXT_MAX];
	vsnprintf(line, sizeof(line), format, arguments);
	result_text(result, line, strlen(line));
}

void result_say(struct result *result, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	add_line(result, format, arguments);
	va_end(arguments);
}

void result_fail(struct result *result, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	add_line(result, format, arguments);
	va_end(arguments);
	result->is_error = true;
}

char *capture_text(const struct capture *capture, size_t *length)
{
	AUTO_MEMORY char *mark =
		capture->dropped ? format_string("\n[truncated: %" PRIu64 " bytes were cut here]\n", capture->dropped)
				 : format_string("%s", "");
	size_t half = capture->length / 2;
	*length = capture->length + strlen(mark);
	char *text = resize_array(NULL, *length + 1, 1);
	memcpy(stpcpy(mempcpy(text, capture->bytes, half), mark), capture->bytes + half, capture->length - half + 1);
	return text;
}

bool result_image(struct result *result, struct cursor bytes)
{
	static const struct {
		size_t offset;
		const char *magic, *type;
	} kinds[] = {
		{ 0, "\x89PNG\r\n", "image/png" }, { 0, "\xff\xd8\xff", "image/jpeg" }, { 0, "GIF87a", "image/gif" },
		{ 0, "GIF89a", "image/gif" },	   { 8, "WEBPVP8", "image/webp" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		size_t length = strlen(kinds[i].magic);
		if (bytes.left < kinds[i].offset + length ||
		    memcmp(bytes.pos + kinds[i].offset, kinds[i].magic, length) != 0)
			continue;
		AUTO_MEMORY char *data = base64_encode(bytes);
		struct json_object *block = add_block(result, "image");
		put_text(block, "mimeType", kinds[i].type);
		put_text(block, "data", data);
		return true;
	}
	return false;
}
