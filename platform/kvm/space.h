/* The KVM platform's address spaces, which are page tables.
 *
 * Changes take effect at once. Before one takes anything from the guest, the vCPUs that run in the space are
 * stopped, and none can start again before the kernel lock is dropped. A vCPU then flushes its TLB, because the
 * space's version is no longer the one that it has seen. */
#pragma once

#include "platform/kvm/tables.h"
#include "platform/kvm/vcpu.h"

struct space {
	uint64_t version; /* no other space ever has the same */
	struct list vcpus; /* that have been given their turn in it */
	bool dead;
	uint64_t top[TOP_ENTRIES];
};

/* Around each turn of a vCPU. */
void space_enter(struct space *space, struct vcpu *vcpu);
void space_exit(struct vcpu *vcpu);

/* KVM does not say which page the host could not supply. So this makes every page of a host file fault once more. */
void space_doubt_files(struct space *space);

enum verdict {
	NOT_DOUBTED,
	PAGE_IS_THERE, /* and mapped again */
	PAGE_IS_LOST,
};

/* For a page fault. */
enum verdict space_resolve_doubt(struct space *space, const struct stop *fault);

/* For the platform_ops. */
int kvm_space_new(struct space **out);
void kvm_space_free(struct space *space);
bool kvm_space_park(struct space *space);
void kvm_space_map(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset,
		   bool populate);
void kvm_space_unmap(struct space *space, uint64_t addr, uint64_t length);
void kvm_space_protect(struct space *space, uint64_t addr, uint64_t length, int prot);
void kvm_space_barrier(struct space *space);
int kvm_space_commit(struct space *space);
