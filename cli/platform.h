/* Which platform a new sandbox runs on. */
#pragma once

#include "cli/util.h"

/* What --platform asks for. For `auto` that is trap, unless another was measured to be faster on this host. */
enum platform_kind platform_choose(void);
const char *platform_explain_choice(void);
/* Has `auto` choose it until the host restarts. False if that cannot be recorded. */
bool platform_remember(enum platform_kind fastest);

/* Chooses, and notes the choice in the settings. Returns a descriptor for BOOT_FD_PLATFORM, or -1 if none is needed.
 * Dies if the platform's device cannot be opened. */
int platform_prepare(struct boot_settings *settings);
