/* Base64, for bytes in JSON. */
#include <limits.h>

#include "cli/driver/text.h"

#define DIGIT_BITS 6

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(struct cursor bytes)
{
	char *text = resize_array(NULL, bytes.left / 3 * 4 + sizeof("===="), 1), *out = text;
	uint32_t bits = 0, count = 0;
	for (size_t i = 0; i < bytes.left; i++) {
		bits = bits << CHAR_BIT | bytes.pos[i];
		for (count += CHAR_BIT; count >= DIGIT_BITS; count -= DIGIT_BITS)
			*out++ = digits[(bits >> (count - DIGIT_BITS)) % (1 << DIGIT_BITS)];
	}
	if (count)
		*out++ = digits[(bits << (DIGIT_BITS - count)) % (1 << DIGIT_BITS)];
	while ((out - text) % 4)
		*out++ = '=';
	*out = '\0';
	return text;
}

uint8_t *base64_decode(const char *text, size_t *length)
{
	uint8_t *bytes = resize_array(NULL, strlen(text) + 1, 1);
	uint32_t bits = 0, count = 0;
	*length = 0;
	for (const char *digit; *(text += strspn(text, " \r\n")) && (digit = strchr(digits, *text)); text++) {
		bits = bits << DIGIT_BITS | (uint32_t)(digit - digits);
		if ((count += DIGIT_BITS) >= CHAR_BIT)
			bytes[(*length)++] = (uint8_t)(bits >> (count -= CHAR_BIT));
	}
	if (count < DIGIT_BITS && !text[strspn(text, "= \r\n")])
		return bytes;
	free(bytes);
	return NULL;
}
