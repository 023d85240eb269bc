#!/bin/bash
# A musl program, static and dynamic, uses threads, cancellation, a timer and a child.
. ./common.sh

cat >work.c <<'END'
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static sem_t rung;
static void ring(union sigval value) { sem_post(&rung); }
static void *idle(void *unused) { for (;;) pause(); }
int main(void)
{
	pthread_t thread;
	timer_t timer;
	void *result;
	char word[8];
	sem_init(&rung, 0, 0);
	pthread_create(&thread, NULL, idle, NULL);
	timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_notify = SIGEV_THREAD, .sigev_notify_function = ring }, &timer);
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 10000000 }, NULL);
	sem_wait(&rung);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	printf("%d %s", result == PTHREAD_CANCELED, fgets(word, sizeof(word), popen("echo child", "r")));
}
END
musl-gcc -o dynamic work.c
musl-gcc -static -o static work.c
expect '1 child' ./dynamic
expect '1 child' ./static
