/* A guest to be moved between platforms. For each byte on the FIFO /tmp/in it writes a line to /tmp/out, with how many
 * it has had and whether its call sites are patched. It ends if any of its state has changed. */
#include <cpuid.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Enough for the trap platform to patch the C library. */
#define HOT_CALLS 1600

static const char pattern[32] = "all of a vector register, or so";

static void require(bool holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "traveller: %s\n", what);
		exit(EXIT_FAILURE);
	}
}

/* The snapshot finds it asleep here. */
static void wait_with_full_register(int fd)
{
	char byte, after[sizeof(pattern)];
	long result = SYS_read;
	__asm__ volatile("vmovdqu %[pattern], %%ymm9; syscall; vmovdqu %%ymm9, %[after]"
			 : "+a"(result), [after] "=m"(after)
			 : "D"(fd), "S"(&byte), "d"(1), [pattern] "m"(pattern)
			 : "rcx", "r11", "xmm9", "memory");
	require(result == 1 && memcmp(after, pattern, sizeof(pattern)) == 0, "a register has changed");
}

/* And this one in the C library's patched text. */
static void *sleep_forever(void *unused)
{
	pause();
	require(false, "a sleeping thread has woken");
	return unused;
}

static long long now(bool by_vdso)
{
	struct timespec time;
	if (by_vdso)
		clock_gettime(CLOCK_MONOTONIC, &time);
	else
		syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* What programs choose their code by. */
static unsigned long long features(void)
{
	unsigned eax, ebx, ecx, edx, more = 0;
	__get_cpuid_count(7, 0, &eax, &more, &ecx, &edx);
	__cpuid(1, eax, ebx, ecx, edx);
	return (unsigned long long)(more & (bit_AVX2 | bit_BMI2 | bit_AVX512F | bit_SHA)) << 32 |
	       (ecx & (bit_AVX | bit_FMA | bit_OSXSAVE | bit_SSE4_2 | bit_AES));
}

static bool is_patched(void)
{
	static char maps[1 << 14];
	FILE *file = fopen("/proc/self/maps", "r");
	maps[fread(maps, 1, sizeof(maps) - 1, file)] = '\0';
	fclose(file);
	return strstr(maps, "[trampolines]");
}

static void make_hot(void)
{
	for (int i = 0; i < HOT_CALLS; i++)
		require(getppid() > 0, "a call has failed");
}

int main(void)
{
	pthread_t sleeper;
	const unsigned long long first_features = features();
	make_hot();
	require(pthread_create(&sleeper, NULL, sleep_forever, NULL) == 0, "no thread");
	require(mkfifo("/tmp/in", 0600) == 0 && mkfifo("/tmp/out", 0600) == 0, "no FIFO");
	int in = open("/tmp/in", O_RDWR), out = open("/tmp/out", O_RDWR);
	for (int count = 1;; count++) {
		long long before = now(true);
		wait_with_full_register(in);
		long long by_vdso = now(true), by_call = now(false);
		require(before <= by_vdso && by_vdso <= by_call && by_call <= now(true), "time has gone back");
		require(features() == first_features, "CPUID has changed");
		make_hot();
		dprintf(out, "%d %s\n", count, is_patched() ? "patched" : "original");
	}
}
