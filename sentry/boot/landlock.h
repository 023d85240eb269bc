/* Landlock, for the sentry and the broker: the process keeps the trees that it names, and loses every
 * other file, TCP, and signals and abstract sockets outside itself, as far as the host's ABI goes.
 * Under --network host it keeps TCP. */
#pragma once

#include "sentry/boot/message.h"

/* The first ABI that allows a rename between folders, and the first that confines signals. */
#define LANDLOCK_ABI_REFER 2
#define LANDLOCK_ABI_SCOPES 6

/* 0 if the host has no Landlock. */
int landlock_abi(void);

/* `tree_fds` has a descriptor for each node that stays readable, and -1 for the others. With
 * `may_change`, shared trees stay writable too. Needs no_new_privs. */
MUST_USE int landlock_confine(const struct boot_message *message, const int *tree_fds, bool may_change);
