/* The broker: where no mount namespace confines the sentry, this process makes its changes to shared
 * trees. It trusts nothing in a request. */
#pragma once

#include "cli/util.h"

/* Returns the sentry's end of its socket. Dies on failure. */
int broker_start(const struct boot_message *message, int cli_pidfd, int *pid);
