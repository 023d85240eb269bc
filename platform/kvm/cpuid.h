/* What CPUID tells a guest: the host's processor, as far as KVM can offer it. */
#pragma once

#include <linux/kvm.h>

#include "platform/base/base.h"

/* Also narrows the extended state to what KVM supports. */
MUST_USE int cpuid_init(int device);

const struct kvm_cpuid2 *cpuid_table(void);
unsigned cpuid_physical_bits(void);
/* The bits of CR4 for the features that not every processor has. */
uint64_t cpuid_optional_cr4(void);
