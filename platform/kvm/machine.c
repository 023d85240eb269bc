/* Makes the virtual machine, and knows the state in which the shim expects a processor. */
#include "platform/kvm/machine.h"

#include <string.h>
#include <sys/ioctl.h>

#include "generated/shim_image.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/kvm/cpuid.h"
#include "platform/kvm/physical.h"
#include "platform/kvm/tables.h"

/* What KVM holds for a machine without memory or vCPUs. */
#define MACHINE_COST (256 * KIB)
/* Linux 5.16. */
#define CAP_VCPU_ATTRIBUTES 127
#define COUNTER_GROUP 0
#define COUNTER_OFFSET 0

#define CR0_VALUE 0x80050033 /* PG, AM, WP, NE, ET, MP and PE */
#define CR4_VALUE 0x50620 /* OSXSAVE, FSGSBASE, OSXMMEXCPT, OSFXSR and PAE */
#define EFER_VALUE 0xd01 /* NXE, LMA, LME and SCE */
#define FLAGS_IN_SHIM 2
#define ALL_STATE (KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS | KVM_SYNC_X86_EVENTS)

#define TSS_SELECTOR 0x40
#define TYPE_DATA 3
#define TYPE_CODE 11
#define TYPE_BUSY_TSS 11
#define GATE_PRESENT 0x8e
#define GATE_FOR_RING_3 0x60
#define VECTOR_BREAKPOINT 3
#define VECTOR_OVERFLOW 4

struct gate {
	uint16_t offset_low, selector;
	uint8_t stack, type;
	uint16_t offset_middle;
	uint32_t offset_high, reserved;
};

struct __attribute__((packed)) tss {
	uint32_t reserved;
	uint64_t unused_stacks[4];
	uint64_t stacks[7];
	uint8_t more_reserved[10];
	uint16_t port_bitmap;
};

struct shared_pages {
	uint8_t code[PAGE_BYTES];
	uint64_t gdt[USER_CS / 8 + 1];
	_Alignas(16) struct gate idt[VECTOR_FOREIGN_CALL + 1];
	struct tss tss;
};

#define IN_SHIM(member) (SHIM_CODE + offsetof(struct shared_pages, member))

static int machine = -1;
static struct shared_pages *shared;

static int plug(uint32_t slot, uint64_t physical, uint64_t bytes, void *host)
{
	struct kvm_userspace_memory_region region = {
		.slot = slot, .guest_phys_addr = physical, .memory_size = bytes, .userspace_addr = (uint64_t)host
	};
	return (int)host_call(ioctl, machine, KVM_SET_USER_MEMORY_REGION, &region);
}

static void set_gate(int vector, uint64_t offset)
{
	uint64_t entry = SHIM_CODE + offset;
	bool for_guests = vector == VECTOR_BREAKPOINT || vector == VECTOR_OVERFLOW || vector == VECTOR_FOREIGN_CALL;
	shared->idt[vector] = (struct gate){ .offset_low = (uint16_t)entry,
					     .selector = KERNEL_CS,
					     .stack = vector == VECTOR_DEBUG ? 2 : 1,
					     .type = GATE_PRESENT | (for_guests ? GATE_FOR_RING_3 : 0),
					     .offset_middle = (uint16_t)(entry >> 16),
					     .offset_high = (uint32_t)(entry >> 32) };
}

static void load_shim(void)
{
	_Static_assert(sizeof(shim_image) <= PAGE_BYTES && sizeof(*shared) <= SHIM_SLOT - SHIM_CODE,
		       "the shim's pages");
	memcpy(shared->code, shim_image, sizeof(shim_image));
	/* Flat and already accessed. There is no segment for 32-bit code. */
	shared->gdt[KERNEL_CS / 8] = 0x00af9b000000ffff;
	shared->gdt[KERNEL_SS / 8] = 0x00cf93000000ffff;
	shared->gdt[USER_SS / 8] = 0x00cff3000000ffff;
	shared->gdt[USER_CS / 8] = 0x00affb000000ffff;
	for (int vector = 0; vector <= VECTOR_KICK; vector++)
		set_gate(vector, shim_at_events + vector * VECTOR_SPACING);
	set_gate(VECTOR_FOREIGN_CALL, shim_at_foreign_call);
	/* A bitmap past the end allows no port. */
	shared->tss = (struct tss){ .stacks = { SHIM_SLOT + SHIM_STACK_END, SHIM_SLOT + SHIM_DEBUG_STACK_END },
				    .port_bitmap = sizeof(struct tss) };
}

