/* The trap platform's address spaces, which are stubs, and the host threads in them. */
#pragma once

#include "platform/base/list.h"
#include "platform/base/mutex.h"
#include "platform/trap/hosttask.h"

/* A host task that runs guest code for one context at a time. */
struct thread {
	struct list node, idle_node;
	struct host_task task;
	struct slot *slot;
	uint64_t slot_addr;
	bool inherited; /* another process had it last, and chose the state that it sleeps in */
	/* The hand-off's own. */
	bool spinning;
	nanos resumed_at, interval; /* the latter is a moving average of the time between stops */
};

struct space {
	struct list pool_node;
	struct maker cloner;
	struct host_task mapper;
	struct list threads, idle_threads;
	uint32_t slots_used;
	bool dead;
	bool unfit; /* for another process */

	uint32_t queued; /* ring ops ever */
	struct mutex mapper_lock; /* never held while waiting for the kernel lock */
	uint32_t done; /* under mapper_lock, as is `failed` */
	bool failed;
};

/* An idle thread of the space, or a new one, which blocks. NULL if none can be had. */
struct thread *space_take_thread(struct space *space);
void space_put_thread(struct space *space, struct thread *thread);
/* Kills its threads and waits until they are gone, keeping the kernel lock. */
void space_kill(struct space *space);

/* Gives the guest its turn and waits for the next, without the kernel lock. False if it died. */
MUST_USE bool handoff_exchange(struct thread *thread);
/* The sentry will not answer soon: the guest should sleep. */
void handoff_rest(struct thread *thread);
/* Counts contexts that start or stop wanting a processor. */
void handoff_count_runnable(int change);
void handoff_init(unsigned cpus);

/* False if the processor or the host lacks what the stub needs. */
MUST_USE bool fpu_init(void);
void fpu_write_initial(void *image);
bool fpu_is_valid(const void *image);

void contexts_init(void);
