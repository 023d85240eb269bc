/* Digests as images write them: "sha256:" or "sha512:", and the hex digits. */
#pragma once

#include <openssl/evp.h>

#include "cli/util.h"

/* Of the same algorithm as `like`, which may be just the prefix. */
EVP_MD_CTX *digest_start(const char *like);
void digest_add(EVP_MD_CTX *state, const void *bytes, size_t length);
/* Frees the state. */
char *digest_finish(EVP_MD_CTX *state);

char *digest_of_bytes(const char *like, const void *bytes, size_t length);
char *digest_of_file(const char *like, int fd);

/* Dies unless they are equal. `what` is "a layer" or the like. */
void digest_check(const char *found, const char *expected, const char *what);
