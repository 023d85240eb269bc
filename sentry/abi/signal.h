/* The guest's structures for signals. */
#pragma once

#include "sentry/guest.h"

#define ABI_SIG_DFL 0
#define ABI_SIG_IGN 1
#define ABI_SIGRTMIN 32
#define ABI_SA_EXPOSE_TAGBITS 0x800
#define ABI_SA_RESTORER 0x04000000
#define ABI_SS_AUTODISARM (1U << 31)
#define ABI_MINSIGSTKSZ 2048
#define ABI_USER_CS 0x33
#define ABI_USER_SS 0x2b

struct abi_sigaction {
	uint64_t handler, flags, restorer, mask;
};
_Static_assert(sizeof(struct abi_sigaction) == 32, "sigaction");
DEFINE_GPTR(sigaction, struct abi_sigaction)

struct abi_sigstack {
	uint64_t base;
	uint32_t flags, padding;
	uint64_t size;
};
_Static_assert(sizeof(struct abi_sigstack) == 24, "stack_t");
DEFINE_GPTR(sigstack, struct abi_sigstack)

struct abi_sigcontext {
	uint64_t general[18]; /* the start of struct regs */
	uint16_t cs, gs, fs, ss;
	uint64_t error, trap, old_mask, fault_addr;
	uint64_t fpu;
	uint64_t reserved[8];
};
_Static_assert(sizeof(struct abi_sigcontext) == 256, "sigcontext");

enum {
	ABI_UC_FP_XSTATE = 1,
	ABI_UC_SIGCONTEXT_SS = 2,
	ABI_UC_STRICT_RESTORE_SS = 4,
};

struct abi_ucontext {
	uint64_t flags, link;
	struct abi_sigstack stack;
	struct abi_sigcontext machine;
	uint64_t mask;
};
_Static_assert(sizeof(struct abi_ucontext) == 304, "ucontext");

/* What a handler finds at its stack pointer. */
struct abi_sigframe {
	uint64_t return_address;
	struct abi_ucontext context;
	struct abi_siginfo info;
};
_Static_assert(sizeof(struct abi_sigframe) == 440, "rt_sigframe");

#define ABI_XSTATE_MAGIC1 0x46505853
#define ABI_XSTATE_MAGIC2 0x46505845

/* The start of an XSAVE image in a frame. The second magic number follows the whole image. */
struct abi_xsave_head {
	uint16_t control, status, tags, opcode;
	uint64_t rip, rdp;
	uint32_t mxcsr, mxcsr_mask;
	uint8_t st[8][16], xmm[16][16];
	uint8_t reserved[48];
	struct abi_xsave_note {
		uint32_t magic1, extended_size;
		uint64_t features;
		uint32_t size, padding[7];
	} note;
	uint64_t present; /* the components that are not in their initial state */
	uint64_t header[7];
};
_Static_assert(sizeof(struct abi_xsave_head) == 576, "xsave");

struct abi_signalfd_siginfo {
	uint32_t signo;
	int32_t error, code;
	uint32_t pid, uid;
	int32_t fd;
	uint32_t timer, band, overrun, trap;
	int32_t status, integer;
	uint64_t pointer, user_ticks, system_ticks, addr;
	uint8_t padding[48];
};
_Static_assert(sizeof(struct abi_signalfd_siginfo) == 128, "signalfd_siginfo");
