/* What the stat calls share with the rest of the sentry. */
#pragma once

#include "generated/calls/stat.h"

/* As the current caller sees it. */
struct abi_stat stat_of(const struct inode *inode);
