/* The tools that read, write and list the sandbox's files, as its user would. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/mcp/mcp.h"

#define FILE_MODE 0666
#define UTF8_LONGEST 4
#define PATH_PARAMETER                                                                    \
	{                                                                                 \
		"path", PARAMETER_STRING, true, "Absolute, or from the project's folder." \
	}
#define ENCODING_PARAMETER                                                                    \
	{                                                                                     \
		"encoding", PARAMETER_STRING, false, "\"utf-8\", the default, or \"base64\"." \
	}

int64_t guest_file_read(struct files *files, uint64_t offset, size_t most, uint8_t **bytes)
{
	*bytes = resize_array(NULL, most + 1, 1);
	size_t length = 0;
	for (struct cursor piece = { .left = 1 }; length < most && piece.left; length += piece.left) {
		int err = files_read(files, offset + length, most - length, &piece);
		if (err < 0)
			return err;
		if (piece.left)
			memcpy(*bytes + length, piece.pos, piece.left);
	}
	return (int64_t)length;
}

int guest_file_write(struct files *files, const char *path, uint32_t flags, struct cursor bytes)
{
	int err = files_create(files, path, flags | FILES_PARENTS, FILE_MODE);
	if (err >= 0)
		err = files_write(files, bytes.pos, bytes.left);
	return err < 0 ? err : files_close(files);
}

static void fail(struct result *result, const char *action, const char *path, int64_t err)
{
	const char *cause = err == -ENXIO   ? "it is no regular file; use run"
			    : err == -EXDEV ? "/proc and /sys can only be reached with run"
			    : err == -EPIPE ? "the sandbox does not answer"
					    : strerror((int)-err);
	result_fail(result, "cannot %s %.4096s: %s", action, path, cause);
}

static bool choose_encoding(struct json_object *arguments, struct result *result, bool *is_base64)
{
	const char *name = text_member(arguments, "encoding", "utf-8");
	*is_base64 = strcmp(name, "base64") == 0;
	if (!is_listed(name, "base64 utf-8 utf8"))
		result_fail(result, "'encoding' must be utf-8 or base64");
	return !result->is_error;
}

/* So that no character is split between two reads. */
static size_t whole_characters(const uint8_t *bytes, size_t length)
{
	for (size_t back = 1; back < min(length, (size_t)UTF8_LONGEST) && bytes[length - back] & 0x80; back++)
		if (bytes[length - back] & 0x40)
			return is_utf8((const char *)bytes + length - back, back) ? length : length - back;
	return length;
}

static void show_file(struct json_object *arguments, struct cursor bytes, uint64_t left, bool is_base64,
		      struct result *result)
{
	uint64_t limit = json_object_get_uint64(member(arguments, "limit")) ?: RESULT_TEXT_MAX;
	size_t length = min(bytes.left, min(limit, RESULT_TEXT_MAX));
	if (is_base64) {
		AUTO_MEMORY char *text = base64_encode((struct cursor){ bytes.pos, length });
		result_text(result, text, strlen(text));
	} else if (memchr(bytes.pos, 0, length)) {
		result_fail(result, "it is a binary file; read it with the encoding base64");
		return;
	} else {
		length = length < left ? whole_characters(bytes.pos, length) : length;
		result_text(result, (const char *)bytes.pos, length);
	}
	if (length < left)
		result_say(result, "[truncated: %" PRIu64 " more bytes follow; read on from the offset %" PRIu64 "]",
			   left - length, json_object_get_uint64(member(arguments, "offset")) + length);
}

static void read_file_call(struct json_object *arguments, struct result *result)
{
	const char *path = text_member(arguments, "path", "");
	uint64_t offset = json_object_get_uint64(member(arguments, "offset"));
	bool is_base64;
	if (!choose_encoding(arguments, result, &is_base64))
		return;
	AUTO(files) *files = NULL;
	AUTO_MEMORY uint8_t *bytes = NULL;
	struct files_info info = { 0 };
	int64_t length = driver_files(mcp_sandbox.name, &mcp_sandbox.user, &files) ?: files_open(files, path, &info);
	bool may_be_image = offset == 0 && !is_base64 && info.size <= RESULT_IMAGE_MAX;
	if (length >= 0)
		length = guest_file_read(files, offset, may_be_image ? RESULT_IMAGE_MAX : RESULT_TEXT_MAX, &bytes);
	struct cursor contents = { bytes, (size_t)length };
	if (length < 0)
		fail(result, "read", path, length);
	else if (!may_be_image || !result_image(result, contents))
		show_file(arguments, contents, max(info.size - min(offset, info.size), contents.left), is_base64,
			  result);
}

