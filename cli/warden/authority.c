/* The sandbox's certificate authority. Its key exists only in this process's memory. */
#include "cli/warden/authority.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/param_build.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define SEED_BYTES 32
#define POINT_BYTES 65
#define SERIAL_BITS 127
#define DAYS_BACK 2
#define AUTHORITY_DAYS 3650
#define SERVER_DAYS 30
#define NO_NAME "permitted;DNS:invalid"
#define NO_ADDRESS "excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::"

static EVP_PKEY *authority_key, *server_key;
static X509 *authority;
static SSL_CTX *context;

static void check(bool succeeded)
{
	if (!succeeded)
		die("cannot make the sandbox's certificate authority: %s",
		    ERR_reason_error_string(ERR_get_error()) ?: strerror(errno));
}

static void read_seed(int fd, uint8_t seed[SEED_BYTES])
{
	check(RAND_priv_bytes(seed, SEED_BYTES) == 1);
	if (fd < 0)
		return;
	check(flock(fd, LOCK_EX) == 0);
	if (pread(fd, seed, SEED_BYTES, 0) != SEED_BYTES)
		check(pwrite(fd, seed, SEED_BYTES, 0) == SEED_BYTES && fdatasync(fd) == 0);
	flock(fd, LOCK_UN);
}

/* P-256, since not every client takes Ed25519. One bit less than its order makes any hash a valid key. */
static EVP_PKEY *derive_key(const char *id, int seed_fd)
{
	uint8_t seed[SEED_BYTES], hash[SEED_BYTES], point_bytes[POINT_BYTES];
	read_seed(seed_fd, seed);
	check(HMAC(EVP_sha256(), seed, sizeof(seed), (const uint8_t *)id, strlen(id), hash, NULL));
	hash[0] >>= 1;
	BIGNUM *scalar = BN_bin2bn(hash, sizeof(hash), NULL);
	OPENSSL_cleanse(seed, sizeof(seed));

	EC_GROUP *curve = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	EC_POINT *point = curve ? EC_POINT_new(curve) : NULL;
	OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
	check(scalar && point && builder && EC_POINT_mul(curve, point, scalar, NULL, NULL, NULL) &&
	      EC_POINT_point2oct(curve, point, POINT_CONVERSION_UNCOMPRESSED, point_bytes, POINT_BYTES, NULL) &&
	      OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, SN_X9_62_prime256v1, 0) &&
	      OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_PRIV_KEY, scalar) &&
	      OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point_bytes, POINT_BYTES));
	OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
	EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	EVP_PKEY *key = NULL;
	check(parameters && maker && EVP_PKEY_fromdata_init(maker) == 1 &&
	      EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, parameters) == 1);
	EVP_PKEY_CTX_free(maker);
	OSSL_PARAM_free(parameters);
	OSSL_PARAM_BLD_free(builder);
	EC_POINT_free(point);
	EC_GROUP_free(curve);
	BN_clear_free(scalar);
	return key;
}

struct extension {
	int nid;
	const char *value;
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
	X509V3_CTX setting;
	X509V3_set_ctx(&setting, issuer, certificate, NULL, NULL, 0);
	for (const struct extension *wanted = extensions; wanted->value; wanted++) {
		X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &setting, wanted->nid, wanted->value);
		bool added = extension && X509_add_ext(certificate, extension, -1);
		X509_EXTENSION_free(extension);
		if (!added)
			return false;
	}
	return true;
}

/* The subject has no common name, which some clients would hold against the name constraints. NULL on failure. */
static X509 *issue(const char *organisation, EVP_PKEY *key, int days, const struct extension *extensions)
{
	X509 *certificate = X509_new(), *issuer = authority ?: certificate;
	BIGNUM *serial = BN_new();
	bool made = certificate && serial && X509_set_version(certificate, X509_VERSION_3) &&
		    BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
		    BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
		    X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_organizationName, MBSTRING_ASC,
					       (const uint8_t *)organisation, -1, -1, 0) &&
		    X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
		    X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BACK, 0, NULL) &&
		    X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
		    X509_set_pubkey(certificate, key) && add_extensions(certificate, issuer, extensions) &&
		    X509_sign(certificate, authority_key, EVP_sha256());
	BN_free(serial);
	if (made)
		return certificate;
	X509_free(certificate);
	return NULL;
}

/* A kind of name that the constraints do not mention would be free. */
static const char *constraints_for(struct rule_list hosts)
{
	const char *names = "", *addresses = "";
	for (const struct rule *host = hosts.items; host < hosts.items + hosts.count; host++) {
		if (host->kind != RULE_BLOCK)
			names = format_string("%s,permitted;DNS:%s", names, host->name);
		else
			addresses = format_string("%s,permitted;IP:%s/%s", addresses, address_text(host->first).text,
						  ip_is_v4(host->first) ? "255.255.255.255"
									: "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff");
	}
	return format_string("critical%s%s", *names ? names : "," NO_NAME, *addresses ? addresses : "," NO_ADDRESS);
}

static int choose_protocol(UNUSED SSL *session, const uint8_t **chosen, uint8_t *length, const uint8_t *offered,
			   unsigned offered_length, UNUSED void *argument)
{
	int result = SSL_select_next_proto((uint8_t **)chosen, length, (const uint8_t *)ALPN_HTTP1, strlen(ALPN_HTTP1),
					   offered, offered_length);
	return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

const char *authority_start(struct rule_list hosts, const char *id, int seed_fd)
{
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_name_constraints, constraints_for(hosts) },
		{ 0 },
	};
	authority_key = derive_key(id, seed_fd);
	server_key = EVP_EC_gen(SN_X9_62_prime256v1);
	authority = issue("Kordon sandbox authority", authority_key, AUTHORITY_DAYS, extensions);
	context = tls_context_new(TLS_server_method());
	SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
	SSL_CTX_set_num_tickets(context, 0);

	BIO *pem = BIO_new(BIO_s_mem());
	char *bytes;
	check(server_key && authority && pem && PEM_write_bio_X509(pem, authority));
	int length = (int)BIO_get_mem_data(pem, &bytes);
	const char *text = format_string("%.*s", length, bytes);
	BIO_free(pem);
	return text;
}

SSL *authority_accept(const char *host)
{
	struct ip_address address;
	char *name = format_string("%s:%s", address_parse(cursor_of_text(host), &address) ? "IP" : "DNS", host);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, name },
		{ 0 },
	};
	X509 *certificate = issue("Kordon warden", server_key, SERVER_DAYS, extensions);
	SSL *session = certificate ? SSL_new(context) : NULL;
	if (session && SSL_use_cert_and_key(session, certificate, server_key, NULL, 1) == 1)
		SSL_set_accept_state(session);
	else
		SSL_free(TAKE(session));
	X509_free(certificate);
	free(name);
	return session;
}
