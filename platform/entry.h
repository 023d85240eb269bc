/* What the platforms' entry code has in common, for C and for assembly. Each keeps a stopped thread's registers
 * in a slot, and answers there the calls that could hurt only the caller. */
#pragma once

#define UNBLOCKABLE 0x40100 /* SIGKILL and SIGSTOP */
#define USER_CS 0x33
#define USER_SS 0x2b
#define FLAG_TRAP 0x100

/* Whose turn it is in a slot, and if the sentry's, how the guest waits. */
#define TURN_GUEST 0
#define TURN_SPINNING 1
#define TURN_ASLEEP 2

#ifndef __ASSEMBLER__

#include "platform/platform.h"

struct in_place {
	uint64_t sigmask, pending;
	struct fast_answers answers;
};

#else
/* clang-format off */

#include <asm/unistd.h>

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

/* In a struct in_place. */
#define SIGMASK 0
#define PENDING 8
#define ANSWER_PID 16
#define ANSWER_TID 20
#define ANSWER_UID 24
#define ANSWER_EUID 28
#define ANSWER_GID 32
#define ANSWER_EGID 36
#define ANSWER_DISABLED 40

#define SIG_UNBLOCK 1
#define SIG_SETMASK 2

/* The macros expect the slot at %rbx, and take the offsets of its members. */

/* All but %rbx and %rsp. */
.macro save_registers regs
	mov %r8, \regs + R8(%rbx)
	mov %r9, \regs + R9(%rbx)
	mov %r10, \regs + R10(%rbx)
	mov %r11, \regs + R11(%rbx)
	mov %r12, \regs + R12(%rbx)
	mov %r13, \regs + R13(%rbx)
	mov %r14, \regs + R14(%rbx)
	mov %r15, \regs + R15(%rbx)
	mov %rdi, \regs + RDI(%rbx)
	mov %rsi, \regs + RSI(%rbx)
	mov %rbp, \regs + RBP(%rbx)
	mov %rdx, \regs + RDX(%rbx)
	mov %rax, \regs + RAX(%rbx)
	mov %rcx, \regs + RCX(%rbx)
.endm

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

/* Goes on from the struct regs at %rbx. */
.macro return_by_iret
	push $USER_SS
	push RSP(%rbx)
	push RFLAGS(%rbx)
	push $USER_CS
	push RIP(%rbx)
	load_registers
	iretq
.endm

.macro answer_id call, in_place, field
	mov \in_place + \field(%rbx), %ecx
	cmp $\call, %rax
	je answered
.endm

/* Answers the call in the slot's registers, or jumps to `otherwise`. So must a fault from mask_start to mask_end.
 * `check_pointers` may refuse those in %rsi and %rdx. */
.macro answer_in_place regs, in_place, interrupt, otherwise, check_pointers
	cmpb $0, \in_place + ANSWER_DISABLED(%rbx)
	jne \otherwise
	mov \regs + RAX(%rbx), %rax
	answer_id __NR_getpid, \in_place, ANSWER_PID
	answer_id __NR_gettid, \in_place, ANSWER_TID
	answer_id __NR_getuid, \in_place, ANSWER_UID
	answer_id __NR_geteuid, \in_place, ANSWER_EUID
	answer_id __NR_getgid, \in_place, ANSWER_GID
	answer_id __NR_getegid, \in_place, ANSWER_EGID
	cmp $__NR_rt_sigprocmask, %rax
	jne \otherwise

	mov \regs + RDI(%rbx), %edi
	cmp $SIG_SETMASK, %edi
	ja \otherwise
	cmpq $8, \regs + R10(%rbx)
	jne \otherwise
	mov \regs + RSI(%rbx), %rsi
	mov \regs + RDX(%rbx), %rdx
	\check_pointers
	mov \in_place + SIGMASK(%rbx), %r8
	mov %r8, %rax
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
	xchg %r8, \in_place + SIGMASK(%rbx) /* ordered before the load of the pending set */
	xor %ecx, %ecx
	not %rax
	test %rax, \in_place + PENDING(%rbx)
	jz answered
	movl $1, \interrupt(%rbx)
answered:
	mov %rcx, \regs + RAX(%rbx)
.endm

/* clang-format on */
#endif
