/* exits OPERATION ROUNDS: the guest of exits.py. It waits for a line before the rounds, and for one after. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WARM_UP_ROUNDS 20
/* Far enough apart that no fault fills the next page too. */
#define STRIDE (256 << 10)

static char *untouched;

static void perform(const char *operation)
{
	if (strcmp(operation, "getpid") == 0) {
		syscall(SYS_getpid);
	} else if (strcmp(operation, "getppid") == 0) {
		syscall(SYS_getppid);
	} else if (strcmp(operation, "fault") == 0) {
		*(volatile char *)untouched = 1;
		untouched += STRIDE;
	} else if (fork() == 0) {
		_exit(EXIT_SUCCESS);
	} else {
		wait(NULL);
	}
}

static void await_line(void)
{
	puts("waiting");
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	size_t rounds = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	untouched = mmap(NULL, (WARM_UP_ROUNDS + rounds) * STRIDE, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (!rounds || untouched == MAP_FAILED)
		return EXIT_FAILURE;
	for (size_t i = 0; i < WARM_UP_ROUNDS + rounds; i++) {
		if (i == WARM_UP_ROUNDS)
			await_line();
		perform(argv[1]);
	}
	await_line();
	return EXIT_SUCCESS;
}
