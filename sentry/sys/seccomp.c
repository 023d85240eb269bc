/* seccomp(), which prctl() also reaches. */
#include "generated/calls/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

#define KNOWN_FLAGS                                                                              \
	(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH | SECCOMP_FILTER_FLAG_LOG | \
	 SECCOMP_FILTER_FLAG_SPEC_ALLOW)

struct abi_bpf_program {
	uint16_t count, padding[3];
	uint64_t code;
};
_Static_assert(sizeof(struct abi_bpf_program) == 16, "sock_fprog");

static int add_filter(struct task *t, uint32_t flags, uint64_t addr)
{
	struct abi_bpf_program program;
	if (flags & ~KNOWN_FLAGS)
		return -EINVAL;
	if (guest_read(t, addr, &program, sizeof(program)) < 0)
		return -EFAULT;
	if (program.count == 0 || program.count > BPF_MAXINSNS)
		return -EINVAL;
	if (!t->no_new_privs && !cred_capable(t->caller.cred, CAP_SYS_ADMIN))
		return -EACCES;
	if (!program.code)
		return -EINVAL;
	AUTO_FREE struct abi_bpf_instruction *code = kalloc_array(program.count, sizeof(*code));
	if (!code)
		return -ENOMEM;
	int result = guest_read(t, program.code, code, program.count * sizeof(*code))
			     ?: seccomp_add_filter(t, code, program.count, flags & SECCOMP_FILTER_FLAG_TSYNC);
	return result > 0 && (flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH) ? -ESRCH : result;
}

static int check_action(struct task *t, gptr_u32 p)
{
	uint32_t action;
	if (get_u32(t, p, &action) < 0)
		return -EFAULT;
	switch (action) {
	case SECCOMP_RET_KILL_PROCESS:
	case SECCOMP_RET_KILL_THREAD:
	case SECCOMP_RET_TRAP:
	case SECCOMP_RET_ERRNO:
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_LOG:
	case SECCOMP_RET_ALLOW:
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

int64_t sys_seccomp(struct task *t, uint32_t operation, uint32_t flags, uint64_t argument)
{
	switch (operation) {
	case SECCOMP_SET_MODE_STRICT:
		return flags || argument ? -EINVAL : seccomp_set_strict(t);
	case SECCOMP_SET_MODE_FILTER:
		return add_filter(t, flags, argument);
	case SECCOMP_GET_ACTION_AVAIL:
		return flags ? -EINVAL : check_action(t, (gptr_u32){ argument });
	default:
		return -EINVAL;
	}
}
