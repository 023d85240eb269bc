/* A descriptor that the user handed to the sandbox, such as a standard stream: a pipe, a socket,
 * a regular file or a device. It is only read, written, polled and sought; no ioctl reaches it,
 * and its flags, which other host processes share, are left alone. */
#pragma once

#include "fs/file.h"

/* Takes `fd`, even on failure. `flags` are its O_* status flags. The file belongs to the current caller. */
MUST_USE int hoststream_new(int fd, uint32_t flags, struct file **out);