const struct tool read_file_tool = {
	"read_file",
	"Reads a file of the sandbox, up to 32 KiB at a time. A PNG, JPEG, GIF or WebP file comes back as an image.",
	.only_reads = true,
	.call = read_file_call,
	.parameters = {
		PATH_PARAMETER,
		{ "offset", PARAMETER_COUNT, false, "Where to start, in bytes." },
		{ "limit", PARAMETER_COUNT, false, "The most bytes to read." },
		ENCODING_PARAMETER,
	},
};

static void write_file_call(struct json_object *arguments, struct result *result)
{
	const char *path = text_member(arguments, "path", "");
	struct cursor bytes = bytes_member(arguments, "content");
	bool is_base64;
	if (!choose_encoding(arguments, result, &is_base64))
		return;
	AUTO_MEMORY uint8_t *decoded = is_base64 ? base64_decode((const char *)bytes.pos, &bytes.left) : NULL;
	if (is_base64 && !(bytes.pos = decoded)) {
		result_fail(result, "'content' is not base64");
		return;
	}
	AUTO(files) *files = NULL;
	uint32_t flags = json_object_get_boolean(member(arguments, "append")) ? FILES_APPEND : 0;
	int err = driver_files(mcp_sandbox.name, &mcp_sandbox.user, &files)
			  ?: guest_file_write(files, path, flags, bytes);
	if (err < 0)
		fail(result, "write", path, err);
	else
		result_say(result, "Wrote %zu bytes to %s.", bytes.left, path);
}

const struct tool write_file_tool = {
	"write_file",
	"Writes a file in the sandbox, and makes the folders that lead to it.",
	.call = write_file_call,
	.parameters = {
		PATH_PARAMETER,
		{ "content", PARAMETER_TEXT, true, "What the file is to hold." },
		{ "append", PARAMETER_SWITCH, false, "Adds to the file, and does not replace it." },
		ENCODING_PARAMETER,
	},
};

static void show_listing(const struct files_listing *listing, size_t index, struct result *result)
{
	char text[RESULT_TEXT_MAX];
	size_t length = 0;
	for (; index < listing->count; index++) {
		const struct files_entry *entry = &listing->entries[index];
		AUTO_MEMORY char *name = printable(entry->name, strlen(entry->name));
		uint32_t mode = entry->info.mode;
		AUTO_MEMORY char *line = S_ISREG(mode) ? format_string("%s\t%" PRIu64 "\n", name, entry->info.size)
						       : format_string("%s%s\n", name,
								       S_ISDIR(mode)   ? "/"
								       : S_ISLNK(mode) ? "@"
										       : "=");
		if (strlen(line) >= sizeof(text) - length)
			break;
		length = (size_t)(stpcpy(text + length, line) - text);
	}
	if (length)
		result_text(result, text, length);
	else
		result_say(result, "[no entries]");
	if (index < listing->count)
		result_say(result, "[truncated: %zu more entries follow; list on from the offset %zu]",
			   listing->count - index, index);
}

static void list_files_call(struct json_object *arguments, struct result *result)
{
	const char *path = text_member(arguments, "path", ".");
	AUTO(files) *files = NULL;
	struct files_listing listing = { 0 };
	int err = driver_files(mcp_sandbox.name, &mcp_sandbox.user, &files) ?: files_list(files, path, &listing);
	if (err < 0) {
		fail(result, "list", path, err);
		return;
	}
	show_listing(&listing, json_object_get_uint64(member(arguments, "offset")), result);
	files_listing_free(&listing);
}

const struct tool list_files_tool = {
	"list_files",
	"Lists a folder of the sandbox. A file has its size in bytes after it, a folder /, a symlink @ and any other =.",
	.only_reads = true,
	.call = list_files_call,
	.parameters = {
		{ "path", PARAMETER_STRING, false, "The default is the project's folder." },
		{ "offset", PARAMETER_COUNT, false, "How many entries to pass over." },
	},
};