static int create(int device, const char **why)
{
	*why = "/dev/kvm is not the KVM of Linux 5.16 or later";
	if (host_call(ioctl, device, KVM_GET_API_VERSION, 0) != KVM_API_VERSION ||
	    host_call(ioctl, device, KVM_CHECK_EXTENSION, CAP_VCPU_ATTRIBUTES) <= 0 ||
	    host_call(ioctl, device, KVM_CHECK_EXTENSION, KVM_CAP_SYNC_REGS) != ALL_STATE)
		return -ENOTSUP;
	*why = "KVM refused to make a virtual machine, as when another hypervisor has the processor";
	do
		machine = (int)host_call(ioctl, device, KVM_CREATE_VM, 0);
	while (machine == -EINTR);
	if (machine < 0)
		return machine;
	/* The shim's spinning is short, and no other vCPU could end it. It only costs exits if KVM refuses. */
	struct kvm_enable_cap spin_freely = { .cap = KVM_CAP_X86_DISABLE_EXITS,
					      .args = { KVM_X86_DISABLE_EXITS_PAUSE } };
	host_call(ioctl, machine, KVM_ENABLE_CAP, &spin_freely);
	*why = "KVM does not offer XSAVE";
	return cpuid_init(device);
}

int machine_init(int device, const char **why)
{
	int err = create(device, why);
	if (err < 0)
		return err;
	*why = "the memory limit is more than this processor can address; lower --memory";
	err = physical_init(cpuid_physical_bits(), plug);
	if (err < 0)
		return err;
	*why = "the memory limit is too low";
	shared = charge(MACHINE_COST) ? physical_new((SHIM_SLOT - SHIM_CODE) >> PAGE_BITS) : NULL;
	if (!shared)
		return -ENOMEM;
	load_shim();
	return 0;
}

int machine_add_vcpu(uint32_t number)
{
	int fd = (int)host_call(ioctl, machine, KVM_CREATE_VCPU, number);
	if (fd < 0)
		return fd;
	/* The sentry and the vDSO must read the same counter. */
	uint64_t no_offset = 0;
	struct kvm_device_attr counter = { .group = COUNTER_GROUP,
					   .attr = COUNTER_OFFSET,
					   .addr = (uint64_t)&no_offset };
	struct kvm_xcrs xcr0 = { .nr_xcrs = 1, .xcrs = { { .value = platform_fpu_features() } } };
	int64_t err = host_call(ioctl, fd, KVM_SET_CPUID2, cpuid_table())
			      ?: host_call(ioctl, fd, KVM_SET_XCRS, &xcr0) ?: host_call(ioctl, fd, KVM_SET_DEVICE_ATTR, &counter);
	if (err < 0)
		host_close(fd);
	return err < 0 ? (int)err : fd;
}

void machine_map_shim(struct shim_pages *pages)
{
	const uint64_t flags = ENTRY_PRESENT | ENTRY_ACCESSED, data = flags | ENTRY_NO_EXECUTE;
	_Static_assert(SHIM_CODE == -(GIB * TABLE_ENTRIES), "it starts the last entry of the top table");
	pages->tables[0][TABLE_ENTRIES - 1] = physical_address(pages->tables[1]) | flags | ENTRY_WRITABLE;
	pages->tables[1][0] = physical_address(pages->tables[2]) | flags | ENTRY_WRITABLE;
	pages->tables[2][0] = physical_address(pages->tables[3]) | flags | ENTRY_WRITABLE;
	uint64_t *entry = pages->tables[3];
	*entry++ = physical_address(shared->code) | flags;
	*entry++ = physical_address(shared->gdt) | data;
	*entry++ = physical_address(&pages->slot) | data | ENTRY_WRITABLE | ENTRY_DIRTY;
	*entry = physical_address(pages->slot.fpu) | data;
}

static void go_to(struct kvm_run *run, uint64_t offset)
{
	run->s.regs.regs = (struct kvm_regs){ .rip = SHIM_CODE + offset, .rflags = FLAGS_IN_SHIM };
	run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
}

void machine_abandon_answer(struct kvm_run *run)
{
	go_to(run, shim_at_stop);
}

void machine_reset_vcpu(struct kvm_run *run, const uint64_t *top)
{
	const struct kvm_segment none = { .unusable = 1 };
	run->s.regs.sregs = (struct kvm_sregs){
		.cs = { .limit = UINT32_MAX,
			.selector = KERNEL_CS,
			.type = TYPE_CODE,
			.present = 1,
			.s = 1,
			.l = 1,
			.g = 1 },
		.ss = { .limit = UINT32_MAX,
			.selector = KERNEL_SS,
			.type = TYPE_DATA,
			.present = 1,
			.db = 1,
			.s = 1,
			.g = 1 },
		.ds = none,
		.es = none,
		.fs = none,
		.gs = none,
		.ldt = none,
		.tr = { IN_SHIM(tss), sizeof(shared->tss) - 1, TSS_SELECTOR, TYPE_BUSY_TSS, .present = 1 },
		.gdt = { .base = IN_SHIM(gdt), .limit = sizeof(shared->gdt) - 1 },
		.idt = { .base = IN_SHIM(idt), .limit = sizeof(shared->idt) - 1 },
		.cr0 = CR0_VALUE,
		.cr3 = physical_address(top),
		.cr4 = CR4_VALUE | cpuid_optional_cr4(),
		.efer = EFER_VALUE,
	};
	run->s.regs.events = (struct kvm_vcpu_events){ .flags = KVM_VCPUEVENT_VALID_SHADOW };
	run->kvm_dirty_regs = ALL_STATE;
	run->ready_for_interrupt_injection = false;
	go_to(run, shim_at_start);
}
