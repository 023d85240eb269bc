/* Signal-driven I/O: a file's owner is sent SIGIO, or the signal of F_SETSIG, when it becomes ready. */
#pragma once

#include "fs/leases.h"
#include "sentry/abi/io.h"

/* As F_SETOWN_EX and F_GETOWN_EX. Signals are sent with the rights that the current caller has now. */
MUST_USE int sigio_set_owner(struct file *file, struct abi_owner owner);
struct abi_owner sigio_owner(struct file *file);

/* Sets or clears O_ASYNC. Signals name the file as `fd`. -ENOTTY for a kind of file that sends none. */
MUST_USE int sigio_enable(struct file *file, uint32_t fd, bool enable);

/* Signals the owner with POLL_MSG, whether or not O_ASYNC is set. */
void sigio_send_message(struct file *file, uint32_t fd);
/* Leases warn their holders that way. */
extern const struct lease_ops sigio_lease_ops;
