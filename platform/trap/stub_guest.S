/* What a guest thread runs between guest code and the sentry. It has no more rights than the guest.
 *
 * A stop comes in as a host signal, on the stack in the thread's slot, or as a jump from a patched
 * call site. Both save the registers in the slot and pass the turn. Handlers never return through
 * the host: they block no signal, and the registers are loaded here. */
#include "platform/trap/stub_abi.h"

#define UCONTEXT_REGS 40
#define UCONTEXT_ERROR 192
#define UCONTEXT_TRAP 200
#define UCONTEXT_FPU 224
#define SIGINFO_CODE 8
#define SIGINFO_ADDR 16
#define SIGINFO_ARCH 28

#define SIGSYS 31
#define AUDIT_ARCH_X86_64 0xc000003e
#define CPU_MASK 0xfff

/* XSAVE or XRSTOR at %rcx, for the slot at %rbx. */
.macro move_fpu instruction
	mov SLOT_FPU_FEATURES(%rbx), %eax
	mov SLOT_FPU_FEATURES + 4(%rbx), %edx
	\instruction (%rcx)
.endm

	.text

/* A patched site jumps here through %gs, with the address after its `syscall` in %rcx. */
	.globl call_entry
call_entry:
	mov %rbx, %gs:SLOT_REGS + RBX
	mov %gs:SLOT_SELF, %rbx
	mov %rsp, SLOT_REGS + RSP(%rbx)
	lea SLOT_BYTES(%rbx), %rsp
	pushfq
	pop %r11
	save_registers SLOT_REGS
	mov %rcx, SLOT_REGS + RIP(%rbx)
	mov %r11, SLOT_REGS + RFLAGS(%rbx)
	rdfsbase %rcx
	mov %rcx, SLOT_REGS + FS_BASE(%rbx)
	mov %rbx, SLOT_REGS + GS_BASE(%rbx)
	movq $0, SLOT_FPU_AT(%rbx)
	movl $EVENT_CALL, SLOT_EVENT(%rbx)
	/* A child needs the extended state: save the sentry a second hand-off. */
	cmp $__NR_clone3, %rax
	je save_fpu
	sub $__NR_clone, %rax
	cmp $__NR_vfork - __NR_clone, %rax
	jbe save_fpu

try_answer:
	answer_in_place SLOT_REGS, SLOT_IN_PLACE, SLOT_INTERRUPT, try_offers
	jmp resume
try_offers:
	cld
	and $-16, %rsp
	mov %rbx, %rdi
	call answer_from_offers
	test %al, %al
	jnz resume
	jmp pass_turn

save_fpu:
	mov SLOT_FPU_AT(%rbx), %rcx
	test %rcx, %rcx
	jnz pass_turn
	lea SLOT_FPU(%rbx), %rcx
	move_fpu xsave64
	mov %rcx, SLOT_FPU_AT(%rbx)
	jmp pass_turn

stop_for_interrupt:
	movl $INTERRUPT_SIGNAL, SLOT_EVENT(%rbx)
pass_turn:
	mov $TURN_SPINNING, %eax
	xchg %eax, SLOT_TURN(%rbx)
	.globl await_turn
await_turn:
	rdtscp
	mov %eax, %r12d
	and $CPU_MASK, %ecx
	mov %ecx, SLOT_CPU(%rbx)
1:	cmpl $TURN_GUEST, SLOT_TURN(%rbx)
	je obey
	cmpl $0, SLOT_SPIN(%rbx)
	je 2f
	pause
	rdtsc
	sub %r12d, %eax
	cmp $GUEST_SPIN_CYCLES, %eax
	jb 1b
2:	mov $TURN_SPINNING, %eax
	mov $TURN_ASLEEP, %ecx
	lock cmpxchg %ecx, SLOT_TURN(%rbx)
	cmp $TURN_GUEST, %eax
	jne ring_doorbell

