/* Builds the vCPUs' CPUID table. Programs keep what they once read, also across a snapshot, so it differs from the
 * host's as little as it can. */
#include "platform/kvm/cpuid.h"

#include <cpuid.h>
#include <sys/ioctl.h>

#include "platform/base/host.h"
#include "platform/fpu.h"
#include "platform/platform.h"

#define ENTRIES_MAX 256
#define LEAF_FEATURES 1
#define LEAF_MORE_FEATURES 7
#define LEAF_XSAVE 0xd
#define LEAF_HYPERVISOR 0x40000000
#define LEAF_EXTENDED 0x80000000
#define LEAF_EXTENDED_FEATURES 0x80000001
#define LEAF_BRAND 0x80000002
#define BRAND_LEAVES 3
#define LEAF_ADDRESS_SIZES 0x80000008
#define HAS_VMX (1U << 5)
#define HAS_SVM (1U << 2)
#define HAS_SMEP (1U << 7)
#define HAS_PKU (1U << 3)
#define CR4_SMEP (1U << 20)
#define CR4_PKE (1U << 22)
#define LEAST_PHYSICAL_BITS 36

static union {
	struct kvm_cpuid2 list;
	uint8_t room[sizeof(struct kvm_cpuid2) + ENTRIES_MAX * sizeof(struct kvm_cpuid_entry2)];
} table;

/* Zeroes for a leaf that is not there. */
static struct kvm_cpuid_entry2 leaf(uint32_t number)
{
	for (uint32_t i = 0; i < table.list.nent; i++)
		if (table.list.entries[i].function == number && table.list.entries[i].index == 0)
			return table.list.entries[i];
	return (struct kvm_cpuid_entry2){ 0 };
}

/* Returns whether to keep it. */
static bool adjust(struct kvm_cpuid_entry2 *entry)
{
	if (entry->function == LEAF_FEATURES)
		entry->ecx &= ~HAS_VMX;
	if (entry->function == LEAF_EXTENDED_FEATURES)
		entry->ecx &= ~HAS_SVM;
	if (entry->function == LEAF_XSAVE && entry->index == 0) {
		entry->eax = (uint32_t)platform_fpu_features();
		entry->edx = (uint32_t)(platform_fpu_features() >> 32);
	}
	if (entry->function - LEAF_BRAND < BRAND_LEAVES)
		__cpuid(entry->function, entry->eax, entry->ebx, entry->ecx, entry->edx);
	return entry->function < LEAF_HYPERVISOR || entry->function >= LEAF_EXTENDED;
}

int cpuid_init(int device)
{
	table.list.nent = ENTRIES_MAX;
	int err = (int)host_call(ioctl, device, KVM_GET_SUPPORTED_CPUID, &table.list);
	if (err < 0)
		return err;
	struct kvm_cpuid_entry2 state = leaf(LEAF_XSAVE);
	if (!state.eax || !fpu_init((uint64_t)state.edx << 32 | state.eax))
		return -ENOTSUP;
	uint32_t kept = 0;
	for (uint32_t i = 0; i < table.list.nent; i++)
		if (adjust(&table.list.entries[i]))
			table.list.entries[kept++] = table.list.entries[i];
	table.list.nent = kept;
	return 0;
}

const struct kvm_cpuid2 *cpuid_table(void)
{
	return &table.list;
}

unsigned cpuid_physical_bits(void)
{
	return max(leaf(LEAF_ADDRESS_SIZES).eax & UINT8_MAX, (unsigned)LEAST_PHYSICAL_BITS);
}

uint64_t cpuid_optional_cr4(void)
{
	struct kvm_cpuid_entry2 features = leaf(LEAF_MORE_FEATURES);
	return (features.ebx & HAS_SMEP ? CR4_SMEP : 0) | (features.ecx & HAS_PKU ? CR4_PKE : 0);
}
