/* Keeps count of the cores, and moves between them. Left to itself, a host may keep tasks that wake each other on one
 * core, however idle the rest are. */
#include "platform/cores.h"

#include <sched.h>

#include "platform/base/host.h"
#include "platform/base/stats.h"

#define CPU_MASK 0xfff
/* A parent that is about to wait for its child shares a core for less than this. */
#define CROWD_TIME (200 * MICROSECOND)
#define BACKOFF_MIN (2 * MILLISECOND)
#define BACKOFF_MAX SECOND
#define SAVINGS_MAX (20 * MILLISECOND)

struct core {
	_Alignas(64) int guests; /* that are runnable, and last resumed here */
	const void *latest; /* tells the thread of the latest from others */
};

static int core_count, cores_wanted;
static cpu_set_t allowed_cpus;
static struct core cores[CPU_SETSIZE];
static nanos no_spinning_until, backoff;

static __thread struct core *own_core;
static __thread nanos crowded_since, savings;

void cores_init(unsigned count)
{
	core_count = host_call(sched_getaffinity, 0, sizeof(allowed_cpus), &allowed_cpus) > 0 ? (int)count : 1;
}

uint32_t this_cpu(void)
{
	unsigned signature;
	__builtin_ia32_rdtscp(&signature);
	return signature & CPU_MASK;
}

static void move_to(struct core *core)
{
	if (own_core)
		__atomic_sub_fetch(&own_core->guests, 1, __ATOMIC_RELAXED);
	if (core)
		__atomic_add_fetch(&core->guests, 1, __ATOMIC_RELAXED);
	own_core = core;
	crowded_since = 0;
}

void cores_count_spinning(int change)
{
	__atomic_add_fetch(&cores_wanted, change, __ATOMIC_RELAXED);
}

void cores_count_runnable(int change)
{
	__atomic_add_fetch(&cores_wanted, change, __ATOMIC_RELAXED);
	move_to(NULL);
}

bool cores_are_free(int spare)
{
	return core_count > 1 && READ_ONCE(cores_wanted) + spare <= core_count;
}

void cores_leave(uint32_t cpu)
{
	cpu_set_t others = allowed_cpus;
	CPU_CLR(cpu, &others);
	if (host_call(sched_setaffinity, 0, sizeof(others), &others) == 0)
		host_call(sched_setaffinity, 0, sizeof(allowed_cpus), &allowed_cpus);
	__atomic_add_fetch(&stats.splits, 1, __ATOMIC_RELAXED);
}

void cores_spread(nanos now)
{
	uint32_t cpu = this_cpu();
	struct core *here = &cores[cpu % CPU_SETSIZE];
	if (here != own_core)
		move_to(here);
	/* A guest that only computes may have been moved unseen, so only one that has just resumed here counts. */
	bool takes_turns = READ_ONCE(here->latest) != &own_core;
	WRITE_ONCE(here->latest, &own_core);
	if (READ_ONCE(here->guests) < 2 || !cores_are_free(0)) {
		crowded_since = 0;
	} else if (takes_turns && !crowded_since) {
		crowded_since = now;
	} else if (takes_turns && now - crowded_since > CROWD_TIME) {
		move_to(NULL);
		cores_leave(cpu);
	}
}

bool cores_allow_spinning(nanos now)
{
	return now >= READ_ONCE(no_spinning_until);
}

void cores_note_saving(nanos saving)
{
	savings = min(savings + saving, SAVINGS_MAX);
}

/* Each ban that follows soon on another is longer. */
static void back_off(nanos now)
{
	nanos last = READ_ONCE(backoff);
	nanos next = now - READ_ONCE(no_spinning_until) < 4 * last ? min(2 * last, BACKOFF_MAX) : BACKOFF_MIN;
	WRITE_ONCE(backoff, next);
	WRITE_ONCE(no_spinning_until, now + next);
	__atomic_add_fetch(&stats.backoffs, 1, __ATOMIC_RELAXED);
}

void cores_note_loss(nanos loss, nanos now)
{
	if (loss > savings)
		back_off(now);
	savings -= min(loss, savings);
}
