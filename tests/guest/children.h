/* Children, threads and users for tests of processes. */
#pragma once

#include <grp.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/guest/test.h"

/* Above the highest pid_max. */
#define NO_SUCH_PID 0x7ffffff0
#define ORDINARY_ID 61234

/* Runs the statement in a child, which then exits with 0, and gives the child's id. */
#define SPAWN(...)                           \
	({                                   \
		pid_t spawned_ = OK(fork()); \
		if (spawned_ == 0) {         \
			__VA_ARGS__;         \
			_exit(0);            \
		}                            \
		spawned_;                    \
	})
/* The same, and waits for it to pass. */
#define IN_CHILD(...) test_equal(__FILE__, __LINE__, "the child's status", wait_for(SPAWN(__VA_ARGS__)), 0)

/* Lets one process wait for another. Each opening lets one waiter through. */
struct gate {
	int read_end, write_end;
};

static inline struct gate gate_new(void)
{
	int ends[2];
	OK(pipe(ends));
	return (struct gate){ ends[0], ends[1] };
}

static inline void gate_open(struct gate gate)
{
	CHECK_EQ(write(gate.write_end, "", 1), 1);
}

static inline void gate_wait(struct gate gate)
{
	char byte;
	CHECK_EQ(read(gate.read_end, &byte, 1), 1);
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;
	CHECK_EQ(pthread_create(&thread, NULL, function, argument), 0);
	return thread;
}

static inline void *pause_forever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static inline void *spin_forever(void *unused)
{
	for (;;)
		__builtin_ia32_pause();
	return unused;
}

static inline void require_root(void)
{
	if (geteuid() != 0 || setgroups(0, NULL) != 0)
		test_skip("needs root");
}

/* Does nothing to one that is ordinary already. */
static inline void become_ordinary_user(void)
{
	if (geteuid() != 0)
		return;
	require_root();
	OK(setgid(ORDINARY_ID));
	OK(setuid(ORDINARY_ID));
}

/* Returns once /proc shows the process asleep in a call. */
static inline void wait_until_sleeping(pid_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	while (!strstr(read_file(path), ") S "))
		sleep_ms(1);
}
