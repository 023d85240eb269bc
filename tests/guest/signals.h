/* What the tests of signals, timers and futexes share. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define MS 1000000L
#define SECOND_NS (1000 * MS)
#define KILLED_BY(signo) (128 + (signo))
#define BAD_POINTER ((void *)8)

typedef void signal_handler(int signo, siginfo_t *info, void *context);

/* What record_signal() has seen. */
__attribute__((unused)) static volatile struct {
	int count;
	pid_t tid;
	siginfo_t info;
} seen;

static inline void record_signal(int signo, siginfo_t *info, void *context)
{
	(void)signo, (void)context;
	seen.info = *info;
	seen.tid = gettid();
	seen.count++;
}

static inline void handle(int signo, signal_handler *handler, int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };
	OK(sigaction(signo, &action, NULL));
}

static inline sigset_t set_of(int signo)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, signo);
	return set;
}

static inline void block(int signo)
{
	sigset_t set = set_of(signo);
	OK(sigprocmask(SIG_BLOCK, &set, NULL));
}

static inline void unblock(int signo)
{
	sigset_t set = set_of(signo);
	OK(sigprocmask(SIG_UNBLOCK, &set, NULL));
}

static inline bool is_blocked(int signo)
{
	sigset_t set;
	OK(sigprocmask(SIG_BLOCK, NULL, &set));
	return sigismember(&set, signo);
}

static inline bool is_pending(int signo)
{
	sigset_t set;
	OK(sigpending(&set));
	return sigismember(&set, signo);
}

/* Waits for a blocked signal. */
static inline siginfo_t await(int signo)
{
	sigset_t set = set_of(signo);
	siginfo_t info;
	CHECK_EQ(syscall(SYS_rt_sigtimedwait, &set, &info, NULL, sizeof(uint64_t)), signo);
	return info;
}

static inline int64_t nanos_of(struct timespec time)
{
	return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static inline struct timespec timespec_of(int64_t nanos)
{
	return (struct timespec){ nanos / SECOND_NS, nanos % SECOND_NS };
}

static inline int64_t now_on(clockid_t clock)
{
	struct timespec now;
	OK(clock_gettime(clock, &now));
	return nanos_of(now);
}

/* Keeps SIGALRM coming, so that one arrives during whichever call blocks next. */
static inline void keep_interrupting(int flags)
{
	handle(SIGALRM, record_signal, flags);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 5000 }, { 0, 5000 } }, NULL));
}

static inline pid_t start_child(void (*function)(void))
{
	pid_t child = OK(fork());
	if (child == 0) {
		function();
		_exit(0);
	}
	return child;
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;
	CHECK_EQ(pthread_create(&thread, NULL, function, argument), 0);
	return thread;
}

static inline long join(pthread_t thread)
{
	void *result;
	CHECK_EQ(pthread_join(thread, &result), 0);
	return (long)result;
}

static inline void pause_forever(void)
{
	for (;;)
		pause();
}

static inline void stop_and_wait(pid_t child)
{
	int status;
	OK(kill(child, SIGSTOP));
	CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
}
