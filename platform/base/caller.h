/* The caller context: how fs/ and net/ learn who is calling, sleep and raise signals without
 * knowing what a task is. Each task embeds one. */
#pragma once

#include "platform/base/clock.h"
#include "platform/base/cred.h"

/* What a call has done before it sleeps, for when a restored task makes it again. The call sets a member before the
 * sleep and zeroes it afterwards, so one that it finds set at its start says where to go on. That value is hostile. */
struct call_progress {
	uint64_t bytes, items;
	bool all; /* it only lingers, and would give 0 */
};

struct caller {
	struct cred *cred; /* owns a reference */
	/* Kept up to date by the signal code, which then calls caller_wake(). */
	bool interrupted; /* a signal, a stop or a kill awaits the end of the call */
	bool killed;
	uint64_t sleeps;
	/* For freezing: see sentry/task/freeze.h. */
	bool must_settle, sleep_is_interruptible;
	uint64_t sleep_number; /* these two are of its latest sleep */
	nanos sleep_deadline;
	nanos resumed_deadline; /* of the sleep that it was saved in, or 0 */
	struct call_progress progress;
	/* Private to lock.c. */
	uint32_t state;
};

/* The caller that this thread serves. In a timer or host event it is the kernel's own,
 * which must not sleep. */
extern __thread struct caller *current;

/* Sleeps until woken (0), interrupted (-ERESTARTSYS) or past `deadline` on the monotonic clock
 * (-ETIMEDOUT). A wake-up wins over the other two. */
MUST_USE int caller_sleep(nanos deadline);
/* The same, but only a kill interrupts it. */
MUST_USE int caller_sleep_killable(nanos deadline);
/* Ends a sleep. Does nothing to a caller that is not asleep. */
void caller_wake(struct caller *caller);
bool caller_is_asleep(const struct caller *caller);
/* As deadline_after(), for a call's own time limit: a call that is made again after a restore gets its old one. */
nanos call_deadline(nanos duration);

struct caller_ids {
	int32_t pid, tid, pgid, sid;
};

/* Upcalls to the sentry. None sleeps. The first six concern the current caller. */
struct caller_ops {
	struct caller_ids (*ids)(void);
	uint64_t (*limit)(int resource); /* the soft RLIMIT_* value */
	void (*raise)(int signo); /* as for SIGPIPE and SIGXFSZ */
	bool (*blocks_or_ignores)(int signo);
	bool (*group_is_orphaned)(void);
	bool *(*left_terminal)(void); /* its process's flag for TIOCNOTTY; NULL if it is no task */
	void (*signal_process)(int32_t pid, int signo); /* from the kernel: no permission check */
	void (*signal_group)(int32_t pgid, int signo);
	int32_t (*session_of_group)(int32_t pgid); /* -ESRCH if there is no such group */
	/* Ids here are the first pid namespace's. These translate to and from the current caller's, or give 0. */
	int32_t (*pid_shown)(int32_t id);
	int32_t (*pid_meant)(int32_t number);
	void (*settle)(void); /* for the current caller, if it `must_settle`. This one blocks */
	/* For fs/offers.h. */
	void (*cancel_folder_offers)(void);
	void (*settle_descriptor_offers)(void);
};

extern const struct caller_ops *caller_ops;
