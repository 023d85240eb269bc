/* One repository of a registry, by the OCI distribution protocol. */
#pragma once

#include "cli/image/helper/credentials.h"
#include "cli/image/helper/http.h"
#include "cli/image/ref.h"

struct registry {
	const struct image_ref *ref;
	struct credentials credentials;
	const char *scheme, *authorization;
	bool may_be_plain; /* it is on loopback, and has not answered yet */
};

struct registry registry_open(const struct image_ref *ref, struct credentials credentials);
/* Gets "manifests/..." or "blobs/...". It logs in when asked to, and tries again after a passing fault.
 * Returns only a success. `download` may be NULL. */
struct response registry_get(struct registry *registry, const char *path, struct download *download);
