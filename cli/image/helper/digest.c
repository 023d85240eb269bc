/* Computes digests. */
#include "cli/image/helper/digest.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/image/ref.h"

#define READ_BYTES (256 * KIB)

EVP_MD_CTX *digest_start(const char *like)
{
	EVP_MD_CTX *state = EVP_MD_CTX_new();
	if (!state || !EVP_DigestInit(state, starts_with(like, SHA256_PREFIX) ? EVP_sha256() : EVP_sha512()))
		die("OpenSSL cannot compute a digest; check its configuration");
	return state;
}

void digest_add(EVP_MD_CTX *state, const void *bytes, size_t length)
{
	EVP_DigestUpdate(state, bytes, length);
}

char *digest_finish(EVP_MD_CTX *state)
{
	unsigned char bytes[EVP_MAX_MD_SIZE];
	char digits[2 * EVP_MAX_MD_SIZE + 1] = "";
	unsigned length = 0;
	EVP_DigestFinal(state, bytes, &length);
	EVP_MD_CTX_free(state);
	for (size_t i = 0; i < length; i++)
		snprintf(digits + 2 * i, sizeof(digits) - 2 * i, "%02x", bytes[i]);
	return format_string("sha%u:%s", length * CHAR_BIT, digits);
}

char *digest_of_bytes(const char *like, const void *bytes, size_t length)
{
	EVP_MD_CTX *state = digest_start(like);
	digest_add(state, bytes, length);
	return digest_finish(state);
}

char *digest_of_file(const char *like, int fd)
{
	static char buffer[READ_BYTES];
	EVP_MD_CTX *state = digest_start(like);
	off_t offset = 0;
	for (int length; (length = must(pread(fd, buffer, sizeof(buffer), offset), "read a blob")) > 0;
	     offset += length)
		digest_add(state, buffer, (size_t)length);
	return digest_finish(state);
}

void digest_check(const char *found, const char *expected, const char *what)
{
	if (strcmp(found, expected) != 0)
		die("%s does not match its digest %s, so it is damaged or was tampered with; get a good copy", what,
		    expected);
}
