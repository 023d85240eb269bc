/* Joins the parts of a seccomp filter. Each is a whole program, so it is enough to turn its default into a jump. */
#include "platform/base/filter.h"

#include "platform/base/host.h"

static bool returns(const struct sock_filter *op, uint32_t action)
{
	return op->code == (BPF_RET | BPF_K) && op->k == action;
}

void filter_add(struct filter *filter, const struct sock_fprog *part)
{
	ASSERT(filter->length + part->len < BPF_MAXINSNS);
	for (unsigned i = 0; i < part->len; i++) {
		struct sock_filter op = part->filter[i];
		if (returns(&op, FILTER_NEXT))
			op = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, part->len - i - 1);
		else if (op.code == (BPF_JMP | BPF_JEQ | BPF_K) && op.k == FILTER_OWN_PID)
			op.k = (uint32_t)host_call(getpid);
		filter->code[filter->length++] = op;
	}
}

int filter_install(struct filter *filter, uint32_t refusal)
{
	filter->code[filter->length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, refusal);
	for (unsigned i = 0; i < filter->length; i++)
		if (returns(&filter->code[i], SECCOMP_RET_KILL_PROCESS))
			filter->code[i].k = refusal;
	return (int)host_call(seccomp, SECCOMP_SET_MODE_FILTER, 0,
			      &((struct sock_fprog){ filter->length, filter->code }));
}
