/* Waiting for a file, once for all kinds. */
#pragma once

#include "fs/file.h"

/* The POLL* bits that hold now. */
uint32_t file_poll(struct file *file);

/* Sleeps until one of `events`, an error or a hang-up may hold, with the results of caller_sleep(). */
MUST_USE int file_wait(struct file *file, uint32_t events, nanos deadline);
