/* The host tasks that make up stubs. Each is a child of the sentry and shares its descriptor table.
 * All calls here block, and are made without the kernel lock. */
#pragma once

#include <linux/seccomp.h>

#include "platform/base/memfile.h"
#include "platform/trap/stub_abi.h"

#define MAKER_FRAMES ((STUB_CONTROL_BYTES + STUB_MAILBOX_BYTES) >> PAGE_BITS)
#define SLOT_FRAMES (SLOT_BYTES >> PAGE_BITS)

struct host_task {
	int pidfd, listener; /* -1 for none */
	int32_t pid; /* known from its first ring */
	bool held; /* it sleeps in the doorbell that `ring` describes, until host_task_answer() */
	bool wakes_here; /* an answer wakes it on the sentry's core, and a ring the other way round */
	struct seccomp_notif ring;
};

#define NO_HOST_TASK ((struct host_task){ .pidfd = -1, .listener = -1 })

/* A task that clones others to order: the spawner, or a stub's cloner. */
struct maker {
	struct host_task task;
	struct control *control; /* MAKER_FRAMES frames, with the mailbox */
};

/* Forks the spawner, with its code in the frame `code`. */
MUST_USE int spawner_start(frame_t code, frame_t control, const char **why);

/* Each leaves `*out` as NO_HOST_TASK if it fails. The last two return with the task held. */
MUST_USE int host_task_make_cloner(struct maker *out);
MUST_USE int host_task_make_mapper(struct maker *cloner, struct host_task *out);
MUST_USE int host_task_make_thread(struct maker *cloner, uint64_t slot_addr, const struct slot *slot,
				   struct host_task *out);

/* Waits until it rings: 0, -ETIMEDOUT, or -ESRCH once it is dead. */
MUST_USE int host_task_receive(struct host_task *task, nanos timeout);
/* Lets it go on. False if a signal had woken it already, so that it may have rung again. */
bool host_task_answer(struct host_task *task);
bool host_task_still_held(const struct host_task *task);
void host_task_wake_here(struct host_task *task);

/* These two do not block, and may be called under the kernel lock. */
void host_task_signal(const struct host_task *task, int signo);
nanos host_task_cpu_time(const struct host_task *task);

/* Kills it and waits until it is gone. */
void host_task_kill(const struct host_task *task);
/* Also closes its descriptors. */
void host_task_destroy(struct host_task *task);
/* Whether the limit on descriptors allows so many more. */
bool host_tasks_have_room(uint32_t count);
/* Kills them all, waits, and lets no more be made. */
void host_tasks_kill_all(void);

/* Probes the host's user notification. */
void doorbell_init(void);
