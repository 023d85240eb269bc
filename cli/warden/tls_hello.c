/* Parses a ClientHello (RFC 8446, 4.1.2) and its server_name extension (RFC 6066, 3). */
#include "cli/warden/tls_hello.h"

#define RECORD_CHANGE_CIPHER_SPEC 20
#define RECORD_HANDSHAKE 22
#define RECORD_HEARTBEAT 24
#define RECORD_HEADER_BYTES 5
#define MAJOR_VERSION 3
#define CLIENT_HELLO 1
#define HANDSHAKE_HEADER_BYTES 4
#define VERSION_BYTES 2
#define RANDOM_BYTES 32
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0
#define LONGEST_HELLO (32 * KIB)

static bool take_number(struct cursor *bytes, size_t width, size_t *number)
{
	struct cursor digits;
	if (!cursor_take(bytes, width, &digits))
		return false;
	*number = 0;
	for (size_t i = 0; i < width; i++)
		*number = *number << 8 | digits.pos[i];
	return true;
}

/* A length of `width` bytes, and as many bytes as it says. */
static bool take_vector(struct cursor *bytes, size_t width, struct cursor *contents)
{
	size_t length;
	return take_number(bytes, width, &length) && cursor_take(bytes, length, contents);
}

static bool parse_server_name(struct cursor extension, struct server_name *name)
{
	struct cursor list, host;
	size_t type;
	if (name->length || !take_vector(&extension, 2, &list) || extension.left || !take_number(&list, 1, &type) ||
	    type != NAME_TYPE_HOST || !take_vector(&list, 2, &host) || list.left || host.left > sizeof(name->bytes))
		return false;
	name->length = host.left;
	return name->length && cursor_read(&host, name->bytes, name->length);
}

static bool parse_body(struct cursor body, struct server_name *name)
{
	struct cursor session, ciphers, compressions, extensions = { 0 };
	if (!cursor_skip(&body, VERSION_BYTES + RANDOM_BYTES) || !take_vector(&body, 1, &session) ||
	    !take_vector(&body, 2, &ciphers) || !take_vector(&body, 1, &compressions) ||
	    (body.left && !take_vector(&body, 2, &extensions)) || body.left)
		return false;
	while (extensions.left) {
		struct cursor extension;
		size_t type;
		if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension) ||
		    (type == EXTENSION_SERVER_NAME && !parse_server_name(extension, name)))
			return false;
	}
	return true;
}

/* Servers differ in the records and versions that they pass over, so all that any of them might take counts. */
static enum hello_result recognise(struct cursor bytes)
{
	if (bytes.left && (bytes.pos[0] < RECORD_CHANGE_CIPHER_SPEC || bytes.pos[0] > RECORD_HEARTBEAT))
		return HELLO_IS_NOT_TLS;
	if (bytes.left > 1 && bytes.pos[1] > MAJOR_VERSION)
		return HELLO_IS_NOT_TLS;
	if (bytes.left <= RECORD_HEADER_BYTES)
		return HELLO_IS_INCOMPLETE;
	bool is_hello = bytes.pos[0] == RECORD_HANDSHAKE && bytes.pos[RECORD_HEADER_BYTES] == CLIENT_HELLO &&
			(bytes.pos[RECORD_HEADER_BYTES - 2] || bytes.pos[RECORD_HEADER_BYTES - 1]);
	return is_hello ? HELLO_IS_WHOLE : bytes.pos[1] == MAJOR_VERSION ? HELLO_IS_MALFORMED : HELLO_IS_NOT_TLS;
}

enum hello_result tls_hello_parse(struct cursor bytes, struct server_name *name)
{
	enum hello_result result = recognise(bytes);
	if (result != HELLO_IS_WHOLE)
		return result;
	uint8_t joined[LONGEST_HELLO];
	size_t length = 0, type;
	name->length = 0;
	for (struct cursor piece;
	     take_number(&bytes, 1, &type) && cursor_skip(&bytes, VERSION_BYTES) && take_vector(&bytes, 2, &piece);) {
		size_t count = piece.left;
		if (type != RECORD_HANDSHAKE || !count || count > sizeof(joined) - length ||
		    !cursor_read(&piece, joined + length, count))
			return HELLO_IS_MALFORMED;
		length += count;
		struct cursor message = { joined + 1, length - 1 }, body;
		if (take_vector(&message, HANDSHAKE_HEADER_BYTES - 1, &body))
			return !message.left && parse_body(body, name) ? HELLO_IS_WHOLE : HELLO_IS_MALFORMED;
	}
	return HELLO_IS_INCOMPLETE;
}
