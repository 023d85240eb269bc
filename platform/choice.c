/* Apart from the platforms themselves, which the cli does not link. */
#include "platform/choice.h"

#include "platform/base/filter.h"

extern const struct sock_fprog filter_trap, filter_kvm;

const struct platform_info platforms[PLATFORM_KINDS] = {
	[PLATFORM_TRAP] = { "trap", NULL, &filter_trap },
	[PLATFORM_KVM] = { "kvm", "/dev/kvm", &filter_kvm },
};
