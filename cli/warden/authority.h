/* Both sides of the TLS that the warden ends: the sandbox's certificate authority, and trust in real servers. */
#pragma once

#include <openssl/ssl.h>

#include "cli/warden/rules.h"

/* Makes an authority that can vouch for these hosts alone, and returns its certificate in PEM form. Its key is random
 * if `seed_fd` is -1. Otherwise that file and `id` decide it, and an empty file is filled. */
const char *authority_start(struct rule_list hosts, const char *id, int seed_fd);
/* A session in which the warden is `host` to the guest, or NULL. */
SSL *authority_accept(const char *host);

/* In trust.c. `roots` are in PEM form. Dies on a file that holds no certificate. */
void trust_start(const char *roots, struct strings ca_files);
/* A session that succeeds only with the real `host`, or NULL. */
SSL *trust_connect(const char *host);
/* With what both sides share. */
SSL_CTX *tls_context_new(const SSL_METHOD *method);

/* The only protocol that the warden can read, as ALPN lists it. */
#define ALPN_HTTP1 "\x08http/1.1"
