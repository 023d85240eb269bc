/* Decides whether a server is the one that a secret is for. */
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "cli/oci/files.h"
#include "cli/warden/authority.h"

static SSL_CTX *context;
/* To parse them takes longer than a sandbox's whole start, so that waits for the first connection. */
static const char *unparsed_roots;

SSL_CTX *tls_context_new(const SSL_METHOD *method)
{
	SSL_CTX *made = SSL_CTX_new(method);
	if (!made || !SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION))
		die("cannot set up TLS; check OpenSSL's configuration");
	SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET);
	SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
				       SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
	return made;
}

/* Returns how many there were. */
static size_t trust_all(const char *pem)
{
	size_t count = 0;
	BIO *bytes = BIO_new_mem_buf(pem, -1);
	for (X509 *root; bytes && (root = PEM_read_bio_X509_AUX(bytes, NULL, NULL, NULL)); X509_free(root))
		count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) == 1;
	BIO_free(bytes);
	ERR_clear_error();
	return count;
}

void trust_start(const char *roots, struct strings ca_files)
{
	unparsed_roots = roots;
	context = tls_context_new(TLS_client_method());
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	/* So that --ca-file may name an intermediate authority, or the server's own certificate. */
	X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
	if (SSL_CTX_set_alpn_protos(context, (const uint8_t *)ALPN_HTTP1, strlen(ALPN_HTTP1)) != 0)
		die("the warden is out of memory");
	for (uint32_t i = 0; i < ca_files.count; i++) {
		char *pem = read_file(AT_FDCWD, ca_files.items[i], NULL);
		if (!pem)
			die("cannot read --ca-file %s: %m", ca_files.items[i]);
		if (trust_all(pem) == 0)
			die("--ca-file %s holds no certificate; give one in PEM form", ca_files.items[i]);
		free(pem);
	}
}

SSL *trust_connect(const char *host)
{
	if (unparsed_roots)
		trust_all(TAKE(unparsed_roots));
	SSL *session = SSL_new(context);
	if (!session)
		return NULL;
	struct ip_address address;
	X509_VERIFY_PARAM *demands = SSL_get0_param(session);
	X509_VERIFY_PARAM_set_hostflags(demands, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	bool is_named = address_parse(cursor_of_text(host), &address) ? X509_VERIFY_PARAM_set1_ip_asc(demands, host)
								      : X509_VERIFY_PARAM_set1_host(demands, host, 0) &&
										SSL_set_tlsext_host_name(session, host);
	if (is_named)
		SSL_set_connect_state(session);
	else
		SSL_free(TAKE(session));
	return session;
}
