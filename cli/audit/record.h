/* Makes the records of one run. For the warden's files in this folder. */
#pragma once

#include "cli/audit/chain.h"
#include "cli/ending.h"

/* Whose word a record is. */
#define FROM_WARDEN "warden"
#define FROM_SENTRY "sentry"

/* Has the members that all records share. `time` is moved to between the last record's and now. */
struct json_object *record_new(const char *source, const char *event, nanos time);
void record_put_denial(struct json_object *record, const struct denial *denial);
/* Has the keeper stop the sandbox if the run has outgrown its limit. */
void records_flush(void);

/* In relay.c, which turns the sentry's notes into records. It takes `fd`. */
void relay_start(int fd);
/* Records all the notes that have been sent. */
void relay_catch_up(void);
/* The same for those that a dying sentry still sends. */
void relay_await_end(void);
