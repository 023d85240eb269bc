/* One line of an audit log, as the warden writes it and `kordon audit` reads it:
 *
 *   {"version":1,"seq":N,"prev":"HASH",MEMBERS,"hash":"HASH"[,"signature":"HEX"]}
 *
 * The hash is of the bytes before `,"hash"`, so checking it needs no canonical form of JSON. */
#pragma once

#include <openssl/evp.h>

#include "cli/oci/field.h"

#define AUDIT_VERSION 1
#define HASH_DIGITS 64
#define KEY_DIGITS 64
#define SIGNATURE_DIGITS 128
#define COMMON_MEMBERS "version seq prev time run source event hash signature"
/* What a byte that is not printable UTF-8 begins with; two hex digits follow. It is U+FFFD. */
#define BYTE_MARK "\xef\xbf\xbd"

/* A record's place in the chain. */
struct link {
	uint64_t seq;
	char hash[HASH_DIGITS + 1];
};

/* What the first record follows. */
struct link link_origin(void);

/* Adds a line to `out` that follows `*last`, and updates that. `members` is the inside of a JSON object. */
void line_write(struct printbuf *out, struct link *last, struct cursor members, EVP_PKEY *signer);

enum line_state {
	LINE_SOUND,
	LINE_FOREIGN, /* no audit record at all */
	LINE_NEWER,
	LINE_EDITED,
};

struct line {
	struct link link;
	char prev[HASH_DIGITS + 1];
	char signature[SIGNATURE_DIGITS + 1]; /* or empty */
};

/* `text` has no newline. */
enum line_state line_read(struct cursor text, struct line *line);
/* `key` is a public one, in hex. */
bool line_is_signed_by(const struct line *line, const char *key);

/* Reads an Ed25519 key in PEM form, and closes `fd`. A public one does unless it is `for_signing`. Dies on failure. */
EVP_PKEY *key_read(int fd, const char *name, bool for_signing);
void key_to_hex(EVP_PKEY *key, char hex[KEY_DIGITS + 1]);

/* The mark itself, and the characters that break a line or turn its direction. */
bool is_misleading(const uint8_t *character, size_t length);
/* Makes each string in it valid UTF-8 that a terminal shows as text, in a way that can be undone. */
void mark_odd_bytes(struct json_object *value);
