/* Linux's x86-64 signal frame. From the interrupted stack pointer down: the red zone, an XSAVE
 * image, and the abi_sigframe that points to it. The guest may rewrite all of it. */
#include <asm/processor-flags.h>
#include <string.h>

#include "sentry/signal/internal.h"

#define RED_ZONE_BYTES 128
#define STACK_ALIGNMENT 16
#define USER_PRIVILEGE 3

#define RESTORABLE_FLAGS                                                                                 \
	(X86_EFLAGS_AC | X86_EFLAGS_OF | X86_EFLAGS_DF | X86_EFLAGS_TF | X86_EFLAGS_SF | X86_EFLAGS_ZF | \
	 X86_EFLAGS_AF | X86_EFLAGS_PF | X86_EFLAGS_CF | X86_EFLAGS_RF)

#define XSAVE_ALIGNMENT 64
#define XSAVE_MAX_BYTES (16 * KIB)
#define FXSAVE_ALIGNMENT 16
#define FXSAVE_BYTES offsetof(struct abi_xsave_head, present)
#define FEATURE_X87 1
#define FEATURE_SSE 2
#define INITIAL_X87_CONTROL 0x37f

_Static_assert(offsetof(struct regs, fs_base) == offsetof(struct abi_sigcontext, cs), "registers");

union xsave_image {
	struct abi_xsave_head head;
	_Alignas(XSAVE_ALIGNMENT) uint8_t bytes[XSAVE_MAX_BYTES];
};

/* The image and its closing magic number. */
static size_t framed_fpu_size(void)
{
	size_t size = platform_fpu_size() + sizeof(uint32_t);
	ASSERT(size <= XSAVE_MAX_BYTES);
	return size;
}

/* Handlers read and change the x87 and SSE registers without a look at the XSAVE header. */
void xsave_spell_out_legacy_state(struct abi_xsave_head *head)
{
	if (!(head->present & FEATURE_X87)) {
		memset(head, 0, offsetof(struct abi_xsave_head, mxcsr));
		memset(head->st, 0, sizeof(head->st));
		head->control = INITIAL_X87_CONTROL;
	}
	if (!(head->present & FEATURE_SSE))
		memset(head->xmm, 0, sizeof(head->xmm));
	head->present |= FEATURE_X87 | FEATURE_SSE;
}

static int save_fpu(struct task *task, uint64_t addr)
{
	NOT_ZEROED union xsave_image image;
	size_t size = platform_fpu_size(), framed_size = framed_fpu_size();
	memset(&image, 0, framed_size);
	int err = context_get_fpu(task->context, &image);
	if (err < 0)
		return err;
	xsave_spell_out_legacy_state(&image.head);
	image.head.note = (struct abi_xsave_note){
		.magic1 = ABI_XSTATE_MAGIC1,
		.extended_size = framed_size,
		.features = platform_fpu_features(),
		.size = size,
	};
	memcpy(image.bytes + size, &(uint32_t){ ABI_XSTATE_MAGIC2 }, sizeof(uint32_t));
	return guest_write(task, addr, &image, framed_size);
}

/* Reads the rest of an image whose first FXSAVE_BYTES are in place. One that lacks the magic numbers
 * is taken to end there. */
static int read_extended_state(struct task *task, uint64_t addr, union xsave_image *image)
{
	struct abi_xsave_note note = image->head.note;
	uint32_t magic2 = 0;
	if (note.magic1 == ABI_XSTATE_MAGIC1 && note.size >= sizeof(image->head) && note.size <= platform_fpu_size() &&
	    note.size <= note.extended_size && guest_read(task, addr + note.size, &magic2, sizeof(magic2)) < 0)
		return -EFAULT;
	if (magic2 != ABI_XSTATE_MAGIC2) {
		image->head.present = FEATURE_X87 | FEATURE_SSE;
		return addr % FXSAVE_ALIGNMENT ? -EFAULT : 0;
	}
	if (addr % XSAVE_ALIGNMENT ||
	    guest_read(task, addr + FXSAVE_BYTES, image->bytes + FXSAVE_BYTES, note.size - FXSAVE_BYTES) < 0)
		return -EFAULT;
	if (image->head.present & ~platform_fpu_features())
		return -EINVAL;
	image->head.present &= note.features;
	return 0;
}

