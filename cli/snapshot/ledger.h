/* What this user knows of snapshots, kept in their own state folder and never in a snapshot: the key that marks those
 * that they made, and which files have been checked already. Without that folder every snapshot is from elsewhere, and
 * is checked each time. */
#pragma once

#include "cli/snapshot/sink.h"

#define DIGEST_DIGITS 64

/* SHA-256, in hex. */
const char *digest_of(const void *bytes, size_t length);

/* What only this user can work out from a manifest's digest, or NULL. `creates` makes a key if there is none. */
const char *ledger_seal(const char *digest, bool creates);

/* The files' identities and times, which change if anything writes to them. */
const char *ledger_stamp(const char *digest, const int files[SNAPSHOT_PARTS]);
bool ledger_has(const char *stamp);
/* It holds a bounded number, so this may push another out. */
void ledger_add(const char *stamp);
