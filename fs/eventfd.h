/* Event counters. */
#pragma once

#include "fs/file.h"

/* `flags` may hold O_NONBLOCK. A read of a semaphore takes 1, not the whole count. */
MUST_USE struct file *eventfd_new(uint32_t count, bool semaphore, uint32_t flags);
bool file_is_eventfd(const struct file *file);
/* Adds 1, unless the counter is full. */
void eventfd_signal(struct file *file);
