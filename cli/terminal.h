/* Relays between the user's terminal and the guest's console. The sentry holds only a socket.
 *
 * In the foreground, with stdin on the terminal, the terminal is raw and the console does the editing.
 * In a pipeline another program may want the terminal, so its settings are left alone, and only whole
 * lines are read, while it is in its ordinary mode. In the background nothing is read.
 * If no standard stream is a terminal, none of these functions does anything. */
#pragma once

#include "cli/util.h"

#define TERMINAL_WATCHES 2

/* Describes the console for the streams marked STREAM_CONSOLE. Returns the sentry's socket, or -1. */
int terminal_open(struct boot_settings *settings);
/* Shows what the guest has left, and releases the terminal. */
void terminal_close(void);

/* Makes the terminal raw, if it should be now. */
void terminal_claim(void);
/* Restores its settings, and takes in the answers to any questions that the guest has asked it. */
void terminal_release(void);

/* Says what to poll for and returns the timeout; terminal_relay() acts on the results. */
int terminal_watch(struct pollfd watches[TERMINAL_WATCHES]);
void terminal_relay(const struct pollfd watches[TERMINAL_WATCHES]);

/* From now on, of each piece of output only as many bytes are shown as `admit` returns. */
void terminal_meter(size_t (*admit)(size_t length));

struct tty_size terminal_size(void);
/* Whether the user has pressed the suspend key since the last call. */
bool terminal_take_suspend_key(void);
