/* Appends records to an audit log. Several wardens may share one file: each holds its lock for one batch, and first
 * catches up with the chain. Any failure ends the program, and leaves the run without a final record. */
#pragma once

#include "cli/audit/line.h"

/* Takes `fd`, which appends. */
void chain_open(int fd, const char *name);
/* Queues a record, and frees it. */
void chain_add(struct json_object *record);
/* Returns how many bytes this run has added so far. */
uint64_t chain_flush(void);
/* Writes the last record, with a signature if there is a key, and waits for the disk. */
void chain_close(struct json_object *record, EVP_PKEY *key);
