/* What a guest thread runs between guest code and the sentry. It has no more rights than the guest.
 *
 * A stop comes in as a host signal, on the stack in the thread's slot, or as a jump from a patched
 * call site. Both save the registers in the slot and pass the turn. Handlers never return through
 * the host: they block no signal, and the registers are loaded here. */
#include <asm/unistd.h>

#include "platform/trap/stub_abi.h"

/* Offsets in a struct regs, which starts as the general registers of a sigcontext do. */
#define R8 0
#define R9 8
#define R10 16
#define R11 24
#define R12 32
#define R13 40
#define R14 48
#define R15 56
#define RDI 64
#define RSI 72
#define RBP 80
#define RBX 88
#define RDX 96
#define RAX 104
#define RCX 112
#define RSP 120
#define RIP 128
#define RFLAGS 136
#define FS_BASE 144
#define GS_BASE 152

#define UCONTEXT_REGS 40
#define UCONTEXT_ERROR 192
#define UCONTEXT_TRAP 200
#define UCONTEXT_FPU 224
#define SIGINFO_CODE 8
#define SIGINFO_ADDR 16
#define SIGINFO_ARCH 28

#define ANSWER_PID 0
#define ANSWER_TID 4
#define ANSWER_UID 8
#define ANSWER_EUID 12
#define ANSWER_GID 16
#define ANSWER_EGID 20
#define ANSWER_DISABLED 24

#define SIGSYS 31
#define AUDIT_ARCH_X86_64 0xc000003e
#define SIG_UNBLOCK 1
#define SIG_SETMASK 2
#define UNBLOCKABLE 0x40100 /* SIGKILL and SIGSTOP */
#define USER_CS 0x33
#define USER_SS 0x2b
#define FLAG_TRAP 0x100
#define CPU_MASK 0xfff

/* Loads all but %rsp from the struct regs at %rbx. Leaves the flags alone. */
.macro load_registers
	mov R8(%rbx), %r8
	mov R9(%rbx), %r9
	mov R10(%rbx), %r10
	mov R11(%rbx), %r11
	mov R12(%rbx), %r12
	mov R13(%rbx), %r13
	mov R14(%rbx), %r14
	mov R15(%rbx), %r15
	mov RDI(%rbx), %rdi
	mov RSI(%rbx), %rsi
	mov RBP(%rbx), %rbp
	mov RDX(%rbx), %rdx
	mov RAX(%rbx), %rax
	mov RCX(%rbx), %rcx
	mov RBX(%rbx), %rbx
.endm

/* XSAVE or XRSTOR at %rcx, for the slot at %rbx. */
.macro move_fpu instruction
	mov SLOT_FPU_FEATURES(%rbx), %eax
	mov SLOT_FPU_FEATURES + 4(%rbx), %edx
	\instruction (%rcx)
.endm

.macro answer_id call, field
	mov SLOT_ANSWERS + \field(%rbx), %ecx
	cmp $\call, %rax
	je answered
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
	mov %r8, SLOT_REGS + R8(%rbx)
	mov %r9, SLOT_REGS + R9(%rbx)
	mov %r10, SLOT_REGS + R10(%rbx)
	mov %r11, SLOT_REGS + R11(%rbx)
	mov %r12, SLOT_REGS + R12(%rbx)
	mov %r13, SLOT_REGS + R13(%rbx)
	mov %r14, SLOT_REGS + R14(%rbx)
	mov %r15, SLOT_REGS + R15(%rbx)
	mov %rdi, SLOT_REGS + RDI(%rbx)
	mov %rsi, SLOT_REGS + RSI(%rbx)
	mov %rbp, SLOT_REGS + RBP(%rbx)
	mov %rdx, SLOT_REGS + RDX(%rbx)
	mov %rax, SLOT_REGS + RAX(%rbx)
	mov %rcx, SLOT_REGS + RCX(%rbx)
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

/* Answers that could hurt only the caller. */
try_answer:
	cmpb $0, SLOT_ANSWERS + ANSWER_DISABLED(%rbx)
	jne pass_turn
	mov SLOT_REGS + RAX(%rbx), %rax
	answer_id __NR_getpid, ANSWER_PID
	answer_id __NR_gettid, ANSWER_TID
	answer_id __NR_getuid, ANSWER_UID
	answer_id __NR_geteuid, ANSWER_EUID
	answer_id __NR_getgid, ANSWER_GID
	answer_id __NR_getegid, ANSWER_EGID
	cmp $__NR_rt_sigprocmask, %rax
	jne pass_turn

	mov SLOT_REGS + RDI(%rbx), %edi
	cmp $SIG_SETMASK, %edi
	ja pass_turn
	cmpq $8, SLOT_REGS + R10(%rbx)
	jne pass_turn
	mov SLOT_REGS + RSI(%rbx), %rsi
	mov SLOT_REGS + RDX(%rbx), %rdx
	mov SLOT_SIGMASK(%rbx), %r8
	mov %r8, %rax
	/* A fault from here to mask_end leaves the call to the sentry. */
mask_start:
	test %rsi, %rsi
	jz 2f
	mov (%rsi), %rax
	cmp $SIG_UNBLOCK, %edi
	ja 2f
	je 1f
	or %r8, %rax
	jmp 2f
1:	not %rax
	and %r8, %rax
2:	test %rdx, %rdx
	jz mask_end
	mov %r8, (%rdx)
mask_end:
	and $~UNBLOCKABLE, %rax
	mov %rax, %r8
	xchg %r8, SLOT_SIGMASK(%rbx) /* ordered before the load of the pending set */
	xor %ecx, %ecx
	not %rax
	test %rax, SLOT_PENDING(%rbx)
	jz answered
	movl $1, SLOT_INTERRUPT(%rbx)
answered:
	mov %rcx, SLOT_REGS + RAX(%rbx)
	jmp resume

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
	mov $TURN_RINGING, %ecx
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

/* Goes on from the struct regs at %rbx. */
return_exactly:
	push $USER_SS
	push RSP(%rbx)
	push RFLAGS(%rbx)
	push $USER_CS
	push RIP(%rbx)
	load_registers
	iretq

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
1:	lea mask_start(%rip), %rax
	sub %rax, %r8
	cmp $mask_end - mask_start, %r8
	jae stop_for_signal
	lea pass_turn(%rip), %rax
	mov %rax, RIP(%rbp)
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

	.section .note.GNU-stack, "", @progbits
