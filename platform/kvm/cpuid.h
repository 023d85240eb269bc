/* What CPUID tells a guest: the host's processor, as far as KVM can offer it. */
#pragma once

#include <linux/kvm.h>

#include "platform/base/base.h"

/* Also narrows the extended state to what KVM supports. */
MUST_USE int cpuid_init(int device);

const struct kvm_cpuid2 *cpuid_table(void);
unsigned cpuid_physical_bits(void);
bool cpuid_has_smep(void);
