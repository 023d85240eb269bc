#!/bin/bash
# gdb stops a thread at a breakpoint, steps, changes a variable, calls a function and catches a fault.
. ./common.sh

cat >buggy.c <<'END'
#include <pthread.h>
#include <stdio.h>
int twice(int n) { return 2 * n; }
void *work(void *nowhere)
{
	int answer = 7;
	printf("answer %d\n", answer);
	fflush(stdout);
	return *(void **)nowhere;
}
int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	return pthread_join(thread, NULL);
}
END
gcc -g -pthread -o buggy buggy.c
gdb -batch -nx -ex 'break work' -ex run -ex next -ex 'print answer' -ex 'set var answer = twice(21)' -ex continue \
	-ex backtrace ./buggy >log 2>&1
holds log 'Thread 2 .* hit Breakpoint 1' '^.1 = 7$' '^answer 42$' 'received signal SIGSEGV' '^#0 .* work .* at buggy.c:9'
