/* The trap platform's address spaces, which are stubs, and the host threads in them. */
#pragma once

#include "platform/backend.h"
#include "platform/base/events.h"
#include "platform/base/list.h"
#include "platform/base/mutex.h"
#include "platform/spin.h"
#include "platform/trap/hosttask.h"

/* A host task that runs guest code for one context at a time. */
struct thread {
	struct list node, idle_node;
	struct host_task task;
	struct slot *slot;
	uint64_t slot_addr;
	bool inherited; /* another process had it last, and chose the state that it sleeps in */
	struct spinner spinner;
};

struct space {
	struct list pool_node;
	struct maker cloner;
	struct host_task mapper;
	struct list threads, idle_threads;
	uint32_t slots_used, idle_count;
	bool dead;
	bool unfit; /* for another process */

	uint32_t queued; /* ring ops ever */
	struct mutex mapper_lock; /* never held while waiting for the kernel lock */
	uint32_t done; /* under mapper_lock, as is `failed` */
	bool failed;
};

/* It borrows a thread of its space at its first run, and keeps it until it leaves. */
struct trap_context {
	struct context common;
	struct thread *thread;
	bool in_run, interrupted;
	struct timer resend;
	nanos resend_delay, cpu_time_at_resend;
	nanos cpu_time, thread_time_seen;
};

/* An idle thread of the space, or a new one, which blocks. NULL if none can be had. */
struct thread *space_take_thread(struct space *space);
void space_put_thread(struct space *space, struct thread *thread);
/* Kills its threads and waits until they are gone, keeping the kernel lock. */
void space_kill(struct space *space);

/* Gives the guest its turn and waits for the next, without the kernel lock. Wake-ups may be owed. False if it died. */
MUST_USE bool handoff_exchange(struct thread *thread);
/* The sentry will not answer soon: the guest should sleep. */
void handoff_rest(struct thread *thread);

/* For the platform_ops. */
int trap_space_new(struct space **out);
void trap_space_free(struct space *space);
bool trap_space_park(struct space *space);
bool trap_space_has_room(const struct space *space, uint32_t contexts);
void trap_space_map(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset,
		    bool populate);
void trap_space_unmap(struct space *space, uint64_t addr, uint64_t length);
void trap_space_protect(struct space *space, uint64_t addr, uint64_t length, int prot);
void trap_space_barrier(struct space *space);
int trap_space_commit(struct space *space);
int trap_space_commit_now(struct space *space);
void trap_context_leave(struct context *common);
void trap_context_rest(struct context *common);
void trap_context_run(struct context *common, struct regs *regs, struct stop *stop);
int trap_context_get_fpu(struct context *common, void *image);
void trap_context_interrupt(struct context *common);
nanos trap_context_cpu_time(struct context *common);
