/* The files by which a guest finds its resolver. */
#pragma once

#include "cli/util.h"

/* For a sandbox that starts with a way out. Call it once the view is built. */
void add_resolver_files(struct boot_message *message);
