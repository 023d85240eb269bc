/* What a user writes to name an image: a file or folder, or a name in a registry by Docker's rules. */
#pragma once

#include "cli/util.h"

#define DOCKER_HUB "docker.io"
#define DOCKER_HUB_ALIASES "index.docker.io registry-1.docker.io"
#define SHA256_PREFIX "sha256:"
#define SHA256_DIGITS 64
#define HEX_DIGITS "0123456789abcdef"

struct image_ref {
	const char *name; /* in full, so that all spellings of one image are equal */
	const char *path; /* resolved; NULL for a registry's image */
	const char *host, *repository; /* only for a registry's */
	const char *version; /* a tag or a digest; with a path it is NULL, or chooses among the images there */
};

/* Dies if it is neither. */
struct image_ref ref_parse(const char *text);
/* As a registry's name, whatever files exist. Returns what is wrong with it, or NULL. */
const char *ref_parse_name(const char *text, struct image_ref *ref);

/* Whether it is "sha256:" or "sha512:" with all the digits, which also makes it safe in a path or a URL. */
bool is_digest(const char *text);
/* `host` has no port. An IPv6 address is in brackets. */
bool is_loopback_host(const char *host);
/* Whether a pull may dial this place. Plain HTTP goes only to loopback, and only a registry there may lead to loopback.
 */
bool is_fit_place(const char *scheme, const char *host, bool from_loopback);
