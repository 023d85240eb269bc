/* The symbolic names of numbers in a trace. */
#pragma once

#include "platform/base/text.h"
#include "sentry/call_info.h"

/* Adds `value` by name. `how` is one of the numbers with names in enum show. */
void show_named(struct text *out, enum show how, uint64_t value);
/* Such as "[INT TERM]", or "~[KILL STOP]" if that is shorter. */
void show_signal_set(struct text *out, uint64_t set);
/* Such as "-1 ENOENT (No such file or directory)". */
void show_error(struct text *out, int error);
