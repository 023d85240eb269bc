/* Writes git's extended headers, unified hunks and binary literals. Every name is quoted if need be and every
 * line of text follows a sign, so nothing that a guest wrote can pass for a header. */
#include "cli/review/patch.h"

#include <sha1.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "cli/review/hunks.h"
#include "cli/util.h"

#define GIT_FILE (S_IFREG | 0644)
#define GIT_PROGRAM (S_IFREG | 0755)
/* A text with more lines is written as a binary file, which takes less memory. */
#define TEXT_LINES_MAX (4 * MIB)
#define SHORT_ID_LENGTH 12
#define ASCII_DELETE 0x7f

#define BINARY_LINE_BYTES 52
#define LETTERS 26
#define BASE85_DIGITS 5
static const char base85[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

uint32_t git_mode(uint32_t mode)
{
	if (S_ISREG(mode))
		return mode & S_IXUSR ? GIT_PROGRAM : GIT_FILE;
	return S_ISLNK(mode) ? S_IFLNK : 0;
}

static bool needs_escape(uint8_t byte)
{
	return byte < ' ' || byte >= ASCII_DELETE || byte == '"' || byte == '\\';
}

/* A name with a space is quoted too, which git does not need but takes: no reader can then mistake its end. */
static void put_name(FILE *file, const char *prefix, const char *path)
{
	const char *quote = "";
	for (const char *at = path; *at; at++)
		if (needs_escape((uint8_t)*at) || *at == ' ')
			quote = "\"";
	fprintf(file, "%s%s", quote, prefix);
	for (const char *at = path; *at; at++) {
		if (*at == '"' || *at == '\\')
			fprintf(file, "\\%c", *at);
		else if (needs_escape((uint8_t)*at))
			fprintf(file, "\\%03o", (uint8_t)*at);
		else
			fputc(*at, file);
	}
	fputs(quote, file);
}

static void put_id(FILE *file, const struct patch_side *side, int length)
{
	char text[SHA1_DIGEST_STRING_LENGTH];
	SHA1_CTX context;
	SHA1Init(&context);
	SHA1Update(&context, (uint8_t *)text, (size_t)snprintf(text, sizeof(text), "blob %zu", side->bytes.left) + 1);
	SHA1Update(&context, side->bytes.pos, side->bytes.left);
	SHA1End(&context, text);
	if (!side->mode)
		memset(text, '0', sizeof(text));
	fprintf(file, "%.*s", length, text);
}

static void put_header(FILE *file, const char *path, const struct patch_side *old, const struct patch_side *new)
{
	fputs("diff --git ", file);
	put_name(file, "a/", path);
	fputc(' ', file);
	put_name(file, "b/", path);
	fputc('\n', file);
	if (!old->mode)
		fprintf(file, "new file mode %06o\n", new->mode);
	else if (!new->mode)
		fprintf(file, "deleted file mode %06o\n", old->mode);
	else if (old->mode != new->mode)
		fprintf(file, "old mode %06o\nnew mode %06o\n", old->mode, new->mode);
}

static void put_index(FILE *file, const struct patch_side *old, const struct patch_side *new, bool in_full)
{
	int length = in_full ? 2 * SHA1_DIGEST_LENGTH : SHORT_ID_LENGTH;
	fputs("index ", file);
	put_id(file, old, length);
	fputs("..", file);
	put_id(file, new, length);
	if (old->mode == new->mode)
		fprintf(file, " %06o", old->mode);
	fputc('\n', file);
}

static void put_binary_line(FILE *file, const uint8_t *bytes, size_t length)
{
	fputc((int)(length <= LETTERS ? 'A' + length - 1 : 'a' + length - LETTERS - 1), file);
	for (size_t at = 0; at < length; at += sizeof(uint32_t)) {
		uint32_t word = 0;
		char digits[BASE85_DIGITS];
		for (size_t i = at; i < at + sizeof(word); i++)
			word = word << 8 | (i < length ? bytes[i] : 0);
		for (int i = BASE85_DIGITS; i-- > 0; word /= sizeof(base85) - 1)
			digits[i] = base85[word % (sizeof(base85) - 1)];
		fwrite(digits, sizeof(digits), 1, file);
	}
	fputc('\n', file);
}

static void put_literal(FILE *file, struct cursor bytes)
{
	uLongf length = compressBound(bytes.left);
	uint8_t *packed = resize_array(NULL, length, 1);
	if (compress2(packed, &length, bytes.pos, bytes.left, Z_BEST_SPEED) != Z_OK)
		die("out of memory");
	fprintf(file, "literal %zu\n", bytes.left);
	for (size_t at = 0; at < length; at += BINARY_LINE_BYTES)
		put_binary_line(file, packed + at, min(length - at, (size_t)BINARY_LINE_BYTES));
	fputc('\n', file);
	free(packed);
}

/* Tabs stay. */
static void put_printable(FILE *file, const char *text, size_t length)
{
	for (const char *end = text + length; text < end; text++) {
		const char *tab = memchr(text, '\t', (size_t)(end - text)) ?: end;
		char *shown = printable(text, (size_t)(tab - text));
		fprintf(file, "%s%s", shown, tab < end ? "\t" : "");
		free(shown);
		text = tab;
	}
}

static void put_line(const struct patch_output *output, char sign, struct cursor line)
{
	bool has_newline = line.pos[line.left - 1] == '\n';
	fputc(sign, output->file);
	if (output->is_terminal)
		put_printable(output->file, (const char *)line.pos, line.left - has_newline);
	else
		fwrite(line.pos, 1, line.left - has_newline, output->file);
	fputs(has_newline ? "\n" : "\n\\ No newline at end of file\n", output->file);
}

static void put_range(FILE *file, const char *sign, size_t first, size_t end)
{
	fprintf(file, "%s%zu", sign, first + (end > first));
	if (end != first + 1)
		fprintf(file, ",%zu", end - first);
}

static void put_hunk(const struct patch_output *output, const struct lines *old, const struct lines *new,
		     const struct hunk *hunk)
{
	put_range(output->file, "@@ -", hunk->old_first, hunk->old_end);
	put_range(output->file, " +", hunk->new_first, hunk->new_end);
	fputs(" @@\n", output->file);
	for (size_t x = hunk->old_first, y = hunk->new_first; x < hunk->old_end || y < hunk->new_end;) {
		if (old->is_changed[x]) {
			put_line(output, '-', line_at(old, x++));
		} else if (new->is_changed[y]) {
			put_line(output, '+', line_at(new, y++));
		} else {
			put_line(output, ' ', line_at(old, x++));
			y++;
		}
	}
}

static void put_file_line(FILE *file, const char *marker, const char *prefix, const char *path)
{
	fputs(marker, file);
	put_name(file, path ? prefix : "", path ?: "/dev/null");
	fputc('\n', file);
}

static uint64_t count_changed(const struct lines *lines)
{
	uint64_t count = 0;
	for (size_t i = 0; i < lines->count; i++)
		count += lines->is_changed[i];
	return count;
}

static void put_text(const struct patch_output *output, const char *path, const struct patch_side *old,
		     const struct patch_side *new, struct patch_counts *counts)
{
	struct lines old_lines, new_lines;
	lines_compare(old->bytes, new->bytes, &old_lines, &new_lines);
	counts->removed += count_changed(&old_lines);
	counts->added += count_changed(&new_lines);
	if (output->file) {
		put_file_line(output->file, "--- ", "a/", old->mode ? path : NULL);
		put_file_line(output->file, "+++ ", "b/", new->mode ? path : NULL);
		for (struct hunk hunk = { 0 }; hunk_next(&old_lines, &new_lines, &hunk);)
			put_hunk(output, &old_lines, &new_lines, &hunk);
	}
	lines_free(&old_lines);
	lines_free(&new_lines);
}

static bool is_binary(struct cursor bytes)
{
	return memchr(bytes.pos, '\0', bytes.left) || lines_count(bytes) > TEXT_LINES_MAX;
}

void patch_write_file(const struct patch_output *output, const char *path, const struct patch_side *old,
		      const struct patch_side *new, struct patch_counts *counts)
{
	FILE *file = output->file;
	bool alike = old->bytes.left == new->bytes.left &&memcmp(old->bytes.pos, new->bytes.pos, new->bytes.left) == 0;
	bool binary = !alike && (is_binary(old->bytes) || is_binary(new->bytes));
	counts->is_binary |= binary;
	if (file && (!alike || old->mode != new->mode))
		put_header(file, path, old, new);
	if (file && (!alike || !old->mode || !new->mode))
		put_index(file, old, new, binary);
	if (file && binary) {
		fputs("GIT binary patch\n", file);
		put_literal(file, new->bytes);
		put_literal(file, old->bytes);
	} else if (!alike && !binary) {
		put_text(output, path, old, new, counts);
	}
}
