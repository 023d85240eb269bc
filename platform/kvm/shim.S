/* All that runs in ring 0 of the virtual machine, always with interrupts off.
 *
 * A call, an exception or the sentry's interrupt saves the guest's registers in the slot and passes the turn.
 * The shim then spins for the answer if the sentry polls, and otherwise halts, which ends KVM_RUN.
 * It touches no extended state but to load it. */
#include "platform/kvm/shim_abi.h"

#define MSR_STAR 0xc0000081
#define MSR_LSTAR 0xc0000082
#define MSR_FLAG_MASK 0xc0000084
#define MSR_TSC_AUX 0xc0000103
#define SYSRET_SELECTORS (USER_CS - 16)
#define FLAGS_CLEARED_BY_SYSCALL 0x47700 /* AC, NT, IOPL, DF, IF and TF */
#define VECTORS_WITH_ERROR 0x60227d00

/* On the stack, once an event's entry has pushed %rbx. */
#define FRAME_VECTOR 8
#define FRAME_RIP 24
#define FRAME_CS 32

.macro write_msr number, high
	mov $\number, %ecx
	mov $\high, %edx
	wrmsr
.endm

.macro event_entry vector
	.balign VECTOR_SPACING
	.if \vector >= VECTOR_KICK || !((VECTORS_WITH_ERROR >> (\vector & 31)) & 1)
	push $0
	.endif
	push $\vector
	jmp event
.endm

/* Ring 0 could reach the slot through them. */
.macro check_pointers
	movabs $SHIM_GUEST_TOP - 8, %rax
	cmp %rax, %rsi
	ja stop
	cmp %rax, %rdx
	ja stop
.endm

	.text
code:
	.set slot, code + (SHIM_SLOT - SHIM_CODE)

	.globl events, foreign_call
events:
	.set vector, 0
	.rept VECTOR_KICK + 1
	event_entry vector
	.set vector, vector + 1
	.endr
	.balign VECTOR_SPACING
foreign_call:
	event_entry VECTOR_FOREIGN_CALL

event:
	push %rbx
	lea slot(%rip), %rbx
	testb $3, FRAME_CS(%rsp)
	jz event_in_shim
	pop SHIM_REGS + RBX(%rbx)
	save_registers SHIM_REGS
	pop SHIM_VECTOR(%rbx)
	pop SHIM_ERROR(%rbx)
	pop SHIM_REGS + RIP(%rbx)
	pop %rax
	pop SHIM_REGS + RFLAGS(%rbx)
	pop SHIM_REGS + RSP(%rbx)
	mov %cr2, %rax
	mov %rax, SHIM_FAULT_ADDR(%rbx)
	jmp stop

event_in_shim:
	cmpl $VECTOR_DEBUG, FRAME_VECTOR(%rsp)
	je late_single_step
	lea mask_start(%rip), %rax
	sub %rax, FRAME_RIP(%rsp)
	cmpq $mask_end - mask_start, FRAME_RIP(%rsp)
	jb stop
broken:
	lea slot(%rip), %rbx
	movq $VECTOR_BROKEN, SHIM_VECTOR(%rbx)
	jmp pass_turn

/* `mov %ss` puts off a single step until the next instruction has entered ring 0. It has a stack of its own,
 * so it can be ignored unless it overwrote the frame of another. */
late_single_step:
	lea events + VECTOR_DEBUG * VECTOR_SPACING(%rip), %rbx
	cmp %rbx, FRAME_RIP(%rsp)
	je broken
	pop %rbx
	add $16, %rsp
	iretq

/* Where a new vCPU begins. */
	.globl start
start:
	lea slot(%rip), %rbx
	xor %eax, %eax
	write_msr MSR_STAR, (SYSRET_SELECTORS << 16 | KERNEL_CS)
	lea call_entry(%rip), %rax
	write_msr MSR_LSTAR, (SHIM_CODE >> 32 & 0xffffffff)
	mov $FLAGS_CLEARED_BY_SYSCALL, %eax
	write_msr MSR_FLAG_MASK, 0
	mov SHIM_NUMBER(%rbx), %eax
	write_msr MSR_TSC_AUX, 0
	jmp resume

/* Uses no stack. */
call_entry:
	mov %rbx, slot + SHIM_REGS + RBX(%rip)
	lea slot(%rip), %rbx
	save_registers SHIM_REGS
	mov %rsp, SHIM_REGS + RSP(%rbx)
	mov %rcx, SHIM_REGS + RIP(%rbx)
	mov %r11, SHIM_REGS + RFLAGS(%rbx)
	movq $VECTOR_CALL, SHIM_VECTOR(%rbx)
	test $FLAG_TRAP, %r11d
	jnz stop
	answer_in_place SHIM_REGS, SHIM_IN_PLACE, SHIM_INTERRUPT, stop, check_pointers
	/* No guest page is the last of its half, so the address after a `syscall` is canonical. */
	cmpl $0, SHIM_INTERRUPT(%rbx)
	je return_by_sysret
	movq $VECTOR_KICK, SHIM_VECTOR(%rbx)

/* The sentry also sends the shim here, when the host cannot supply the page of a signal mask. */
	.globl stop
stop:
	lea slot(%rip), %rbx
	rdfsbase %rax
	mov %rax, SHIM_REGS + FS_BASE(%rbx)
	rdgsbase %rax
	mov %rax, SHIM_REGS + GS_BASE(%rbx)
pass_turn:
	mov $TURN_SPINNING, %eax
	xchg %eax, SHIM_TURN(%rbx)
	cmpl $0, SHIM_SPIN(%rbx)
	je 2f
	rdtsc
	mov %eax, %r12d
1:	pause
	cmpl $TURN_GUEST, SHIM_TURN(%rbx)
	je resume
	cmpl $0, SHIM_SPIN(%rbx)
	je 2f
	rdtsc
	sub %r12d, %eax
	cmp SHIM_SPIN_CYCLES(%rbx), %eax
	jb 1b
2:	mov $TURN_SPINNING, %eax
	mov $TURN_ASLEEP, %ecx
	lock cmpxchg %ecx, SHIM_TURN(%rbx)
	jne resume
	hlt

resume:
	cmpl $0, SHIM_FLUSH(%rbx)
	je 1f
	mov %cr3, %rax
	mov %rax, %cr3
	movl $0, SHIM_FLUSH(%rbx)
1:	cmpl $0, SHIM_LOAD_FPU(%rbx)
	je 2f
	mov SHIM_FPU_FEATURES(%rbx), %eax
	mov SHIM_FPU_FEATURES + 4(%rbx), %edx
	xrstor64 SHIM_FPU(%rbx)
	movl $0, SHIM_LOAD_FPU(%rbx)
2:	movq $VECTOR_KICK, SHIM_VECTOR(%rbx)
	cmpl $0, SHIM_INTERRUPT(%rbx)
	jne pass_turn
	mov SHIM_REGS + FS_BASE(%rbx), %rax
	wrfsbase %rax
	mov SHIM_REGS + GS_BASE(%rbx), %rax
	wrgsbase %rax
	cmpl $0, SHIM_BY_SYSRET(%rbx)
	jne return_by_sysret
	lea SHIM_STACK_END(%rbx), %rsp
	add $SHIM_REGS, %rbx
	return_by_iret

return_by_sysret:
	add $SHIM_REGS, %rbx
	mov RSP(%rbx), %rsp
	load_registers
	sysretq

	.section .note.GNU-stack, "", @progbits
