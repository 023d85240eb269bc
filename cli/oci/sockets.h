/* Unix sockets, named through a folder's descriptor so that no path is too long for them.
 * These return -1 and leave the cause in errno. */
#pragma once

#include <sys/socket.h>

int socket_listen(int folder, const char *name);
/* The sentry has a function of this name too, and a fuzzer links both. */
int socket_connect(int folder, const char *name, int type) __asm__("cli_socket_connect");

/* Sends an engine a descriptor with a name, as --console-socket and --pidfd-socket ask. Dies on failure. */
void socket_hand_over(const char *path, int fd, const char *name);
