/* The pool of vCPUs. It grows to one for each sentry thread, because before Linux 6.13 a vCPU that changes its
 * thread waits for an RCU grace period. Once it is full, contexts take vCPUs from each other, and if all are
 * busy, take turns. */
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/log.h"
#include "platform/kvm/context.h"
#include "platform/kvm/limits.h"

/* They are never freed, so together they get at most this part of the memory limit. */
#define LIMIT_SHARE 16
#define VCPUS_MIN 2
/* Past so many without a context, the oldest belongs to a thread that has ended. */
#define UNUSED_MAX 32
#define TIME_SLICE (4 * MILLISECOND)
/* How long the shim spins for an answer, in cycles for each nanosecond of an exit. */
#define SPIN_CYCLES_PER_NANO 80

static struct vcpu *vcpus[VCPUS_MAX];
static unsigned count, polled_count, polled_max;
static uint32_t next_number, spin_cycles;
static uint64_t turns;
static struct list waiting;
static __thread struct vcpu *last_of_thread;

void pool_allow_polling(unsigned cpus, nanos exit_time)
{
	polled_max = cpus / 2;
	spin_cycles = (uint32_t)min(exit_time * SPIN_CYCLES_PER_NANO, (nanos)INT32_MAX);
	spin_init(cpus, exit_time);
}

static unsigned capacity(void)
{
	return (unsigned)max(min(charge_limit() / LIMIT_SHARE / VCPU_COST, (uint64_t)VCPUS_MAX), (uint64_t)VCPUS_MIN);
}

static struct vcpu *grow(void)
{
	if (count >= capacity() || next_number == VCPUS_MAX || charge_headroom() < 2 * VCPU_COST)
		return NULL;
	/* A failed attempt may have used up its number. */
	struct vcpu *vcpu = vcpu_new(next_number++);
	if (vcpu)
		vcpus[count++] = vcpu;
	return vcpu;
}

int pool_init(const char **why)
{
	*why = charge_headroom() < 2 * VCPU_COST ? "the memory limit is too low" : "KVM refused to make a processor";
	last_of_thread = grow();
	if (!last_of_thread)
		return -ENOMEM;
	last_of_thread->tid = vcpu_thread_id();
	return 0;
}

struct survey {
	struct vcpu *unused, *resting, *busy; /* the one of each that ran longest ago */
	unsigned unused_count;
};

static struct survey survey(bool polled)
{
	struct survey found = { 0 };
	for (unsigned i = 0; i < count; i++) {
		struct vcpu *vcpu = vcpus[i];
		if (vcpu->polled != polled || (polled && !vcpu->tid))
			continue;
		struct vcpu **oldest = vcpu->busy ? &found.busy : vcpu->context ? &found.resting : &found.unused;
		found.unused_count += oldest == &found.unused;
		if (!*oldest || vcpu->last_turn < (*oldest)->last_turn)
			*oldest = vcpu;
	}
	return found;
}

void pool_release(struct kvm_context *context)
{
	if (!context->vcpu)
		return;
	kvm_context_cpu_time(&context->common);
	context_use_slot(&context->common, NULL);
	vcpu_rest(context->vcpu);
	TAKE(context->vcpu)->context = NULL;
}

/* Takes it from its context, which keeps its extended state. */
static struct vcpu *evict(struct vcpu *vcpu)
{
	if (!vcpu || !vcpu->context)
		return vcpu;
	struct context *common = &vcpu->context->common;
	if (!common->fpu_here && vcpu_get_fpu(vcpu, common->fpu) < 0)
		panic("KVM did not give up a guest's extended state");
	common->fpu_here = true;
	pool_release(vcpu->context);
	return vcpu;
}

static void bind(struct kvm_context *context, struct vcpu *vcpu)
{
	evict(context->vcpu);
	if (!vcpu->polled) {
		vcpu->tid = vcpu_thread_id();
		last_of_thread = vcpu;
	}
	vcpu->context = context;
	context->vcpu = vcpu;
	context->thread_time_seen = vcpu_thread_time(vcpu);
	context_use_slot(&context->common, &vcpu->slot->in_place);
}

