/* One virtual processor, and the passing of the turn in its slot.
 *
 * Most are run by the sentry thread that serves the guest, so a stop is one return from KVM_RUN. A polled one has
 * a host thread of its own, its runner, which stays in KVM_RUN while the shim and the sentry thread spin. */
#pragma once

#include "platform/base/list.h"
#include "platform/kvm/machine.h"
#include "platform/spin.h"

/* What KVM holds for one: its state, its control blocks, and a stock of pages for nested page tables. */
#define VCPU_COST (256 * KIB)

struct kvm_context;

struct vcpu {
	int fd;
	struct kvm_run *run;
	struct shim_slot *slot;
	uint64_t *top; /* its own top page table */
	bool polled;
	int32_t tid; /* the host thread that runs it, or last did */

	/* The pool's. */
	struct kvm_context *context;
	bool busy; /* has its turn, or is promised to a context */
	bool overdue; /* goes to a waiting context after this turn */
	uint64_t last_turn;

	/* The space's. */
	struct list space_node;
	uint64_t version;

	/* Used without the kernel lock. */
	uint32_t kicked, awaited;
	uint32_t driving; /* the runner is wanted in KVM_RUN */
	uint32_t cpu; /* the runner's */
	uint32_t lost_pages; /* how often in this turn the host could not supply a page */
	uint64_t exits;
};

/* Installs the handler of the kick. */
void vcpus_init(void);
/* The id of this host thread. */
int32_t vcpu_thread_id(void);

/* NULL if the memory limit or the host allows no more. */
MUST_USE struct vcpu *vcpu_new(uint32_t number);
/* Makes it a polled one. It can be used once it has a `tid`. */
MUST_USE int vcpu_start_runner(struct vcpu *vcpu, uint32_t spin_cycles);

/* Gives the guest its turn, and blocks until the slot has a stop. A polled vCPU needs a spinner that is spinning. */
void vcpu_exchange(struct vcpu *vcpu, struct spinner *spinner, bool interrupted);
/* Makes the guest's turn end soon. */
void vcpu_kick(struct vcpu *vcpu);
/* Waits for that, keeping the kernel lock. */
void vcpu_await_stop(struct vcpu *vcpu);

/* Tells a stopped vCPU not to spin for its next turn. */
void vcpu_rest(struct vcpu *vcpu);
/* Of a stopped vCPU. */
MUST_USE int vcpu_get_fpu(struct vcpu *vcpu, void *image);
nanos vcpu_thread_time(const struct vcpu *vcpu);
