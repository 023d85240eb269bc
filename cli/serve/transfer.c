/* Downloads and uploads. Both pass through in pieces, so a file's size is bounded only by the sandbox's disk. */
#define ZLIB_CONST
#include <strings.h>
#include <zlib.h>

#include "cli/serve/account.h"

#define GZIP_WINDOW (16 + MAX_WBITS)
#define MOST_PARTS 10000

static ssize_t read_download(void *context, uint64_t position, char *buffer, size_t room)
{
	struct cursor bytes;
	if (files_read(((struct account *)context)->files, position, room, &bytes) <= 0)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	memcpy(buffer, bytes.pos, bytes.left);
	return (ssize_t)bytes.left;
}

static void release_download(void *account)
{
	account_close(account);
}

void envd_download(struct request *request)
{
	const char *given = query(request, "path") ?: "";
	AUTO(account) *account = account_open_files(request);
	if (!account)
		return;
	AUTO_MEMORY char *path = account_path(account, given);
	struct files_info info;
	int err = files_open(account->files, path, &info);
	if (err < 0) {
		refuse_file(request, err, "read", path);
		return;
	}
	reply_with(request, MHD_HTTP_OK, "application/octet-stream",
		   MHD_create_response_from_callback(info.size, FILES_DATA_MAX, read_download, TAKE(account),
						     release_download));
	MHD_add_response_header(request->response, MHD_HTTP_HEADER_CONTENT_DISPOSITION, "attachment");
}

struct upload {
	struct account *account;
	struct MHD_PostProcessor *parts; /* NULL if the body is the file */
	bool is_compressed, has_whole_stream;
	z_stream inflater;
	char *path; /* of the file that is open, or NULL */
	uint64_t size;
	struct json_object *written;
};

static bool close_file(struct request *request)
{
	struct upload *upload = request->upload;
	AUTO_MEMORY char *path = TAKE(upload->path);
	int err = path ? files_close(upload->account->files) : 0;
	return err == 0 || refuse_file(request, err, "write", path);
}

/* Takes the path. */
static bool open_file(struct request *request, char *path)
{
	struct upload *upload = request->upload;
	bool has_closed = close_file(request);
	upload->path = path;
	upload->size = 0;
	if (!has_closed)
		return false;
	if (array_length(upload->written) == MOST_PARTS)
		return refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "one request may write %d files", MOST_PARTS);
	int err = files_create(upload->account->files, path, FILES_PARENTS, DEFFILEMODE);
	if (err < 0)
		return refuse_file(request, err, "write", path);
	struct json_object *entry = json_object_new_object();
	put_bytes(entry, "name", basename(path));
	put_bytes(entry, "path", path);
	put_text(entry, "type", "file");
	json_object_array_add(upload->written, entry);
	return true;
}

static bool write_file(struct request *request, const void *bytes, size_t length)
{
	struct upload *upload = request->upload;
	int err = files_write(upload->account->files, bytes, length);
	upload->size += length;
	return err == 0 || refuse_file(request, err, "write", upload->path);
}

/* Forms escape only these three in a file's name. */
static char *unescaped(const char *name)
{
	static const char escapes[][sizeof("%22\"")] = { "%22\"", "%0D\r", "%0A\n" };
	char *plain = format_string("%s", name), *end = plain;
	for (size_t step; *name; name += step) {
		*end = *name;
		step = 1;
		for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
			if (strncmp(name, escapes[i], strlen("%22")) == 0) {
				step = strlen("%22");
				*end = escapes[i][step];
			}
		}
		end++;
	}
	*end = '\0';
	return plain;
}

static enum MHD_Result take_part(void *context, UNUSED enum MHD_ValueKind kind, const char *key, const char *file_name,
				 UNUSED const char *type, UNUSED const char *encoding, const char *bytes,
				 uint64_t offset, size_t length)
{
	struct request *request = context;
	struct upload *upload = request->upload;
	if (!key || strcmp(key, "file") != 0)
		return MHD_YES;
	if (offset == 0) {
		AUTO_MEMORY char *name = unescaped(file_name ?: "");
		AUTO_MEMORY char *path = account_path(upload->account, query(request, "path") ?: name);
		/* A part may begin with an empty piece. */
		bool has_begun = upload->path && upload->size == 0 && strcmp(upload->path, path) == 0;
		if (!has_begun && !open_file(request, TAKE(path)))
			return MHD_NO;
	}
	return upload->path && write_file(request, bytes, length) ? MHD_YES : MHD_NO;
}

