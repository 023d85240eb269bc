/* What `docker login` has stored for a registry. */
#pragma once

#include "cli/util.h"

/* All are NULL for an anonymous pull. */
struct credentials {
	const char *user, *password;
	const char *refresh_token; /* in their place, for OAuth 2 */
};

/* It reads the user's files and may run a credential helper, so call it before the walls go up. */
struct credentials credentials_find(const char *host);
