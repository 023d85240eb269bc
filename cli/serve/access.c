/* The key, and the names by which the server may be called. Only the key's digest is kept. */
#include <ctype.h>
#include <sha2.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "cli/oci/state.h"
#include "cli/serve/serve.h"
#include "cli/warden/hosts.h"

#define KEY_VARIABLE "E2B_API_KEY"
#define SHORTEST_KEY 16
#define KEY_BYTES 32

struct digest {
	uint8_t bytes[SHA256_DIGEST_LENGTH];
};

static char *from_environment;
static struct digest of_key;

static struct digest digest_of(const char *text)
{
	struct digest digest;
	SHA2_CTX context;
	SHA256Init(&context);
	SHA256Update(&context, (const uint8_t *)text, strlen(text));
	SHA256Final(digest.bytes, &context);
	return digest;
}

static bool has_digest(const char *given, struct digest wanted)
{
	struct digest found = digest_of(given ?: "");
	volatile uint8_t difference = !given;
	for (size_t i = 0; i < sizeof(found.bytes); i++)
		difference |= found.bytes[i] ^ wanted.bytes[i];
	return difference == 0;
}

bool is_key(const char *given)
{
	return has_digest(given, of_key);
}

bool secrets_match(const char *given, const char *secret)
{
	return secret[0] && has_digest(given, digest_of(secret));
}

void key_take_variable(void)
{
	char *value = getenv(KEY_VARIABLE);
	if (!value)
		return;
	from_environment = value[0] ? format_string("%s", value) : NULL;
	explicit_bzero(value, strlen(value));
	unsetenv(KEY_VARIABLE);
}

/* The Python SDK takes only keys of this form. */
static void make_key(const char *path)
{
	uint8_t random[KEY_BYTES];
	char digits[SHA256_DIGEST_STRING_LENGTH];
	must(getrandom(random, sizeof(random), 0), "get random bytes");
	AUTO_MEMORY char *line = format_string("e2b_%s\n", SHA256Data(random, sizeof(random), digits));
	if (!replace_file(AT_FDCWD, path, line, strlen(line), STATE_FILE_MODE))
		die("cannot write a key to %s: %m", path);
}

static void take_key(char *key, const char *source)
{
	size_t length = strlen(key), printing = 0;
	while (length && isspace((uint8_t)key[length - 1]))
		key[--length] = '\0';
	while (isgraph((uint8_t)key[printing]))
		printing++;
	if (length < SHORTEST_KEY || printing != length)
		die("the key in %s must be one word of at least %d characters", source, SHORTEST_KEY);
	of_key = digest_of(key);
	explicit_bzero(key, length);
	free(key);
}

const char *key_load(const char *file)
{
	if (!file && from_environment) {
		take_key(TAKE(from_environment), "$" KEY_VARIABLE);
		return NULL;
	}
	const char *path = file ?: format_string("%s/key", serving.folder);
	if (!file && access(path, F_OK) < 0)
		make_key(path);
	char *key = read_file(AT_FDCWD, path, NULL);
	if (!key)
		die("cannot read the key in %s: %m", path);
	take_key(key, path);
	return path;
}

bool is_own_host(const char *host)
{
	struct cursor bare, port;
	struct ip_address address;
	char name[HOST_SIZE];
	host_split(cursor_of_text(host), &bare, &port);
	if (address_parse(bare, &address))
		return true;
	if (!name_parse(bare, name))
		return false;
	for (uint32_t i = 0; i < serving.hosts.count; i++)
		if (strcasecmp(name, serving.hosts.items[i]) == 0)
			return true;
	return strcmp(name, "localhost") == 0;
}
