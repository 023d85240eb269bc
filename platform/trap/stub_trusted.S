/* The stub's trusted tasks: the spawner, each stub's cloner and mapper, and a guest thread until
 * its filter is in place. They share memory with guest code, so they use no stack and no signal
 * handler, and read only the control pages, which no task of the stub can write. */
#include <asm/unistd.h>

#include "platform/trap/stub_abi.h"

#define PROT_READ 1
#define PROT_READ_WRITE 3
#define PROT_READ_EXEC 5
#define MAP_SHARED_FIXED 0x11
#define MAP_POPULATE 0x8000
#define FUTEX_WAIT 0
#define PR_SET_PDEATHSIG 1
#define PR_SET_SYSCALL_USER_DISPATCH 59
#define PR_SYS_DISPATCH_ON 1
#define SECCOMP_SET_MODE_FILTER 1
#define SECCOMP_FILTER_FLAG_NEW_LISTENER 8
#define SIGKILL 9
#define ESRCH 3
#define MAX_ERRNO 4095

/* Throughout: %r15 is STUB_CONTROL and %r14 is STUB_MAILBOX. */

.macro host_call number, on_error=give_up
	mov $\number, %eax
	syscall
	cmp $-MAX_ERRNO, %rax
	jae \on_error
.endm

/* Maps the memory file %r8 from offset %r9 at %rdi. */
.macro map_frames bytes, prot, on_error=give_up
	mov $\bytes, %esi
	mov $\prot, %edx
	mov $MAP_SHARED_FIXED | MAP_POPULATE, %r10d
	host_call __NR_mmap, \on_error
.endm

/* A stub's mailbox follows its control in the memory file. */
.macro map_control on_error=give_up
	mov %r15, %rdi
	map_frames STUB_CONTROL_BYTES, PROT_READ, \on_error
	mov %r14, %rdi
	add $STUB_CONTROL_BYTES, %r9
	map_frames STUB_MAILBOX_BYTES, PROT_READ_WRITE, \on_error
.endm

.macro add_filter flags
	mov $SECCOMP_SET_MODE_FILTER, %edi
	mov $\flags, %esi
	lea ORDER_FILTER(%r15), %rdx
	host_call __NR_seccomp
.endm

.macro die_with_sentry
	mov $PR_SET_PDEATHSIG, %edi
	mov $SIGKILL, %esi
	host_call __NR_prctl
	host_call __NR_getppid
	cmp ORDER_PARENT(%r15), %rax
	mov $-ESRCH, %rax
	jne give_up
.endm

.macro report
	mov %eax, MAILBOX_RESULT(%r14)
	movl $1, MAILBOX_DONE(%r14)
.endm

	.text

/* Runs at STUB_BOOTSTRAP in a fork of the sentry, and turns it into the spawner.
 * Takes the memory file, and the offsets in it of the code and of the spawner's control. */
	.globl bootstrap
bootstrap:
	mov %rdi, %r8
	mov %rsi, %r9
	mov %rdx, %r12
	movabs $STUB_CONTROL, %r15
	movabs $STUB_MAILBOX, %r14
	mov $STUB_BOOTSTRAP + STUB_CODE_BYTES, %edi
	movabs $STUB_USER_END - STUB_BOOTSTRAP - STUB_CODE_BYTES, %rsi
	host_call __NR_munmap, die
	movabs $STUB_CODE, %rdi
	map_frames STUB_CODE_BYTES, PROT_READ_EXEC, die
	lea 1f - STUB_BOOTSTRAP(%rip), %rax
	add %rdi, %rax
	jmp *%rax
1:	xor %edi, %edi
	movabs $STUB_CODE, %rsi
	host_call __NR_munmap, die
	mov %r12, %r9
	map_control die
	xor %esp, %esp
	die_with_sentry
	add_filter 0
	jmp start_serving

/* The first task of a new stub: a fork of the spawner that swaps in its own control. */
	.globl cloner_entry
