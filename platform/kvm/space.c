/* Changes spaces' page tables, and keeps the TLBs in step. */
#include "platform/kvm/space.h"

#include <string.h>
#include <sys/mman.h>

#include "platform/base/alloc.h"
#include "platform/base/log.h"
#include "platform/base/stats.h"
#include "platform/kvm/physical.h"

/* An entry is 0, or holds its page. One that holds a page and is not present is doubted. */
#define PAGE_FLAGS (ENTRY_PRESENT | ENTRY_USER | ENTRY_ACCESSED | ENTRY_DIRTY)
#define ACCESS_FLAGS (ENTRY_WRITABLE | ENTRY_NO_EXECUTE)

static void renew(struct space *space)
{
	static uint64_t last_version;
	space->version = ++last_version;
}

void kvm_space_barrier(struct space *space)
{
	list_for_each(&space->vcpus, struct vcpu, vcpu, space_node)
		vcpu_kick(vcpu);
	list_for_each(&space->vcpus, struct vcpu, vcpu, space_node) {
		vcpu_await_stop(vcpu);
		space_exit(vcpu);
	}
	renew(space);
}

void space_enter(struct space *space, struct vcpu *vcpu)
{
	if (unlikely(vcpu->version != space->version)) {
		memcpy(vcpu->top, space->top, sizeof(space->top));
		vcpu->version = space->version;
		vcpu->slot->flush = true;
	}
	list_append(&space->vcpus, &vcpu->space_node);
}

void space_exit(struct vcpu *vcpu)
{
	list_remove(&vcpu->space_node);
}

int kvm_space_new(struct space **out)
{
	struct space *space = kalloc(sizeof(*space));
	if (!space)
		return -ENOMEM;
	renew(space);
	*out = space;
	return 0;
}

static void clear_entry(struct space *space, uint64_t *entry)
{
	uint64_t page = *entry & ENTRY_ADDRESS;
	if (!page)
		return;
	kvm_space_barrier(space);
	WRITE_ONCE(*entry, 0);
	physical_release(page);
}

void kvm_space_unmap(struct space *space, uint64_t addr, uint64_t length)
{
	stats.mapping_ops++;
	for_each_entry_span(space->top, span, addr, addr + length) {
		for (uint32_t i = 0; i < span.count; i++)
			clear_entry(space, &span.entries[i]);
		tables_prune(space->top, span.start);
	}
}

void kvm_space_free(struct space *space)
{
	kvm_space_unmap(space, 0, GUEST_TOP);
	kfree(space);
}

bool kvm_space_park(struct space *space)
{
	return !space->dead;
}

/* `addr` is where tables may have been left empty. */
static void give_up(struct space *space, uint64_t addr)
{
	log_line("killed a process whose mappings the virtual machine cannot hold; raise the limit with --memory");
	space->dead = true;
	kvm_space_barrier(space);
	tables_prune(space->top, addr);
	kvm_space_unmap(space, 0, GUEST_TOP);
}

static uint64_t access_flags(int prot)
{
	return (prot & PROT_WRITE ? ENTRY_WRITABLE : 0) | (prot & PROT_EXEC ? 0 : ENTRY_NO_EXECUTE);
}

/* Maps as much as lies in one table and is consecutive. Returns how much, or 0. */
static uint64_t map_part(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset)
{
	/* A vCPU that misses a new top entry faults, and then takes a new copy. */
	if (!space->top[addr / (GIB * TABLE_ENTRIES)])
		renew(space);
	length = min(length, LEAF_REACH - addr % LEAF_REACH);
	uint64_t *entries = tables_reach(space->top, addr), page = entries ? physical_hold(fd, offset, &length) : 0;
	if (!page)
		return 0;
	for (uint64_t i = 0; i < length >> PAGE_BITS; i++, page += PAGE_BYTES) {
		clear_entry(space, &entries[i]);
		WRITE_ONCE(entries[i], page | PAGE_FLAGS | access_flags(prot));
	}
	return length;
}

void kvm_space_map(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset,
		   UNUSED bool populate)
{
	ASSERT(prot != PROT_NONE);
	stats.mapping_ops++;
	for (uint64_t done = 0, part; done < length && !space->dead; done += part) {
		part = map_part(space, addr + done, length - done, prot, fd, offset + done);
		if (!part)
			give_up(space, addr + done);
	}
}

/* More access needs no flush: a stale entry costs one needless fault, which removes it. */
static void change_entry(struct space *space, uint64_t *entry, uint64_t value)
{
	uint64_t lost = (*entry ^ ENTRY_NO_EXECUTE) & ~(value ^ ENTRY_NO_EXECUTE);
	if (lost)
		kvm_space_barrier(space);
	WRITE_ONCE(*entry, value);
}

void kvm_space_protect(struct space *space, uint64_t addr, uint64_t length, int prot)
{
	ASSERT(prot != PROT_NONE);
	stats.mapping_ops++;
	for_each_entry_span(space->top, span, addr, addr + length)
		for (uint64_t *entry = span.entries; entry < span.entries + span.count; entry++)
			if (*entry)
				change_entry(space, entry, (*entry & ~ACCESS_FLAGS) | access_flags(prot));
}

int kvm_space_commit(struct space *space)
{
	stats.batches++;
	physical_refill();
	return space->dead ? -ESRCH : 0;
}

void space_doubt_files(struct space *space)
{
	for_each_entry_span(space->top, span, 0, GUEST_TOP)
		for (uint64_t *entry = span.entries; entry < span.entries + span.count; entry++)
			if (physical_is_file(*entry & ENTRY_ADDRESS))
				change_entry(space, entry, *entry & ~ENTRY_PRESENT);
}

static bool allows(uint64_t entry, uint64_t error)
{
	return (!(error & PAGE_FAULT_WRITE) || (entry & ENTRY_WRITABLE)) &&
	       (!(error & PAGE_FAULT_FETCH) || !(entry & ENTRY_NO_EXECUTE));
}

enum verdict space_resolve_doubt(struct space *space, const struct stop *fault)
{
	struct entry_span span = { .start = page_down(fault->addr) };
	if (span.start >= GUEST_TOP || !tables_next(space->top, &span, span.start + PAGE_BYTES))
		return NOT_DOUBTED;
	uint64_t entry = span.entries[0];
	if (!entry || (entry & ENTRY_PRESENT) || !allows(entry, fault->error))
		return NOT_DOUBTED;
	if (!physical_file_has(entry & ENTRY_ADDRESS, fault->error & PAGE_FAULT_WRITE))
		return PAGE_IS_LOST;
	change_entry(space, span.entries, entry | ENTRY_PRESENT);
	return PAGE_IS_THERE;
}
