/* Passing the turn between a guest thread and the sentry thread that serves it.
 *
 * The slot is the truth, and the doorbell a hint that may repeat. By default each side sleeps and
 * wakes the other on its own core. A guest that stops often gets a second core while one is free:
 * then both sides spin on the slot, which is some thirty times cheaper. */
#include <sched.h>

#include "platform/base/host.h"
#include "platform/base/stats.h"
#include "platform/trap/stub.h"

/* Spinning takes a whole core to save a doorbell for each stop, so it is for threads that stop about this often.
 * The average starts high, and again whenever spinning ends, since moving to another core costs several doorbells. */
#define INTERVAL_TO_START (35 * MICROSECOND)
#define INTERVAL_TO_STOP (70 * MICROSECOND)
#define INTERVAL_MAX (200 * MICROSECOND)
#define INTERVAL_AT_REST (100 * MICROSECOND)
#define INTERVAL_WEIGHT 8
#define SPIN_TIME (250 * MICROSECOND)
#define LOOKS_PER_GLANCE 32

/* A gap this long between two looks at the slot means that something else had the core. */
#define PREEMPTED_GAP (500 * MICROSECOND)
#define BACKOFF_MIN (2 * MILLISECOND)
#define BACKOFF_MAX SECOND

#define CPU_UNKNOWN UINT32_MAX
#define CPU_MASK 0xfff

static int cpu_count;
static cpu_set_t allowed_cpus;
/* Runnable contexts, plus the sentry threads that spin for them. */
static int cores_wanted;
/* Hints about other load on the host; a lost update does no harm. */
static nanos no_spinning_until, backoff;

void handoff_init(unsigned cpus)
{
	cpu_count = host_call(sched_getaffinity, 0, sizeof(allowed_cpus), &allowed_cpus) > 0 ? (int)cpus : 1;
}

void handoff_count_runnable(int change)
{
	__atomic_add_fetch(&cores_wanted, change, __ATOMIC_RELAXED);
}

static void set_spinning(struct thread *thread, bool spinning)
{
	if (thread->spinning == spinning)
		return;
	thread->spinning = spinning;
	if (!spinning)
		thread->interval = INTERVAL_AT_REST;
	handoff_count_runnable(spinning ? 1 : -1);
	/* Ordered before the next look at the turn, so that a request is seen or rung. */
	__atomic_store_n(&thread->slot->spin, spinning, __ATOMIC_SEQ_CST);
}

void handoff_rest(struct thread *thread)
{
	set_spinning(thread, false);
	thread->interval = INTERVAL_AT_REST;
}

static bool core_is_free(const struct thread *thread)
{
	return READ_ONCE(cores_wanted) + !thread->spinning <= cpu_count;
}

/* Spinning beside other load loses whole time slices, so each such loss bans it for longer. */
static void back_off(nanos now)
{
	nanos last = READ_ONCE(backoff);
	nanos next = now - READ_ONCE(no_spinning_until) < 4 * last ? min(2 * last, BACKOFF_MAX) : BACKOFF_MIN;
	WRITE_ONCE(backoff, next);
	WRITE_ONCE(no_spinning_until, now + next);
	__atomic_add_fetch(&stats.backoffs, 1, __ATOMIC_RELAXED);
}

static bool sentry_has_turn(const struct thread *thread)
{
	return __atomic_load_n(&thread->slot->turn, __ATOMIC_SEQ_CST) != TURN_GUEST;
}

static uint32_t this_cpu(void)
{
	unsigned signature;
	__builtin_ia32_rdtscp(&signature);
	return signature & CPU_MASK;
}

/* Left to itself, a host may keep two tasks that wake each other on one core, however idle the rest are. */
static void leave_core(uint32_t cpu)
{
	cpu_set_t others = allowed_cpus;
	CPU_CLR(cpu, &others);
	if (host_call(sched_setaffinity, 0, sizeof(others), &others) == 0)
		host_call(sched_setaffinity, 0, sizeof(allowed_cpus), &allowed_cpus);
	__atomic_add_fetch(&stats.splits, 1, __ATOMIC_RELAXED);
}

/* Wakes the guest, on this core if the host can. */
static bool wake_guest(struct thread *thread)
{
	WRITE_ONCE(thread->slot->cpu, thread->task.wakes_here ? this_cpu() : CPU_UNKNOWN);
	return host_task_answer(&thread->task);
}

static bool glance(const struct thread *thread)
{
	for (int i = 0; i < LOOKS_PER_GLANCE; i++) {
		if (sentry_has_turn(thread))
			return true;
		__builtin_ia32_pause();
	}
	return false;
}

static bool spin_for_turn(struct thread *thread)
{
	nanos start = host_monotonic();
	for (nanos last = start, now;; last = now) {
		uint32_t cpu = this_cpu();
		if (READ_ONCE(thread->slot->cpu) == cpu)
			leave_core(cpu);
		bool has_turn = glance(thread);
		now = host_monotonic();
		if (now - last > PREEMPTED_GAP) {
			back_off(now);
			return has_turn;
		}
		if (has_turn || now - start > SPIN_TIME || !core_is_free(thread))
			return has_turn;
	}
}

static bool await_turn(struct thread *thread, bool will_ring)
{
	struct host_task *task = &thread->task;
	for (;;) {
		if (task->held)
			will_ring = !wake_guest(thread);
		if (thread->spinning && !will_ring) {
			if (spin_for_turn(thread))
				return true;
			set_spinning(thread, false);
			if (sentry_has_turn(thread))
				return true;
		}
		if (host_task_receive(task, FOREVER) < 0)
			return false;
		if (sentry_has_turn(thread))
			return true;
	}
}

bool handoff_exchange(struct thread *thread)
{
	nanos now = host_monotonic();
	thread->interval += (min(now - thread->resumed_at, INTERVAL_MAX) - thread->interval) / INTERVAL_WEIGHT;
	thread->resumed_at = now;
	bool frequent = thread->interval < (thread->spinning ? INTERVAL_TO_STOP : INTERVAL_TO_START);
	set_spinning(thread, frequent && core_is_free(thread) && now >= READ_ONCE(no_spinning_until));
	bool will_ring = __atomic_exchange_n(&thread->slot->turn, TURN_GUEST, __ATOMIC_SEQ_CST) == TURN_RINGING;
	return await_turn(thread, will_ring);
}
