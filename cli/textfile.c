/* Reads a text file. A static program has no iconv modules, so UTF-16, which PowerShell writes, is decoded here. */
#include "cli/textfile.h"

#include "cli/oci/files.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define UTF16_MARK 0xfeff
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10
#define FIRST_PAIRED 0x10000

static uint32_t unit_at(const char *text, bool big_endian)
{
	return (uint32_t)(uint8_t)text[!big_endian] << 8 | (uint8_t)text[big_endian];
}

static bool is_surrogate(uint32_t unit, uint32_t kind)
{
	return unit >> SURROGATE_BITS == kind >> SURROGATE_BITS;
}

static char *put_utf8(char *out, uint32_t code)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int followers = (code >= 0x80) + (code >= 0x800) + (code >= FIRST_PAIRED);
	*out++ = (char)(leads[followers] | code >> 6 * followers);
	while (followers-- > 0)
		*out++ = (char)(0x80 | (code >> 6 * followers & 0x3f));
	return out;
}

static char *from_utf16(const char *bytes, size_t *length, bool big_endian)
{
	char *text = resize_array(NULL, *length, 2), *out = text;
	for (size_t i = 0; i + 1 < *length; i += 2) {
		uint32_t code = unit_at(bytes + i, big_endian);
		uint32_t next = i + 3 < *length ? unit_at(bytes + i + 2, big_endian) : 0;
		if (is_surrogate(code, HIGH_SURROGATE) && is_surrogate(next, LOW_SURROGATE)) {
			code = FIRST_PAIRED + ((code - HIGH_SURROGATE) << SURROGATE_BITS) + next - LOW_SURROGATE;
			i += 2;
		}
		out = put_utf8(out, code);
	}
	*out = '\0';
	*length = (size_t)(out - text);
	return text;
}

static void mend_line_breaks(char *text)
{
	char *out = text;
	for (; *text; text++)
		if (text[0] != '\r' || text[1] != '\n')
			*out++ = (char)(*text == '\r' ? '\n' : *text);
	*out = '\0';
}

char *textfile_read(const char *path, const char *what)
{
	size_t length;
	char *text = read_file(AT_FDCWD, path, &length);
	if (!text)
		die("cannot read %s %s: %m", what, path);
	if (length >= 2 && (unit_at(text, false) == UTF16_MARK || unit_at(text, true) == UTF16_MARK))
		text = from_utf16(text, &length, unit_at(text, true) == UTF16_MARK);
	if (strlen(text) != length)
		die("%s %s holds a zero byte; save it as UTF-8 text", what, path);
	mend_line_breaks(text);
	return starts_with(text, UTF8_MARK) ? text + strlen(UTF8_MARK) : text;
}
