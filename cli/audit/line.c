/* Writes, reads, hashes and signs the lines of an audit log. */
#include "cli/audit/line.h"

#include <inttypes.h>
#include <json-c/json_visit.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <unistd.h>

#define VERSION_KEY "{\"version\":"
#define SEQ_KEY ",\"seq\":"
#define PREV_KEY ",\"prev\":\""
#define HASH_KEY ",\"hash\":\""
#define SIGNATURE_KEY ",\"signature\":\""
/* So that a signature made with the same key for another purpose is none here. */
#define SIGNED_PREFIX "kordon audit "
#define KEY_FILE_MAX (16 * KIB)

static const char hex_digits[] = "0123456789abcdef";

static void to_hex(const uint8_t *bytes, size_t count, char *hex)
{
	for (size_t i = 0; i < count; i++) {
		*hex++ = hex_digits[bytes[i] >> 4];
		*hex++ = hex_digits[bytes[i] & 0xf];
	}
	*hex = '\0';
}

static void append(struct printbuf *out, const void *bytes, size_t length)
{
	if (printbuf_memappend(out, bytes, (int)length) < 0)
		die("out of memory");
}

static void append_text(struct printbuf *out, const char *text)
{
	append(out, text, strlen(text));
}

static void hash_of(const void *bytes, size_t length, char hex[HASH_DIGITS + 1])
{
	static EVP_MD *sha256;
	uint8_t hash[HASH_DIGITS / 2];
	sha256 = sha256 ?: EVP_MD_fetch(NULL, "SHA256", NULL);
	if (!sha256 || !EVP_Digest(bytes, length, hash, NULL, sha256, NULL))
		die("cannot compute SHA-256; check OpenSSL's configuration");
	to_hex(hash, sizeof(hash), hex);
}

struct statement {
	uint8_t bytes[sizeof(SIGNED_PREFIX) - 1 + HASH_DIGITS];
};

static struct statement statement_of(const struct link *link)
{
	struct statement statement;
	memcpy(mempcpy(statement.bytes, SIGNED_PREFIX, strlen(SIGNED_PREFIX)), link->hash, HASH_DIGITS);
	return statement;
}

static void sign(const struct link *link, EVP_PKEY *key, char hex[SIGNATURE_DIGITS + 1])
{
	struct statement statement = statement_of(link);
	uint8_t signature[SIGNATURE_DIGITS / 2];
	size_t length = sizeof(signature);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
	    EVP_DigestSign(context, signature, &length, statement.bytes, sizeof(statement.bytes)) != 1)
		die("cannot sign the audit log; check OpenSSL's configuration");
	EVP_MD_CTX_free(context);
	to_hex(signature, sizeof(signature), hex);
}

struct link link_origin(void)
{
	struct link link = { 0 };
	memset(link.hash, '0', HASH_DIGITS);
	return link;
}

void line_write(struct printbuf *out, struct link *last, struct cursor members, EVP_PKEY *signer)
{
	char text[2 * SIGNATURE_DIGITS];
	int start = printbuf_length(out);
	snprintf(text, sizeof(text), VERSION_KEY "%d" SEQ_KEY "%" PRIu64 PREV_KEY "%s\",", AUDIT_VERSION, ++last->seq,
		 last->hash);
	append_text(out, text);
	append(out, members.pos, members.left);
	hash_of(out->buf + start, (size_t)(printbuf_length(out) - start), last->hash);
	append_text(out, HASH_KEY);
	append_text(out, last->hash);
	if (signer) {
		sign(last, signer, text);
		append_text(out, "\"" SIGNATURE_KEY);
		append_text(out, text);
	}
	append_text(out, "\"}\n");
}

static bool take_text(struct cursor *text, const char *expected)
{
	struct cursor head;
	return cursor_take(text, strlen(expected), &head) && memcmp(head.pos, expected, head.left) == 0;
}

static bool take_number(struct cursor *text, uint64_t *number)
{
	size_t digits = 0;
	for (*number = 0; digits < text->left && text->pos[digits] >= '0' && text->pos[digits] <= '9'; digits++)
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, text->pos[digits] - '0', number))
			return false;
	return digits > 0 && cursor_skip(text, digits);
}

static bool take_hex_member(struct cursor *text, const char *key, char *hex, size_t digits)
{
	hex[digits] = '\0';
	return take_text(text, key) && cursor_read(text, hex, digits) && strspn(hex, hex_digits) == digits &&
	       take_text(text, "\"");
}

/* Takes such a member off the end, if it is there. */
static bool drop_hex_member(struct cursor *text, const char *key, char *hex, size_t digits)
{
	struct cursor member = *text, before;
	size_t length = strlen(key) + digits + strlen("\"");
	if (text->left < length || !cursor_take(&member, text->left - length, &before) ||
	    !take_hex_member(&member, key, hex, digits))
		return false;
	*text = before;
	return true;
}

