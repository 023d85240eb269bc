/* Terminals, as the rest of the sentry sees them. A controlling terminal belongs to a session. */
#pragma once

#include "fs/vfs.h"

struct tty;

/* The kernel's termios and winsize. */
struct tty_settings {
	uint32_t iflag, oflag, cflag, lflag;
	uint8_t line, cc[19];
};

struct tty_size {
	uint16_t rows, columns, width, height;
};

/* The guest's side of the user's terminal: a pty in /dev/pts whose master is the host stream socket
 * `fd`, which is taken. The sentry never holds the real terminal. `*slave` is open for both ways
 * and belongs to the current caller; `*console` lives until console_close(). */
MUST_USE int console_new(const struct fs_context *fs, int fd, const struct tty_settings *settings,
			 const struct tty_size *size, struct file **slave, struct tty **console);
/* Sends SIGWINCH to the foreground group if the size changed. */
void tty_resize(struct tty *tty, const struct tty_size *size);
/* Writes out what is still buffered, before the sandbox ends. Blocks. */
void console_flush(struct tty *tty);
/* Hangs it up. */
void console_close(struct tty *tty);

/* TIOCGPTPEER: opens the slave of a pty's master with O_* flags. -ENOTTY for a file that is no terminal. */
MUST_USE int tty_open_peer(struct file *master, uint32_t flags, struct file **out);

#define PTY_MAX 4096
uint32_t pty_count(void);

/* Makes it the controlling terminal of a session, with `pgid` in the foreground. */
void tty_give_to_session(struct tty *tty, int32_t sid, int32_t pgid);
/* The session's leader has exited: hangs up its foreground group and frees the terminal. */
void tty_session_ended(int32_t sid);
/* The device and foreground group of a session's terminal; false if it has none. */
bool tty_of_session(int32_t sid, uint64_t *rdev, int32_t *foreground);
