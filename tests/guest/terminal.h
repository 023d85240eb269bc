/* A pty for a test, and ways to talk through it. Linux carries bytes across in the background, so
 * the checks wait for what they expect. */
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "tests/guest/test.h"

struct pty {
	int master, slave;
};

static inline struct pty open_pty(void)
{
	struct pty pty = { .master = OK(posix_openpt(O_RDWR | O_NOCTTY)) };
	OK(unlockpt(pty.master));
	pty.slave = OK(open(ptsname(pty.master), O_RDWR | O_NOCTTY));
	return pty;
}

static inline void put(int fd, const char *bytes)
{
	CHECK_EQ(write(fd, bytes, strlen(bytes)), strlen(bytes));
}

/* What one read gives. */
static inline const char *get(int fd)
{
	static char bytes[8192];
	bytes[OK(read(fd, bytes, sizeof(bytes) - 1))] = 0;
	return bytes;
}

/* The next `length` bytes, in however many reads. */
static inline const char *get_exactly(int fd, size_t length)
{
	static char bytes[256];
	for (size_t done = 0; done < length;)
		done += OK(read(fd, bytes + done, length - done));
	bytes[length] = 0;
	return bytes;
}
#define EXPECT(fd, want) CHECK_STR(get_exactly(fd, strlen(want)), want)

static inline int events_of(int fd, short wanted, int milliseconds)
{
	struct pollfd entry = { .fd = fd, .events = wanted };
	OK(poll(&entry, 1, milliseconds));
	return entry.revents;
}

static inline void toggle_local_flags(int fd, tcflag_t flags)
{
	struct termios settings;
	OK(tcgetattr(fd, &settings));
	settings.c_lflag ^= flags;
	OK(tcsetattr(fd, TCSANOW, &settings));
}