enum line_state line_read(struct cursor text, struct line *line)
{
	struct cursor head = text;
	uint64_t version;
	if (!take_text(&head, VERSION_KEY) || !take_number(&head, &version) || !take_text(&head, SEQ_KEY))
		return LINE_FOREIGN;
	if (version > AUDIT_VERSION)
		return LINE_NEWER;
	if (!take_number(&head, &line->link.seq) || !take_hex_member(&head, PREV_KEY, line->prev, HASH_DIGITS) ||
	    text.pos[--text.left] != '}')
		return LINE_EDITED;
	if (!drop_hex_member(&text, SIGNATURE_KEY, line->signature, SIGNATURE_DIGITS))
		line->signature[0] = '\0';
	if (!drop_hex_member(&text, HASH_KEY, line->link.hash, HASH_DIGITS))
		return LINE_EDITED;
	char hash[HASH_DIGITS + 1];
	hash_of(text.pos, text.left, hash);
	return strcmp(hash, line->link.hash) == 0 ? LINE_SOUND : LINE_EDITED;
}

bool line_is_signed_by(const struct line *line, const char *key)
{
	uint8_t raw_key[KEY_DIGITS / 2], signature[SIGNATURE_DIGITS / 2];
	size_t key_length, length;
	if (!OPENSSL_hexstr2buf_ex(raw_key, sizeof(raw_key), &key_length, key, '\0') ||
	    !OPENSSL_hexstr2buf_ex(signature, sizeof(signature), &length, line->signature, '\0'))
		return false;
	struct statement statement = statement_of(&line->link);
	EVP_PKEY *public_key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, raw_key, key_length);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool good = public_key && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, public_key) == 1 &&
		    EVP_DigestVerify(context, signature, length, statement.bytes, sizeof(statement.bytes)) == 1;
	EVP_MD_CTX_free(context);
	EVP_PKEY_free(public_key);
	return good;
}

EVP_PKEY *key_read(int fd, const char *name, bool for_signing)
{
	char text[KEY_FILE_MAX], no_password[] = "";
	FILE *file = fdopen(fd, "r");
	size_t length = file ? fread(text, 1, sizeof(text), file) : 0;
	if (!file || ferror(file))
		die("cannot read the key %s: %m", name);
	fclose(file);
	BIO *bytes = BIO_new_mem_buf(text, (int)length);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(bytes, NULL, NULL, no_password);
	if (!key && !for_signing && BIO_reset(bytes) > 0)
		key = PEM_read_bio_PUBKEY(bytes, NULL, NULL, no_password);
	BIO_free(bytes);
	OPENSSL_cleanse(text, length);
	if (!key || EVP_PKEY_get_id(key) != EVP_PKEY_ED25519)
		die("%s is not %s in PEM form; kordon audit keygen makes one", name,
		    for_signing ? "a private Ed25519 key with no password" : "an Ed25519 key");
	return key;
}

void key_to_hex(EVP_PKEY *key, char hex[KEY_DIGITS + 1])
{
	uint8_t raw[KEY_DIGITS / 2];
	size_t length = sizeof(raw);
	if (!EVP_PKEY_get_raw_public_key(key, raw, &length))
		die("cannot get the public half of the key");
	to_hex(raw, length, hex);
}

bool is_misleading(const uint8_t *character, size_t length)
{
	if (length != strlen(BYTE_MARK))
		return false;
	uint32_t code = (character[0] & 0xfu) << 12 | (character[1] & 0x3fu) << 6 | (character[2] & 0x3fu);
	return code == 0xfffd || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* JSON has escapes of its own for ASCII's control characters. */
static size_t plain_length(const uint8_t *text, size_t left)
{
	size_t length = 0;
	while (length < left) {
		size_t run = text[length] < 0x7f ? 1 : printable_length(text + length, left - length);
		if (!run || is_misleading(text + length, run))
			break;
		length += run;
	}
	return length;
}

static int mark_string(struct json_object *value, UNUSED int flags, UNUSED struct json_object *parent,
		       UNUSED const char *key, UNUSED size_t *index, UNUSED void *argument)
{
	const uint8_t *text =
		(const uint8_t *)(json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "");
	size_t left = (size_t)json_object_get_string_len(value);
	if (plain_length(text, left) == left)
		return JSON_C_VISIT_RETURN_CONTINUE;
	struct printbuf *marked = printbuf_new();
	for (size_t run; marked && left > 0; text += run, left -= run) {
		run = plain_length(text, left);
		append(marked, text, run);
		if (run == left)
			continue;
		char digits[3];
		to_hex(text + run++, 1, digits);
		append_text(marked, BYTE_MARK);
		append_text(marked, digits);
	}
	if (!marked || !json_object_set_string_len(value, marked->buf, printbuf_length(marked)))
		die("out of memory");
	printbuf_free(marked);
	return JSON_C_VISIT_RETURN_CONTINUE;
}

void mark_odd_bytes(struct json_object *value)
{
	json_c_visit(value, 0, mark_string, NULL);
}
