/* A task's registers and extended state in the forms that debuggers read and write. */
#include <asm/processor-flags.h>
#include <elf.h>
#include <string.h>

#include "sentry/ptrace/internal.h"
#include "sentry/signal/internal.h"

#define CHANGEABLE_FLAGS                                                                                 \
	(X86_EFLAGS_AC | X86_EFLAGS_OF | X86_EFLAGS_DF | X86_EFLAGS_TF | X86_EFLAGS_SF | X86_EFLAGS_ZF | \
	 X86_EFLAGS_AF | X86_EFLAGS_PF | X86_EFLAGS_CF | X86_EFLAGS_RF)

/* Between the two structures, in either direction. */
#define COPY_PLAIN_REGISTERS(to, from)                                                                       \
	((to)->r15 = (from)->r15, (to)->r14 = (from)->r14, (to)->r13 = (from)->r13, (to)->r12 = (from)->r12, \
	 (to)->r11 = (from)->r11, (to)->r10 = (from)->r10, (to)->r9 = (from)->r9, (to)->r8 = (from)->r8,     \
	 (to)->rax = (from)->rax, (to)->rbx = (from)->rbx, (to)->rcx = (from)->rcx, (to)->rdx = (from)->rdx, \
	 (to)->rsi = (from)->rsi, (to)->rdi = (from)->rdi, (to)->rbp = (from)->rbp, (to)->rsp = (from)->rsp, \
	 (to)->rip = (from)->rip, (to)->fs_base = (from)->fs_base, (to)->gs_base = (from)->gs_base)

struct abi_user_regs user_regs_get(const struct task *task)
{
	struct abi_user_regs result = {
		.orig_rax = (uint64_t)task->call,
		.rflags = task->regs.rflags,
		.cs = ABI_USER_CS,
		.ss = ABI_USER_SS,
	};
	COPY_PLAIN_REGISTERS(&result, &task->regs);
	return result;
}

int user_regs_set(struct task *task, const struct abi_user_regs *from)
{
	/* Guests run in 64-bit mode alone, with no segments of their own. */
	if (from->cs != ABI_USER_CS || from->ss != ABI_USER_SS || from->fs || from->gs || from->fs_base >= GUEST_TOP ||
	    from->gs_base >= GUEST_TOP)
		return -EIO;
	struct regs *to = &task->regs;
	COPY_PLAIN_REGISTERS(to, from);
	to->rflags = (to->rflags & ~(uint64_t)CHANGEABLE_FLAGS) | (from->rflags & CHANGEABLE_FLAGS);
	task->call = (int32_t)from->orig_rax;
	return 0;
}

void user_fpu_get(struct task *task, void *image)
{
	struct abi_xsave_head *head = image;
	if (context_get_fpu(task->context, image) < 0)
		memset(image, 0, platform_fpu_size());
	xsave_spell_out_legacy_state(head);
	/* Where a signal frame has its note, debuggers look for the features that are enabled. */
	uint64_t features = platform_fpu_features();
	memset(&head->note, 0, sizeof(head->note));
	memcpy(&head->note, &features, sizeof(features));
}

static int fit_buffer(uint64_t kind, struct span *buffer)
{
	if (buffer->length % sizeof(uint64_t))
		return -EINVAL;
	switch (kind) {
	case NT_PRSTATUS:
		buffer->length = min(buffer->length, sizeof(struct abi_user_regs));
		return 0;
	case NT_PRFPREG:
		buffer->length = min(buffer->length, (uint64_t)ABI_FXSAVE_BYTES);
		return 0;
	case NT_X86_XSTATE:
		buffer->length = min(buffer->length, platform_fpu_size());
		return 0;
	default:
		return -EINVAL;
	}
}

int regset_read(struct task *t, const struct task *task, uint64_t kind, struct span *buffer)
{
	struct abi_user_regs regs = user_regs_get(task);
	const void *from = kind == NT_PRSTATUS ? (const void *)&regs : task->tracing->fpu;
	return fit_buffer(kind, buffer) ?: guest_write(t, buffer->addr, from, buffer->length);
}

/* Only its own thread may touch a context that has run, so a spare one is asked. */
static int check_fpu(const void *image)
{
	struct context *spare = context_new();
	int err = spare ? context_set_fpu(spare, image) : -ENOMEM;
	context_free(spare);
	return err;
}

static int write_fpu(struct task *t, struct tracing *tracing, const struct span *buffer)
{
	size_t size = platform_fpu_size();
	AUTO_FREE uint8_t *image = kalloc_buffer(size);
	if (!image)
		return -ENOMEM;
	memcpy(image, tracing->fpu, size);
	int err = guest_read(t, buffer->addr, image, buffer->length) ?: check_fpu(image);
	if (err < 0)
		return err;
	size_t note = offsetof(struct abi_xsave_head, note);
	memcpy(image + note, tracing->fpu + note, sizeof(struct abi_xsave_note));
	memcpy(tracing->fpu, image, size);
	xsave_spell_out_legacy_state((struct abi_xsave_head *)tracing->fpu);
	tracing->fpu_changed = true;
	return 0;
}

int regset_write(struct task *t, struct task *task, uint64_t kind, struct span *buffer)
{
	int err = fit_buffer(kind, buffer);
	if (err < 0)
		return err;
	if (kind != NT_PRSTATUS)
		return write_fpu(t, task->tracing, buffer);
	struct abi_user_regs regs = user_regs_get(task);
	return guest_read(t, buffer->addr, &regs, buffer->length) ?: user_regs_set(task, &regs);
}

static bool is_user_word(uint64_t offset)
{
	return offset % sizeof(uint64_t) == 0 && offset < ABI_USER_BYTES;
}

int user_area_read(const struct task *task, uint64_t offset, uint64_t *word)
{
	if (!is_user_word(offset))
		return -EIO;
	struct abi_user_regs regs = user_regs_get(task);
	*word = 0;
	if (offset < sizeof(regs))
		memcpy(word, (uint8_t *)&regs + offset, sizeof(*word));
	return 0;
}

int user_area_write(struct task *task, uint64_t offset, uint64_t word)
{
	struct abi_user_regs regs = user_regs_get(task);
	if (!is_user_word(offset) || (offset >= sizeof(regs) && offset < ABI_USER_DEBUG_REGISTERS))
		return -EIO;
	/* The debug registers stay clear, as on a machine that has no breakpoint to spare. */
	if (offset >= sizeof(regs))
		return word ? -ENOSPC : 0;
	memcpy((uint8_t *)&regs + offset, &word, sizeof(word));
	return user_regs_set(task, &regs);
}
