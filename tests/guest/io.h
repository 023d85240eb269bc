/* What the tests of descriptors share. */
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define PAGE 4096
#define PIPE_CAPACITY 65536
#define BAD_ADDRESS bad_address()
#define CLOSED_FD 999
/* Long enough for another process to reach its blocking call. No result depends on it. */
#define SETTLE_MS 30

/* Runs the statements in a child and gives its id. The child exits with 0 unless a check fails. */
#define IN_CHILD(...)                      \
	({                                 \
		pid_t child_ = OK(fork()); \
		if (child_ == 0) {         \
			__VA_ARGS__;       \
			_exit(0);          \
		}                          \
		child_;                    \
	})

struct ends {
	int read, write;
};

void *bad_address(void);
struct ends open_pipe(int flags);
/* Creates a file with these contents and opens it. */
int open_with(const char *path, const char *contents, int flags);
/* Writes until EAGAIN, whatever the descriptor's flags, and returns the count. */
size_t fill(int fd);
void send_text(int fd, const char *text);
/* What one read of up to `length` bytes gives, valid until the next call. */
const char *receive(int fd, size_t length);
/* What poll() reports at once when asked for input and output. */
int events_of(int fd);

/* Bytes that differ from page to page, in memory that lasts until the test ends. */
char *patterned(size_t length);
/* Reads exactly `length` bytes, which must be those of patterned(). */
void expect_pattern(int fd, size_t length);

/* Installs a handler that counts in `signals_caught`. `flags` are SA_*. */
void count_signal(int signo, int flags);
extern volatile sig_atomic_t signals_caught;
/* Has SIGALRM caught again and again, so that one is sure to arrive during a blocking call. */
void keep_interrupting(int flags);
/* Blocks a signal and returns the mask from before. */
sigset_t block_one_signal(int signo);
