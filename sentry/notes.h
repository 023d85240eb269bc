/* Notes of the programs that guests run. */
#pragma once

#include "sentry/exec/exec.h"

/* Once an exec cannot fail any more, and before its program runs. */
void note_exec(const struct task *t, const struct exec_request *request);
void note_exit(const struct process *process);
