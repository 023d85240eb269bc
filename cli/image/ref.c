/* Parses the names of images. */
#include "cli/image/ref.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/flags.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define LONGEST_TAG 128
#define LONGEST_NAME 255
#define SHA512_DIGITS 128
#define REGISTRY_SCHEME "docker://"

/* As Podman and Skopeo spell them. */
static const char *const path_schemes[] = { "oci:", "oci-archive:", "docker-archive:" };
static const char *const archive_suffixes[] = { ".tar", ".tgz", ".tar.gz", ".tar.zst", ".tar.xz", ".tar.bz2" };

static bool consists_of(const char *text, const char *alphabet)
{
	return text[0] && !text[strspn(text, alphabet)];
}

bool is_digest(const char *text)
{
	size_t digits = starts_with(text, SHA256_PREFIX) ? SHA256_DIGITS
			: starts_with(text, "sha512:")	 ? SHA512_DIGITS
							 : 0;
	const char *hex = digits ? text + strlen(SHA256_PREFIX) : "";
	return consists_of(hex, HEX_DIGITS) && strlen(hex) == digits;
}

bool is_loopback_host(const char *host)
{
	struct in_addr address;
	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

bool is_fit_place(const char *scheme, const char *host, bool from_loopback)
{
	return is_loopback_host(host) ? from_loopback && is_listed(scheme, "http https") : is_listed(scheme, "https");
}

static bool is_host(const char *text)
{
	bool is_ipv6 = text[0] == '[';
	const char *rest =
		is_ipv6 ? text + 1 + strspn(text + 1, HEX_DIGITS ":") : text + strspn(text, LOWER UPPER DIGITS ".-");
	uint64_t port;
	if (!text[0] || strchr(".-:", text[0]) || (is_ipv6 && *rest++ != ']'))
		return false;
	return !*rest || (*rest == ':' && parse_number(rest + 1, UINT16_MAX, &port));
}

/* Words, parted by one '/' or '.', by one or two '_', or by any number of '-'. */
static bool is_repository(const char *text)
{
	for (size_t word; (word = strspn(text, LOWER DIGITS)) > 0;) {
		text += word;
		if (!*text)
			return true;
		text += starts_with(text, "__") ? 2 : strchr("/._", *text) ? 1 : strspn(text, "-");
	}
	return false;
}

static bool is_tag(const char *text)
{
	return consists_of(text, LOWER UPPER DIGITS "_.-") && !strchr(".-", text[0]) && strlen(text) <= LONGEST_TAG;
}

/* Takes the registry from the front of `*name`. A first word that looks like no host is a user of Docker Hub. */
static const char *take_host(char **name)
{
	size_t length = strcspn(*name, "/");
	if (!(*name)[length] || (strcspn(*name, ".:" UPPER) > length && !starts_with(*name, "localhost/")))
		return DOCKER_HUB;
	const char *host = strsep(name, "/");
	return is_listed(host, DOCKER_HUB_ALIASES) ? DOCKER_HUB : host;
}

const char *ref_parse_name(const char *text, struct image_ref *ref)
{
	char *digest = format_string("%s", text), *tag = strsep(&digest, "@");
	const char *host = take_host(&tag), *repository = strsep(&tag, ":");
	if (!is_host(host))
		return "its registry is not HOST or HOST:PORT";
	if (!is_repository(repository) || strlen(repository) > LONGEST_NAME)
		return "a repository is named by lowercase words with '/', '.', '_' or '-' between them";
	if (tag && !is_tag(tag))
		return "a tag has up to 128 letters, digits, '_', '.' and '-'";
	if (digest && !is_digest(digest))
		return "a digest is sha256: and 64 lowercase hex digits";
	if (strcmp(host, DOCKER_HUB) == 0 && !strchr(repository, '/'))
		repository = format_string("library/%s", repository);
	*ref = (struct image_ref){ .host = host, .repository = repository, .version = digest ?: tag ?: "latest" };
	ref->name = format_string("%s/%s%c%s", host, repository, digest ? '@' : ':', ref->version);
	return NULL;
}

static bool is_named_like_archive(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(archive_suffixes); i++) {
		size_t length = strlen(path), suffix = strlen(archive_suffixes[i]);
		if (length > suffix && strcmp(path + length - suffix, archive_suffixes[i]) == 0)
			return true;
	}
	return false;
}

static bool holds(const char *folder, const char *name)
{
	return access(format_string("%s/%s", folder, name), F_OK) == 0;
}

/* A project's `debian` folder or `python` script must not stand in for debian:12 or python:3. */
static bool looks_like_image(const char *path, bool has_version)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return false;
	if (S_ISDIR(status.st_mode))
		return holds(path, "oci-layout") || holds(path, "repositories");
	return !has_version || is_named_like_archive(path);
}

/* A path may hold ':' and '@' itself, so the longest start of `text` that exists is taken. */
static bool find_path(const char *text, bool is_certain, struct image_ref *ref)
{
	for (int length = (int)strlen(text); length > 0; length--) {
		char mark = text[length];
		const char *given = !mark || strchr(":@", mark) ? format_string("%.*s", length, text) : NULL;
		const char *path =
			given && (is_certain || looks_like_image(given, mark)) ? realpath(given, NULL) : NULL;
		if (path) {
			*ref = (struct image_ref){ .name = format_string("%s%s", path, text + length),
						   .path = path,
						   .version = mark ? text + length + 1 : NULL };
			return true;
		}
	}
	return false;
}

static size_t path_scheme_length(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(path_schemes); i++)
		if (starts_with(text, path_schemes[i]))
			return strlen(path_schemes[i]);
	return 0;
}

struct image_ref ref_parse(const char *text)
{
	struct image_ref ref;
	if (starts_with(text, REGISTRY_SCHEME)) {
		text += strlen(REGISTRY_SCHEME);
	} else {
		const char *path = text + path_scheme_length(text);
		bool is_certain = path != text || path[0] == '/' || path[0] == '.' ||
				  is_named_like_archive(format_string("%.*s", (int)strcspn(path, ":@"), path));
		if (find_path(path, is_certain, &ref))
			return ref;
		if (is_certain)
			die("cannot find the image %s: %m; give an OCI layout or a tar from docker save", path);
	}
	const char *fault = ref_parse_name(text, &ref);
	if (fault)
		die("'%s' is neither a file nor an image's name: %s", text, fault);
	return ref;
}
