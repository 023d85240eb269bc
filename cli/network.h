/* What --network and --pcap ask of a new sandbox. */
#pragma once

#include "cli/util.h"

/* Opens the capture file and takes over the current network namespace, as far as the flags say so.
 * Call it last, when the rest of the plan is known to be good. */
void network_prepare(struct boot_settings *settings);
/* Puts what that opened among the descriptors that the sentry starts with. */
void network_pass_descriptors(const struct boot_settings *settings, int fds[BOOT_FD_COUNT]);
