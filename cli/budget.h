/* A sandbox's limits, with defaults that leave the host usable. */
#pragma once

#include "cli/policy/policy.h"

#define LEAST_SANDBOX_MEMORY (8 * MIB)
#define MOST_MEMORY (4 * KIB * GIB)
#define MOST_TASKS (1 << 22)
#define MOST_CPUS 1024

void budget_apply(const struct limit_policy *limits, struct boot_settings *settings);

/* What the host, or the container that Kordon runs in, has. */
uint64_t budget_all_memory(void);
uint32_t budget_usable_cpus(void);
/* Half of the user's inotify watches, so that their editor goes on working. */
uint32_t budget_host_watches(void);
void budget_default_rlimits(struct limit limits[RLIM_NLIMITS]);