cloner_entry:
	mov ORDER_MEMFILE(%r15), %r8
	mov ORDER_OFFSET(%r15), %r9
	map_control
start_serving:
	xor %r13d, %r13d /* the last ticket served */
	xor %eax, %eax
tell_and_serve:
	report
serve:
	mov ORDER_TICKET(%r15), %edx
	cmp %edx, %r13d
	jne 1f
	lea ORDER_TICKET(%r15), %rdi
	mov $FUTEX_WAIT, %esi
	xor %r10d, %r10d
	host_call __NR_futex, serve
	jmp serve
1:	mov %edx, %r13d
	mov ORDER_CLONE_FLAGS(%r15), %rdi
	xor %esi, %esi
	lea MAILBOX_PIDFD(%r14), %rdx
	host_call __NR_clone, tell_and_serve
	test %rax, %rax
	jnz serve
	die_with_sentry
	jmp *ORDER_ENTRY(%r15)

/* Runs the ring's ops, then rings with how many it has ever run and the last error. */
	.globl mapper_entry
mapper_entry:
	add_filter SECCOMP_FILTER_FLAG_NEW_LISTENER
	report
	xor %ebx, %ebx
	xor %r12d, %r12d
ring:
	mov %ebx, %edi
	mov %r12, %rsi
	mov $DOORBELL, %eax
	syscall
next_op:
	cmp ORDER_RING_END(%r15), %ebx
	je ring
	mov %ebx, %ebp
	and $RING_OPS - 1, %ebp
	shl $RING_OP_SHIFT, %ebp
	lea CONTROL_RING(%r15, %rbp), %rbp
	inc %ebx
	mov 0(%rbp), %rax
	mov 8(%rbp), %rdi
	mov 16(%rbp), %rsi
	mov 24(%rbp), %rdx
	mov 32(%rbp), %r10
	mov 40(%rbp), %r8
	mov 48(%rbp), %r9
	syscall
	cmp $-MAX_ERRNO, %rax
	cmovae %rax, %r12
	jmp next_op

	.globl thread_entry
thread_entry:
	mov ORDER_SLOT(%r15), %rbx
	mov %rbx, %rdi
	mov ORDER_MEMFILE(%r15), %r8
	mov ORDER_OFFSET(%r15), %r9
	map_frames SLOT_BYTES, PROT_READ_WRITE
	lea ORDER_ALTSTACK(%r15), %rdi
	xor %esi, %esi
	host_call __NR_sigaltstack

	lea ORDER_ACTION(%r15), %rsi
	xor %edx, %edx
	mov $8, %r10d
	.irp signo, 4, 5, 7, 8, 11, 31, INTERRUPT_SIGNAL /* ILL, TRAP, BUS, FPE, SEGV, SYS */
	mov $\signo, %edi
	host_call __NR_rt_sigaction
	.endr

	/* Calls from anywhere but the last instruction of the set-up and the doorbell then raise
	 * SIGSYS before the filters run. That is cheaper, and covers calls that seccomp lets by. */
	mov $PR_SET_SYSCALL_USER_DISPATCH, %edi
	mov $PR_SYS_DISPATCH_ON, %esi
	lea 1f(%rip), %rdx
	mov $2f + 1 - 1f, %r10d
	xor %r8d, %r8d
	host_call __NR_prctl
1:	add_filter SECCOMP_FILTER_FLAG_NEW_LISTENER
	report

/* Sleeps until the sentry answers. Guest code can come here with any registers, so the sentry
 * checks %rdi before it hands the thread to another process, and what follows trusts only that. */
	.globl ring_doorbell
ring_doorbell:
	mov %rbx, %rdi
	mov $DOORBELL, %eax
	.globl doorbell_instruction
doorbell_instruction:
	syscall
2:	mov %rdi, %rbx
	jmp await_turn

give_up:
	report
die:
	mov $1, %edi
	mov $__NR_exit, %eax
	syscall
	ud2

	.section .note.GNU-stack, "", @progbits