static struct vcpu *find_direct(void)
{
	struct vcpu *own = last_of_thread;
	if (own && !own->context && !own->busy && own->tid == vcpu_thread_id())
		return own;
	struct survey found = survey(false);
	return (found.unused_count <= UNUSED_MAX ? grow() : NULL) ?: found.unused ?: evict(found.resting);
}

/* A new one is ready only for a later call. */
static struct vcpu *find_polled(void)
{
	struct survey found = survey(true);
	if (found.unused)
		return found.unused;
	if (found.resting && !READ_ONCE(found.resting->slot->spin))
		return evict(found.resting);
	struct vcpu *vcpu = polled_count < min(polled_max, capacity() / 4) ? grow() : NULL;
	polled_count += vcpu && vcpu_start_runner(vcpu, spin_cycles) == 0;
	return NULL;
}

void pool_offer(struct vcpu *vcpu)
{
	struct kvm_context *next = list_first(&waiting, struct kvm_context, waiting_node);
	if (likely(!next) || !vcpu || vcpu->polled)
		return;
	list_remove(&next->waiting_node);
	next->promised = evict(vcpu);
	vcpu->busy = true;
	vcpu->last_turn = ++turns;
	caller_wake(next->waiter);
}

static void end_time_slice(struct timer *timer)
{
	if (list_empty(&waiting))
		return;
	struct survey found = survey(false);
	if (found.unused || found.resting) {
		pool_offer(found.unused ?: found.resting);
	} else if (found.busy) {
		found.busy->overdue = true;
		vcpu_kick(found.busy);
	}
	timer_start(timer, deadline_after(TIME_SLICE));
}

static struct vcpu *wait_for_vcpu(struct kvm_context *context)
{
	static struct timer slice = { .fire = end_time_slice };
	if (!timer_started(&slice))
		timer_start(&slice, deadline_after(TIME_SLICE));
	context->waiter = current;
	list_append(&waiting, &context->waiting_node);
	while (!context->promised && !context->interrupted && caller_sleep(FOREVER) == 0)
		;
	list_remove(&context->waiting_node);
	context->waiter = NULL;
	return TAKE(context->promised);
}

static bool change_vcpu(struct kvm_context *context, bool poll)
{
	struct vcpu *vcpu = poll ? find_polled() : NULL;
	if (poll && !vcpu)
		spin_end(&context->spinner);
	if (!vcpu && context->vcpu && !context->vcpu->polled)
		return true;
	vcpu = vcpu ?: find_direct() ?: wait_for_vcpu(context);
	if (vcpu)
		bind(context, vcpu);
	return vcpu != NULL;
}

bool pool_begin_turn(struct kvm_context *context)
{
	bool poll = spin_decide(&context->spinner);
	if (unlikely(!context->vcpu || context->vcpu->polled != poll) && !change_vcpu(context, poll))
		return false;
	context->vcpu->busy = true;
	context->vcpu->last_turn = ++turns;
	return true;
}

void pool_end_turn(struct kvm_context *context)
{
	struct vcpu *vcpu = context->vcpu;
	vcpu->busy = false;
	if (unlikely(vcpu->overdue)) {
		vcpu->overdue = false;
		pool_offer(vcpu);
	}
}

void pool_shutdown(void)
{
	uint64_t exits = 0;
	for (unsigned i = 0; i < count; i++)
		vcpu_kick(vcpus[i]);
	for (unsigned i = 0; i < count; i++) {
		vcpu_await_stop(vcpus[i]);
		exits += READ_ONCE(vcpus[i]->exits);
	}
	log_debug("KVM: %lu exits to the sentry, on %u vCPUs, of which %u polled", exits, count, polled_count);
}
