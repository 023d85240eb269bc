/* The KVM platform, which runs guests in ring 3 of a virtual machine whose page tables the sentry writes. */
#include "platform/base/host.h"
#include "platform/kvm/context.h"
#include "platform/kvm/space.h"

static int init(int device, unsigned cpus, const char **why)
{
	int err = machine_init(device, why);
	host_close(device);
	if (err < 0)
		return err;
	vcpus_init();
	err = pool_init(why);
	nanos exit_time = err ?: probe_machine(why);
	if (exit_time < 0)
		return (int)exit_time;
	pool_allow_polling(cpus, exit_time);
	return 0;
}

/* There is no call jump: `syscall` itself is as fast. */
const struct platform_ops kvm_platform = {
	.init = init,
	.shutdown = pool_shutdown,
	.space_new = kvm_space_new,
	.space_free = kvm_space_free,
	.space_park = kvm_space_park,
	.space_map = kvm_space_map,
	.space_unmap = kvm_space_unmap,
	.space_protect = kvm_space_protect,
	.space_barrier = kvm_space_barrier,
	.space_commit = kvm_space_commit,
	.space_commit_now = kvm_space_commit,
	.context_size = sizeof(struct kvm_context),
	.context_leave = kvm_context_leave,
	.context_rest = kvm_context_rest,
	.context_run = kvm_context_run,
	.context_get_fpu = kvm_context_get_fpu,
	.context_interrupt = kvm_context_interrupt,
	.context_cpu_time = kvm_context_cpu_time,
};
