/* A sandbox's limits, with defaults that leave the host usable. */
#pragma once

#include "cli/util.h"

/* As the user wrote them, or NULL for the default. */
struct budget_request {
	const char *memory, *pids, *disk;
};

void budget_apply(const struct budget_request *request, struct boot_settings *settings);
