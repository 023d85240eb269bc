/* What the sentry shares with the shim, for C and for the shim's assembly.
 *
 * Every vCPU has these four pages at the top of its address space, for ring 0 only:
 *   code         read and execute
 *   descriptors  read only: the GDT, the TSS and the IDT
 *   slot         two pages of its own, with the shim's stacks
 * Nothing else is mapped there: no page table, and none of the sentry's memory. */
#pragma once

#include "platform/entry.h"

#define SHIM_CODE 0xffffff8000000000
#define SHIM_DESCRIPTORS (SHIM_CODE + 0x1000)
#define SHIM_SLOT (SHIM_CODE + 0x2000)
#define SHIM_GUEST_TOP 0x7fff00000000

#define KERNEL_CS 0x10
#define KERNEL_SS 0x18

/* Why the guest stopped: one of the processor's exceptions, or one of the last four. */
#define VECTOR_DEBUG 1
#define VECTOR_PAGE_FAULT 14
#define VECTOR_KICK 32
#define VECTOR_FOREIGN_CALL 0x80
#define VECTOR_CALL 0x100
#define VECTOR_BROKEN 0x101 /* the shim itself faulted */
/* The entries of the vectors up to VECTOR_KICK lie this far apart. */
#define VECTOR_SPACING 16

#define SHIM_TURN 0
#define SHIM_SPIN 4
#define SHIM_INTERRUPT 8
#define SHIM_FLUSH 12
#define SHIM_LOAD_FPU 16
#define SHIM_BY_SYSRET 20
#define SHIM_VECTOR 24
#define SHIM_ERROR 32
#define SHIM_FAULT_ADDR 40
#define SHIM_REGS 48
#define SHIM_IN_PLACE 256
#define SHIM_FPU_FEATURES 304
#define SHIM_SPIN_CYCLES 312
#define SHIM_NUMBER 316
#define SHIM_DEBUG_STACK_END 0x800
#define SHIM_STACK_END 0x1000
#define SHIM_FPU 0x1000

#ifndef __ASSEMBLER__

#include "platform/fpu.h"

/* Guest code cannot reach it, so only the values of the registers and of the mask are hostile. */
struct shim_slot {
	uint32_t turn;
	uint32_t spin; /* the sentry polls from another core, so wait for it without an exit */
	uint32_t interrupt; /* stop rather than resume */
	uint32_t flush, load_fpu; /* to do before anything else; the shim clears them */
	uint32_t by_sysret;
	uint64_t vector, error, fault_addr;
	struct regs regs;
	_Alignas(64) struct in_place in_place;
	uint64_t fpu_features;
	uint32_t spin_cycles;
	uint32_t number; /* of the vCPU, for rdtscp and rdpid */
	_Alignas(SHIM_FPU) uint8_t fpu[FPU_BYTES_MAX];
};

#define SHIM_ABI_FIELD(field, offset) _Static_assert(offsetof(struct shim_slot, field) == (offset), #field)
SHIM_ABI_FIELD(by_sysret, SHIM_BY_SYSRET);
SHIM_ABI_FIELD(regs, SHIM_REGS);
SHIM_ABI_FIELD(in_place, SHIM_IN_PLACE);
SHIM_ABI_FIELD(number, SHIM_NUMBER);
SHIM_ABI_FIELD(fpu, SHIM_FPU);
_Static_assert(SHIM_GUEST_TOP == GUEST_TOP, "the shim checks pointers against it");

#endif