obey:
	cmpl $COMMAND_SAVE_FPU, SLOT_COMMAND(%rbx)
	je save_fpu
resume:
	cmpl $0, SLOT_INTERRUPT(%rbx)
	jne stop_for_interrupt
	mov SLOT_FPU_AT(%rbx), %rcx
	test %rcx, %rcx
	jz 1f
	move_fpu xrstor64
1:	lea SLOT_BYTES(%rbx), %rsp
	add $SLOT_REGS, %rbx
	mov FS_BASE(%rbx), %rax
	wrfsbase %rax
	mov GS_BASE(%rbx), %rax
	wrgsbase %rax
	/* After a system call %rcx holds the return address, and a jump will do. */
	mov RIP(%rbx), %rax
	cmp RCX(%rbx), %rax
	jne return_exactly
	testl $FLAG_TRAP, RFLAGS(%rbx)
	jnz return_exactly
	push RFLAGS(%rbx)
	popfq
	mov RSP(%rbx), %rsp
	load_registers
	jmp *%rcx

return_exactly:
	return_by_iret

/* The handler of every signal: %edi is the number, %rsi the siginfo and %rdx the ucontext. */
	.globl signal_entry
signal_entry:
	mov %rsp, %rbx
	and $-SLOT_BYTES, %rbx
	lea UCONTEXT_REGS(%rdx), %rbp
	mov UCONTEXT_FPU(%rdx), %rcx
	mov RIP(%rbp), %r8
	cmp $INTERRUPT_SIGNAL, %edi
	jne 1f
	/* The stub is on its way to the sentry, or will see the slot's flag, or will be signalled again. */
	movabs $-STUB_CODE, %rax
	add %r8, %rax
	cmp $STUB_CODE_BYTES, %rax
	jb back_to_stub
	/* The sentry makes a call again if the stub could not reach its arguments. */
1:	lea offers_start(%rip), %rax
	cmp %rax, %r8
	jb 2f
	lea offers_end(%rip), %rax
	cmp %rax, %r8
	jb 3f
2:	lea mask_start(%rip), %rax
	sub %rax, %r8
	cmp $mask_end - mask_start, %r8
	jae stop_for_signal
3:	lea pass_turn(%rip), %rax
	mov %rax, RIP(%rbp)
	mov %rbx, RBX(%rbp)
back_to_stub:
	move_fpu xrstor64
	mov %rbp, %rbx
	jmp return_exactly

stop_for_signal:
	mov %rcx, SLOT_FPU_AT(%rbx)
	.irp offset, 0, 16, 32, 48, 64, 80, 96, 112, 128
	movups \offset(%rbp), %xmm0
	movaps %xmm0, SLOT_REGS + \offset(%rbx)
	.endr
	rdfsbase %rax
	mov %rax, SLOT_REGS + FS_BASE(%rbx)
	rdgsbase %rax
	mov %rax, SLOT_REGS + GS_BASE(%rbx)
	cmp $SIGSYS, %edi
	jne 1f
	cmpl $AUDIT_ARCH_X86_64, SIGINFO_ARCH(%rsi)
	jne 1f
	movl $EVENT_TRAPPED_CALL, SLOT_EVENT(%rbx)
	jmp try_answer
1:	mov %edi, SLOT_EVENT(%rbx)
	movslq SIGINFO_CODE(%rsi), %rax
	mov %rax, SLOT_FAULT_CODE(%rbx)
	mov SIGINFO_ADDR(%rsi), %rax
	mov %rax, SLOT_FAULT_ADDR(%rbx)
	mov UCONTEXT_ERROR(%rdx), %rax
	mov %rax, SLOT_FAULT_ERROR(%rbx)
	mov UCONTEXT_TRAP(%rdx), %rax
	mov %rax, SLOT_FAULT_TRAP(%rbx)
	jmp pass_turn

/* stub_offers.c is linked after this file. */
offers_start:

	.section .note.GNU-stack, "", @progbits