static enum MHD_Result refuse_metadata(void *request, UNUSED enum MHD_ValueKind kind, const char *name,
				       UNUSED const char *value)
{
	if (strncasecmp(name, "X-Metadata-", strlen("X-Metadata-")) == 0)
		refuse(request, MHD_HTTP_NOT_IMPLEMENTED, "a file's metadata is not supported by Kordon; leave it out");
	return MHD_YES;
}

static bool has_type(const struct request *request, const char *type)
{
	return strncasecmp(header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "", type, strlen(type)) == 0;
}

void upload_begin(struct request *request)
{
	const char *path = query(request, "path"),
		   *encoding = header(request, MHD_HTTP_HEADER_CONTENT_ENCODING) ?: "identity";
	struct upload *upload = request->upload = zeroed(sizeof(*upload));
	upload->written = json_object_new_array();
	MHD_get_connection_values(request->connection, MHD_HEADER_KIND, refuse_metadata, request);
	if (!is_listed(encoding, "identity gzip"))
		refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "the only Content-Encoding is gzip");
	upload->is_compressed = strcmp(encoding, "gzip") == 0;
	if (upload->is_compressed && inflateInit2(&upload->inflater, GZIP_WINDOW) != Z_OK)
		die("out of memory");
	if (has_type(request, MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA))
		upload->parts = MHD_create_post_processor(request->connection, FILES_DATA_MAX, take_part, request);
	if (!upload->parts && (!has_type(request, "application/octet-stream") || !path))
		refuse(request, MHD_HTTP_BAD_REQUEST,
		       "send multipart/form-data with a boundary, or application/octet-stream with a 'path'");
	upload->account = account_open_files(request);
	if (upload->account && !upload->parts)
		open_file(request, account_path(upload->account, path ?: ""));
}

static bool refuse_damaged(struct request *request, const char *format)
{
	return refuse(request, MHD_HTTP_BAD_REQUEST, "the body is damaged or cut short, as %s", format);
}

static bool take_plain(struct request *request, const uint8_t *bytes, size_t length)
{
	struct MHD_PostProcessor *parts = request->upload->parts;
	if (!parts)
		return write_file(request, bytes, length);
	return !length || MHD_post_process(parts, (const char *)bytes, length) == MHD_YES ||
	       refuse_damaged(request, "multipart/form-data");
}

void upload_take(struct request *request, struct cursor bytes)
{
	struct upload *upload = request->upload;
	z_stream *stream = &upload->inflater;
	if (!upload->is_compressed) {
		take_plain(request, bytes.pos, bytes.left);
		return;
	}
	stream->next_in = bytes.pos;
	stream->avail_in = (uInt)bytes.left;
	do {
		uint8_t plain[FILES_DATA_MAX];
		if (upload->has_whole_stream)
			inflateReset(stream);
		stream->next_out = plain;
		stream->avail_out = sizeof(plain);
		int result = inflate(stream, Z_NO_FLUSH);
		upload->has_whole_stream = result == Z_STREAM_END;
		if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR ||
		    refuse_damaged(request, "gzip"))
			take_plain(request, plain, sizeof(plain) - stream->avail_out);
	} while (!request->has_failed && (stream->avail_in || (!stream->avail_out && !upload->has_whole_stream)));
}

void envd_upload(struct request *request)
{
	struct upload *upload = request->upload;
	if (upload->parts && MHD_destroy_post_processor(TAKE(upload->parts)) != MHD_YES)
		refuse_damaged(request, "multipart/form-data");
	else if (upload->is_compressed && !upload->has_whole_stream)
		refuse_damaged(request, "gzip");
	else if (!upload->path)
		refuse(request, MHD_HTTP_BAD_REQUEST, "the form has no part named 'file'");
	else if (close_file(request))
		reply_json(request, MHD_HTTP_OK, TAKE(upload->written));
}

void upload_free(struct upload *upload)
{
	if (!upload)
		return;
	if (upload->parts)
		MHD_destroy_post_processor(upload->parts);
	if (upload->is_compressed)
		inflateEnd(&upload->inflater);
	account_close(upload->account);
	json_object_put(upload->written);
	free(upload->path);
	free(upload);
}
