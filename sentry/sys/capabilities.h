/* The options of prctl() that concern capabilities. */
#pragma once

#include "sentry/task.h"

/* -EINVAL for any other option. `args` are the four that follow the option. */
int64_t prctl_capabilities(struct task *t, int32_t option, const uint64_t args[4]);
