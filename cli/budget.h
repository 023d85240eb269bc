/* A sandbox's limits, with defaults that leave the host usable. */
#pragma once

#include "cli/util.h"

/* As the user wrote them, or NULL for the default. */
struct budget_request {
	const char *memory, *pids, *disk;
};

void budget_apply(const struct budget_request *request, struct boot_settings *settings);

/* What the host, or the container that Kordon runs in, has. */
uint64_t budget_all_memory(void);
uint32_t budget_usable_cpus(void);
void budget_default_rlimits(struct limit limits[RLIM_NLIMITS]);
