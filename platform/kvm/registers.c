/* Between a thread's registers and the shim's slot: how to return to ring 3, and what a stop means. */
#include "platform/kvm/context.h"

#define PAGE_FAULT_KEY 32
#define VECTOR_SIMD_ERROR 19
#define MXCSR_MASK_SHIFT 7

/* On Intel's processors a sysret to an address that is not canonical faults in ring 0, with the guest's stack.
 * With the trap flag it would stop before the first instruction rather than after it. */
static bool sysret_will_do(const struct regs *regs)
{
	return regs->rip < GUEST_TOP && regs->rcx == regs->rip && regs->r11 == regs->rflags &&
	       !(regs->rflags & FLAG_TRAP);
}

bool registers_load(struct shim_slot *slot, const struct regs *regs, struct stop *stop)
{
	if (!regs_can_run(regs, stop))
		return false;
	slot->regs = *regs;
	slot->regs.rflags = (regs->rflags & USER_FLAGS) | FIXED_FLAGS;
	slot->by_sysret = sysret_will_do(&slot->regs);
	return true;
}

static const struct exception {
	int signo, code;
	bool gives_address; /* of the instruction */
} exceptions[VECTOR_KICK] = {
	[0] = { SIGFPE, FPE_INTDIV, true },
	[VECTOR_DEBUG] = { SIGTRAP, TRAP_TRACE, true },
	[3] = { SIGTRAP, SI_KERNEL, false }, /* breakpoint */
	[4] = { SIGSEGV, SI_KERNEL, false }, /* overflow */
	[6] = { SIGILL, ILL_ILLOPN, true },
	[10] = { SIGSEGV, SI_KERNEL, false }, /* invalid TSS */
	[11] = { SIGBUS, SI_KERNEL, false }, /* absent segment */
	[12] = { SIGBUS, SI_KERNEL, false }, /* stack */
	[TRAP_GENERAL_PROTECTION] = { SIGSEGV, SI_KERNEL, false },
	[VECTOR_PAGE_FAULT] = { SIGSEGV, SEGV_PKUERR, false },
	[16] = { SIGFPE, 0, true }, /* x87 */
	[17] = { SIGBUS, BUS_ADRALN, false },
	[VECTOR_SIMD_ERROR] = { SIGFPE, 0, true },
};

static void read_exception(const struct shim_slot *slot, struct stop *stop)
{
	const struct exception *exception = &exceptions[slot->vector];
	*stop = (struct stop){ .kind = exception->signo ? STOP_EXCEPTION : STOP_DEAD,
			       .signo = exception->signo,
			       .code = exception->code,
			       .addr = exception->gives_address ? slot->regs.rip : 0,
			       .trap = slot->vector,
			       .error = slot->error };
	if (slot->vector == VECTOR_DEBUG && !(slot->regs.rflags & FLAG_TRAP))
		stop->code = TRAP_BRKPT;
	if (slot->vector == VECTOR_PAGE_FAULT) {
		stop->addr = slot->fault_addr;
		stop->kind = slot->error & PAGE_FAULT_KEY ? STOP_EXCEPTION : STOP_PAGE_FAULT;
	}
}

void registers_read_stop(const struct shim_slot *slot, struct stop *stop)
{
	if (likely(slot->vector == VECTOR_CALL))
		stop->kind = STOP_SYSCALL;
	else if (slot->vector < VECTOR_KICK)
		read_exception(slot, stop);
	else if (slot->vector == VECTOR_KICK)
		stop->kind = STOP_INTERRUPT;
	else
		stop->kind = slot->vector == VECTOR_FOREIGN_CALL ? STOP_FOREIGN_SYSCALL : STOP_DEAD;
}

int registers_fpu_error_code(const struct xsave_start *state, uint64_t vector)
{
	/* By priority. Both units have their flags in the same order. */
	static const struct {
		uint32_t flags;
		int code;
	} errors[] = { { 0x01, FPE_FLTINV },
		       { 0x04, FPE_FLTDIV },
		       { 0x08, FPE_FLTOVF },
		       { 0x12, FPE_FLTUND },
		       { 0x20, FPE_FLTRES } };
	uint32_t unmasked = vector == VECTOR_SIMD_ERROR ? state->mxcsr & ~(state->mxcsr >> MXCSR_MASK_SHIFT)
							: (uint32_t)(state->status_word & ~state->control_word);
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
		if (unmasked & errors[i].flags)
			return errors[i].code;
	return FPE_FLTINV;
}
