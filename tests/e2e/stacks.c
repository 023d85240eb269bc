/* Threads in known places, for test_debug_stacks.py: stacks MODE. Each mode prints "ready" on its way there. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define HOT_CALLS 5000
#define TOO_DEEP 1000

static volatile int counter;
static volatile int forever = 1;
static int ends[2];

static void announce(void)
{
	puts("ready");
	fflush(stdout);
}

KEPT void await_input(void)
{
	char byte;
	counter += (int)read(ends[0], &byte, 1);
}

KEPT void compute(void)
{
	while (forever)
		counter++;
}

KEPT void *computer(void *unused)
{
	prctl(PR_SET_NAME, "computer");
	compute();
	counter++;
	return unused;
}

KEPT void *clock_watcher(void *unused)
{
	prctl(PR_SET_NAME, "watcher");
	for (struct timespec now; forever;)
		clock_gettime(CLOCK_MONOTONIC, &now);
	return unused;
}

KEPT void *caller(void *unused)
{
	prctl(PR_SET_NAME, "caller");
	while (forever)
		counter += (int)write(ends[1], "", 0);
	return unused;
}

KEPT void handle(int signo)
{
	announce();
	await_input();
	counter += signo;
}

KEPT void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		handle(0);
	counter++;
}

/* The rule for the first one's frame is an expression that jumps to itself. */
void endless_rule(void);
void fault_at_once(void);
__asm__(".globl endless_rule, fault_at_once\n"
	".type endless_rule, @function\n"
	"endless_rule: .cfi_startproc\n"
	".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff\n"
	"1: mov $34, %eax; syscall; jmp 1b\n"
	".cfi_endproc\n"
	".size endless_rule, . - endless_rule\n"
	".type fault_at_once, @function\n"
	"fault_at_once: .cfi_startproc; ud2; .cfi_endproc\n"
	".size fault_at_once, . - fault_at_once\n");

/* epoll_wait() is never restarted, so it shows any interruption. */
static int wait_undisturbed(void)
{
	struct epoll_event event;
	announce();
	printf("epoll_wait gave %d\n", epoll_wait(epoll_create1(0), &event, 1, -1));
	return 1;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	pthread_t thread;
	if (pipe(ends) < 0)
		return 1;
	if (strcmp(mode, "threads") == 0)
		pthread_create(&thread, NULL, computer, NULL);
	if (strcmp(mode, "clock") == 0)
		pthread_create(&thread, NULL, clock_watcher, NULL);
	if (strcmp(mode, "hot") == 0) {
		for (int i = 0; i < HOT_CALLS; i++)
			counter += (int)read(ends[0], &thread, 0);
		pthread_create(&thread, NULL, caller, NULL);
	}
	if (strcmp(mode, "undisturbed") == 0) {
		pthread_create(&thread, NULL, computer, NULL);
		return wait_undisturbed();
	}
	if (strcmp(mode, "signal") == 0) {
		signal(SIGILL, handle);
		fault_at_once();
	}
	if (strcmp(mode, "endless") == 0) {
		announce();
		endless_rule();
	}
	descend(strcmp(mode, "deep") == 0 ? TOO_DEEP : 1);
	return counter;
}
