/* Passing the turn between a guest thread and the sentry thread that serves it.
 *
 * The slot is the truth, and the doorbell a hint that may repeat. By default each side sleeps and
 * wakes the other on its own core. A guest that stops often gets a second core while one is free:
 * then both sides spin on the slot, which is some thirty times cheaper. */
#include "platform/base/lock.h"
#include "platform/trap/stub.h"

static void tell_guest(struct thread *thread, bool was_spinning)
{
	/* Ordered before the next look at the turn, so that a request is seen or rung. */
	if (thread->spinner.spinning != was_spinning)
		__atomic_store_n(&thread->slot->spin, !was_spinning, __ATOMIC_SEQ_CST);
}

void handoff_rest(struct thread *thread)
{
	bool was_spinning = thread->spinner.spinning;
	spin_end(&thread->spinner);
	tell_guest(thread, was_spinning);
}

static bool sentry_has_turn(const struct thread *thread)
{
	return __atomic_load_n(&thread->slot->turn, __ATOMIC_SEQ_CST) != TURN_GUEST;
}

/* Wakes the guest, on this core if the host can. */
static bool wake_guest(struct thread *thread)
{
	WRITE_ONCE(thread->slot->cpu, thread->task.wakes_here ? this_cpu() : CPU_UNKNOWN);
	return host_task_answer(&thread->task);
}

static bool await_turn(struct thread *thread, bool will_ring)
{
	struct host_task *task = &thread->task;
	for (;;) {
		if (task->held)
			will_ring = !wake_guest(thread);
		if (thread->spinner.spinning && !will_ring) {
			if (spin_for_turn(&thread->spinner, &thread->slot->turn, &thread->slot->cpu))
				return true;
			handoff_rest(thread);
			if (sentry_has_turn(thread))
				return true;
		}
		wakes_pay();
		if (host_task_receive(task, FOREVER) < 0)
			return false;
		if (sentry_has_turn(thread))
			return true;
	}
}

bool handoff_exchange(struct thread *thread)
{
	bool was_spinning = thread->spinner.spinning;
	bool spins = spin_decide(&thread->spinner);
	spin_pay_wakes(&thread->spinner);
	if (!spins)
		cores_spread(thread->spinner.resumed_at);
	tell_guest(thread, was_spinning);
	bool will_ring = __atomic_exchange_n(&thread->slot->turn, TURN_GUEST, __ATOMIC_SEQ_CST) == TURN_ASLEEP;
	return await_turn(thread, will_ring);
}
