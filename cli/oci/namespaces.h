/* The host namespaces of a container's monitor, which its sentry inherits. Only the user and network
 * namespaces matter on the host: the guest's pids, mounts, IPC and names are always the sentry's own. */
#pragma once

#include "cli/oci/field.h"

enum network_place {
	NETWORK_OF_HOST,
	NETWORK_OF_CONTAINER, /* a namespace whose interface the sandbox may take over */
	NETWORK_NOWHERE, /* the bundle wants one of its own, which this user cannot have */
};

/* `platform` is the bundle's "linux". */
void namespaces_check(struct field platform);
enum network_place namespaces_move_in(struct field platform);
/* Whether it asks to be in a pid namespace that exists already. */
bool namespaces_share_pids(struct field platform);

struct strings known_namespaces(void);
