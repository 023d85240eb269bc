/* Runs contexts on vCPUs. */
#include "platform/kvm/context.h"

#include <string.h>

#include "platform/base/stats.h"
#include "platform/kvm/space.h"

/* Past this, the page is one that can be read but not written, as on a full disk, and one instruction does both. */
#define LOSSES_MAX 3

static struct kvm_context *own(struct context *common)
{
	return container_of(common, struct kvm_context, common);
}

/* It is the time of the vCPU's host thread, so without polling it includes the sentry's work on the guest's calls. */
nanos kvm_context_cpu_time(struct context *common)
{
	struct kvm_context *context = own(common);
	if (context->vcpu) {
		nanos now = max(vcpu_thread_time(context->vcpu), context->thread_time_seen);
		context->cpu_time += now - context->thread_time_seen;
		context->thread_time_seen = now;
	}
	return context->cpu_time;
}

void kvm_context_rest(struct context *common)
{
	struct kvm_context *context = own(common);
	spin_end(&context->spinner);
	if (context->vcpu && context->vcpu->polled)
		vcpu_rest(context->vcpu);
	else
		pool_offer(context->vcpu);
}

void kvm_context_leave(struct context *common)
{
	struct kvm_context *context = own(common);
	struct vcpu *vcpu = context->vcpu;
	spin_end(&context->spinner);
	pool_release(context);
	pool_offer(vcpu);
}

void kvm_context_interrupt(struct context *common)
{
	struct kvm_context *context = own(common);
	if (context->interrupted)
		return;
	context->interrupted = true;
	if (context->in_run)
		vcpu_kick(context->vcpu);
	else if (context->waiter)
		caller_wake(context->waiter);
}

int kvm_context_get_fpu(struct context *common, void *image)
{
	return vcpu_get_fpu(own(common)->vcpu, image);
}

static void become_bus_error(struct kvm_context *context, struct stop *stop)
{
	context->lost_pages = 0;
	stop->kind = STOP_EXCEPTION;
	stop->signo = SIGBUS;
	stop->code = BUS_ADRERR;
}

/* Finds out what only the page tables or the extended state can tell. */
static void look_into(struct kvm_context *context, struct stop *stop)
{
	struct space *space = context->common.space;
	if (stop->kind == STOP_INTERRUPT && READ_ONCE(context->vcpu->lost_pages)) {
		space_doubt_files(space);
		if (++context->lost_pages > LOSSES_MAX)
			become_bus_error(context, stop);
	} else if (stop->kind == STOP_PAGE_FAULT) {
		enum verdict verdict = space_resolve_doubt(space, stop);
		if (verdict == PAGE_IS_THERE)
			stop->kind = STOP_INTERRUPT;
		else if (verdict == PAGE_IS_LOST)
			become_bus_error(context, stop);
	} else if (stop->signo == SIGFPE && !stop->code) {
		/* The context's own copy is unused while the state is in the vCPU. */
		struct xsave_start state = { 0 };
		if (vcpu_get_fpu(context->vcpu, context->common.fpu) == 0)
			memcpy(&state, context->common.fpu, sizeof(state));
		stop->code = registers_fpu_error_code(&state, stop->trap);
	}
}

static void take_turn(struct kvm_context *context, struct regs *regs, struct stop *stop)
{
	struct vcpu *vcpu = context->vcpu;
	struct shim_slot *slot = vcpu->slot;
	if (unlikely(context->common.space->dead) || !registers_load(slot, regs, stop))
		return;
	if (unlikely(context->common.fpu_here)) {
		memcpy(slot->fpu, context->common.fpu, platform_fpu_size());
		slot->load_fpu = true;
		context->common.fpu_here = false;
	}
	space_enter(context->common.space, vcpu);
	context->in_run = true;
	vcpu_exchange(vcpu, &context->spinner, context->interrupted);
	context->in_run = false;
	space_exit(vcpu);
	stats.handoffs++;

	*regs = slot->regs;
	registers_read_stop(slot, stop);
	if (likely(stop->kind == STOP_SYSCALL))
		context->lost_pages = 0;
	else
		look_into(context, stop);
}

void kvm_context_run(struct context *common, struct regs *regs, struct stop *stop)
{
	struct kvm_context *context = own(common);
	*stop = (struct stop){ .kind = STOP_INTERRUPT };
	if (likely(!context->interrupted) && pool_begin_turn(context)) {
		stop->kind = STOP_DEAD;
		take_turn(context, regs, stop);
		pool_end_turn(context);
	}
	context->interrupted = false;
}
