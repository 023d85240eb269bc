/* The KVM platform's contexts, and the pool of vCPUs that serves them. */
#pragma once

#include "platform/backend.h"
#include "platform/base/caller.h"
#include "platform/kvm/vcpu.h"

/* It keeps its vCPU between runs, with the extended state in it, until another context needs that. */
struct kvm_context {
	struct context common;
	struct vcpu *vcpu;
	struct spinner spinner;
	bool in_run, interrupted;
	unsigned lost_pages; /* since its last call or SIGBUS */
	nanos cpu_time, thread_time_seen;
	/* While it waits for a vCPU. */
	struct list waiting_node;
	struct caller *waiter;
	struct vcpu *promised;
};

/* pool.c */

/* Makes the first vCPU, so that there is always one to wait for. */
MUST_USE int pool_init(const char **why);
/* `exit_time` is what a stop costs without polling. Until this call, nothing is polled. */
void pool_allow_polling(unsigned cpus, nanos exit_time);
/* Gives the context a vCPU for one turn. Sleeps while all are busy, and returns false if it is interrupted. */
MUST_USE bool pool_begin_turn(struct kvm_context *context);
void pool_end_turn(struct kvm_context *context);
/* Passes a vCPU that is not busy to a context that waits for one, if any does. */
void pool_offer(struct vcpu *vcpu);
/* Takes its vCPU away, and the extended state with it. */
void pool_release(struct kvm_context *context);
/* Stops every vCPU. */
void pool_shutdown(void);

/* registers.c */

/* Fills the slot for the shim's return to ring 3. If the processor would refuse that, `stop` says so instead. */
MUST_USE bool registers_load(struct shim_slot *slot, const struct regs *regs, struct stop *stop);
/* What the slot's vector means, as Linux has it. A floating-point error lacks its code. */
void registers_read_stop(const struct shim_slot *slot, struct stop *stop);
int registers_fpu_error_code(const struct xsave_start *state, uint64_t vector);

/* probe.c */

/* Runs a few instructions, to see whether this KVM can be relied on. Returns what a stop costs. */
MUST_USE nanos probe_machine(const char **why);

/* context.c, for the platform_ops. */
void kvm_context_leave(struct context *common);
void kvm_context_rest(struct context *common);
void kvm_context_run(struct context *common, struct regs *regs, struct stop *stop);
int kvm_context_get_fpu(struct context *common, void *image);
void kvm_context_interrupt(struct context *common);
nanos kvm_context_cpu_time(struct context *common);