static int restore_fpu(struct task *task, uint64_t addr)
{
	if (!addr) {
		context_reset_fpu(task->context);
		return 0;
	}
	NOT_ZEROED union xsave_image image;
	memset(&image, 0, framed_fpu_size());
	if (guest_read(task, addr, &image, FXSAVE_BYTES) < 0)
		return -EFAULT;
	int err = read_extended_state(task, addr, &image);
	return err < 0 ? err : context_set_fpu(task->context, &image);
}

struct frame_place {
	uint64_t frame, fpu;
};

/* Returns false if the frame would run off the alternate stack. */
static bool place_frame(const struct task *task, const struct abi_sigaction *action, struct frame_place *place)
{
	uint64_t sp = task->regs.rsp - RED_ZONE_BYTES;
	bool on_altstack = altstack_in_use(task, task->regs.rsp);
	if ((action->flags & SA_ONSTACK) && task->signals.altstack.size && !altstack_in_use(task, sp)) {
		sp = task->signals.altstack.base + task->signals.altstack.size;
		on_altstack = true;
	}
	place->fpu = align_down(sp - framed_fpu_size(), XSAVE_ALIGNMENT);
	/* Aligned as after a call instruction. */
	place->frame = align_down(place->fpu - sizeof(struct abi_sigframe), STACK_ALIGNMENT) - sizeof(uint64_t);
	return !on_altstack || altstack_contains(task, place->frame);
}

static struct abi_ucontext describe_context(const struct task *task, uint64_t fpu, uint64_t mask)
{
	const struct task_signals *signals = &task->signals;
	struct abi_ucontext context = {
		.flags = ABI_UC_FP_XSTATE | ABI_UC_SIGCONTEXT_SS | ABI_UC_STRICT_RESTORE_SS,
		.stack = { .base = signals->altstack.base,
			   .flags = signals->altstack.flags,
			   .size = signals->altstack.size },
		.machine = { .cs = ABI_USER_CS,
			     .ss = ABI_USER_SS,
			     .error = signals->last_fault.error,
			     .trap = signals->last_fault.trap,
			     .old_mask = mask,
			     .fault_addr = signals->last_fault.addr,
			     .fpu = fpu },
		.mask = mask,
	};
	memcpy(context.machine.general, &task->regs, sizeof(context.machine.general));
	return context;
}

int frame_push(struct task *task, const struct abi_sigaction *action, const struct abi_siginfo *info, uint64_t old_mask)
{
	struct frame_place place;
	if (!(action->flags & ABI_SA_RESTORER) || !place_frame(task, action, &place))
		return -EFAULT;
	int err = save_fpu(task, place.fpu);
	if (err < 0)
		return err;
	struct abi_sigframe frame = { action->restorer, describe_context(task, place.fpu, old_mask), *info };
	if (guest_write(task, place.frame, &frame, sizeof(frame)) < 0)
		return -EFAULT;

	if (task->signals.altstack.flags & ABI_SS_AUTODISARM)
		altstack_disable(task);
	context_reset_fpu(task->context);
	struct regs *regs = &task->regs;
	regs->rip = action->handler;
	regs->rsp = place.frame;
	regs->rdi = info->signo;
	regs->rsi = place.frame + offsetof(struct abi_sigframe, info);
	regs->rdx = place.frame + offsetof(struct abi_sigframe, context);
	regs->rax = 0;
	regs->rflags &= ~(X86_EFLAGS_DF | X86_EFLAGS_RF | X86_EFLAGS_TF);
	return 0;
}

int frame_pop(struct task *task)
{
	/* The handler's return has popped the first word. */
	struct abi_ucontext context;
	if (guest_read(task, task->regs.rsp, &context, sizeof(context)) < 0)
		return -EFAULT;
	signal_set_mask(task, context.mask);

	uint64_t fixed_flags = task->regs.rflags & ~RESTORABLE_FLAGS;
	memcpy(&task->regs, context.machine.general, sizeof(context.machine.general));
	task->regs.rflags = fixed_flags | (task->regs.rflags & RESTORABLE_FLAGS);
	/* Guests have only the 64-bit code segment. */
	if ((context.machine.cs | USER_PRIVILEGE) != ABI_USER_CS)
		return -EFAULT;
	/* As on Linux, a stack that cannot be set does not spoil the frame. */
	altstack_set(task, &context.stack);
	return restore_fpu(task, context.machine.fpu);
}
