/* Passes each call of platform.h to the platform in use, and does what is the same on all. */
#include <string.h>

#include "platform/backend.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/hostfile.h"
#include "platform/base/lock.h"
#include "platform/base/stats.h"
#include "platform/spin.h"

static const struct platform_ops *ops = &trap_platform;
/* The context that this sentry thread runs. */
static __thread struct context *served;
static uint32_t contexts_in_spaces;

static void set_runnable(struct context *context, bool runnable)
{
	if (context->runnable != runnable)
		cores_count_runnable(runnable ? 1 : -1);
	context->runnable = runnable;
}

static void observe_sleep(bool asleep)
{
	stats.sleeps += asleep;
	if (!served)
		return;
	set_runnable(served, !asleep);
	if (asleep)
		ops->context_rest(served);
}

int platform_init(enum platform_kind kind, int device, unsigned cpus, const char **why)
{
	ops = kind == PLATFORM_KVM ? &kvm_platform : &trap_platform;
	if (!fpu_init(UINT64_MAX)) {
		*why = "the processor or the host kernel lacks FSGSBASE or XSAVE";
		return -ENOTSUP;
	}
	/* The host would go on writing to that area in a stub, at an address that a guest may map. */
	if (!host_leave_rseq()) {
		*why = "the C library's restartable sequence cannot be unregistered";
		return -ENOTSUP;
	}
	guarded_access_init();
	sleep_observer = observe_sleep;
	sleep_method = spin_sleep;
	return ops->init(device, cpus, why);
}

void platform_shutdown(void)
{
	stats_log();
	ops->shutdown();
}

const uint8_t *platform_call_jump(size_t *length)
{
	*length = ops->call_jump_length;
	return ops->call_jump;
}

int space_new(struct space **out)
{
	return ops->space_new(out);
}

void space_free(struct space *space)
{
	ops->space_free(space);
}

bool space_park(struct space *space)
{
	return ops->space_park(space);
}

bool space_has_room(const struct space *space)
{
	return !ops->space_has_room || ops->space_has_room(space, contexts_in_spaces);
}

void space_map(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset, bool populate)
{
	ASSERT(addr >= GUEST_BOTTOM && addr < GUEST_TOP && length <= GUEST_TOP - addr);
	ops->space_map(space, addr, length, prot, fd, offset, populate);
}

void space_unmap(struct space *space, uint64_t addr, uint64_t length)
{
	ASSERT(addr < GUEST_TOP && length <= GUEST_TOP - addr);
	ops->space_unmap(space, addr, length);
}

void space_protect(struct space *space, uint64_t addr, uint64_t length, int prot)
{
	ASSERT(addr < GUEST_TOP && length <= GUEST_TOP - addr);
	ops->space_protect(space, addr, length, prot);
}

void space_barrier(struct space *space)
{
	ops->space_barrier(space);
}

int space_commit(struct space *space)
{
	return ops->space_commit(space);
}

int space_commit_now(struct space *space)
{
	return ops->space_commit_now(space);
}

struct context *context_new(void)
{
	struct context *context = kalloc(ops->context_size + platform_fpu_size());
	if (context) {
		context->in_place = &context->own;
		context->fpu = (uint8_t *)context + ops->context_size;
		context_reset_fpu(context);
	}
	return context;
}

void context_use_slot(struct context *context, struct in_place *in_slot)
{
	context->own.sigmask = context_sigmask(context);
	context->in_place = in_slot ?: &context->own;
	if (in_slot) {
		*in_slot = context->own;
		served = context;
		set_runnable(context, true);
	}
}

void context_set_space(struct context *context, struct space *space)
{
	ops->context_leave(context);
	if (!context->fpu_here)
		context_reset_fpu(context);
	contexts_in_spaces += (space != NULL) - (context->space != NULL);
	context->space = space;
}

void context_free(struct context *context)
{
	if (!context)
		return;
	ops->context_leave(context);
	contexts_in_spaces -= context->space != NULL;
	set_runnable(context, false);
	if (served == context)
		served = NULL;
	kfree(context);
}

void context_run(struct context *context, struct regs *regs, struct stop *stop)
{
	ops->context_run(context, regs, stop);
}

void context_interrupt(struct context *context)
{
	ops->context_interrupt(context);
}

nanos context_cpu_time(struct context *context)
{
	return ops->context_cpu_time(context);
}

int context_get_fpu(struct context *context, void *image)
{
	if (!context->fpu_here)
		return ops->context_get_fpu(context, image);
	memcpy(image, context->fpu, platform_fpu_size());
	return 0;
}

int context_set_fpu(struct context *context, const void *image)
{
	if (!fpu_is_valid(image))
		return -EINVAL;
	memcpy(context->fpu, image, platform_fpu_size());
	context->fpu_here = true;
	return 0;
}

void context_reset_fpu(struct context *context)
{
	fpu_write_initial(context->fpu);
	context->fpu_here = true;
}

uint64_t context_sigmask(const struct context *context)
{
	return __atomic_load_n(&context->in_place->sigmask, __ATOMIC_SEQ_CST) & ~(uint64_t)UNBLOCKABLE;
}

void context_set_sigmask(struct context *context, uint64_t mask)
{
	WRITE_ONCE(context->in_place->sigmask, mask);
}

void context_set_pending(struct context *context, uint64_t pending)
{
	context->own.pending = pending;
	__atomic_store_n(&context->in_place->pending, pending, __ATOMIC_SEQ_CST);
}

void context_set_answers(struct context *context, const struct fast_answers *answers)
{
	context->own.answers = *answers;
	context->in_place->answers = *answers;
}

struct offers *context_offers(struct context *context)
{
	return context->offers;
}
