/* Turns any bytes into a JSON string. */
#include "cli/driver/text.h"

#define UTF8_LONGEST 4

static const char replacement[] = "\xef\xbf\xbd";

static size_t character_length(const char *bytes, size_t left)
{
	for (size_t length = 1; length <= min(left, (size_t)UTF8_LONGEST); length++)
		if ((length == 1 && !(bytes[0] & 0x80)) || is_utf8(bytes, length))
			return length;
	return 0;
}

struct json_object *new_text(const char *bytes, size_t length)
{
	AUTO_MEMORY char *text = resize_array(NULL, length + 1, strlen(replacement));
	char *out = text;
	for (size_t done = 0, step; done < length; done += step ?: 1) {
		step = character_length(bytes + done, length - done);
		out = mempcpy(out, step ? bytes + done : replacement, step ?: strlen(replacement));
	}
	return json_object_new_string_len(text, (int)(out - text));
}
