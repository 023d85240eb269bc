/* The virtual machine. It has no devices, not even an interrupt controller. */
#pragma once

#include <linux/kvm.h>

#include "platform/kvm/shim_abi.h"

/* Makes it through a descriptor of /dev/kvm, and loads the shim. */
MUST_USE int machine_init(int device, const char **why);

/* The descriptor of a new vCPU that has its CPUID, XCR0 and counter set. KVM never frees one. */
MUST_USE int machine_add_vcpu(uint32_t number);

/* The page tables of one vCPU, down to the shim, and its slot. */
struct shim_pages {
	uint64_t tables[4][PAGE_BYTES / sizeof(uint64_t)]; /* from the top */
	struct shim_slot slot;
};

void machine_map_shim(struct shim_pages *pages);
/* Has the next KVM_RUN begin at the start of the shim, whatever state the vCPU is in. */
void machine_reset_vcpu(struct kvm_run *run, const uint64_t *top);
/* Has it go on in ring 0, with the call that the shim was answering left to the sentry. */
void machine_abandon_answer(struct kvm_run *run);
