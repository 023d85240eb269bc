/* A pool of host threads. */
#include "platform/base/worker.h"

#include <pthread.h>

#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"

#define STACK_BYTES (256 * KIB)
#define GUARD_BYTES (64 * KIB)
/* The stack that a worker touches, and the host kernel's own structures for a thread. */
#define WORKER_COST (64 * KIB)
#define IDLE_MAX 32

struct worker {
	struct list node;
	struct caller idler;
	void (*function)(void *argument);
	void *argument;
};

static struct list idle;
static unsigned idle_count;

static void *work(void *argument)
{
	struct worker *worker = argument;
	kernel_lock();
	for (;;) {
		current = &worker->idler;
		TAKE(worker->function)(worker->argument);
		if (idle_count == IDLE_MAX)
			break;
		current = &worker->idler;
		list_prepend(&idle, &worker->node);
		idle_count++;
		while (!worker->function)
			ASSERT(caller_sleep(FOREVER) == 0);
	}
	uncharge(WORKER_COST);
	kfree(worker);
	kernel_unlock();
	return NULL;
}

static int start_thread(struct worker *worker)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setguardsize(&attributes, GUARD_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	int err = pthread_create(&thread, &attributes, work, worker);
	pthread_attr_destroy(&attributes);
	return err ? -EAGAIN : 0;
}

int worker_start(void (*function)(void *argument), void *argument)
{
	struct worker *worker = list_first(&idle, struct worker, node);
	if (worker) {
		list_remove(&worker->node);
		idle_count--;
		caller_wake(&worker->idler);
	} else {
		worker = kalloc(sizeof(*worker));
		if (!worker || !charge(WORKER_COST)) {
			kfree(worker);
			return -ENOMEM;
		}
		int err = start_thread(worker);
		if (err < 0) {
			uncharge(WORKER_COST);
			kfree(worker);
			return err;
		}
	}
	worker->function = function;
	worker->argument = argument;
	return 0;
}
