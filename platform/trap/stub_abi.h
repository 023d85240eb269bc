/* The memory that the sentry shares with a stub, for C and for the stub's assembly.
 *
 * A stub is the host address space of one guest address space. Above GUEST_TOP it has:
 *   code      read and execute
 *   control   read only: the cloner's order and the mapper's ring
 *   mailbox   writable, so all in it is a hint
 *   slots     writable, one for each guest thread */
#pragma once

#include "platform/entry.h"

#define STUB_CODE 0x7fff00000000
#define STUB_CODE_BYTES 0x2000
#define STUB_CONTROL (STUB_CODE + 0x10000)
#define STUB_CONTROL_BYTES 0x5000
#define STUB_MAILBOX (STUB_CODE + 0x20000)
#define STUB_MAILBOX_BYTES 0x1000
#define STUB_SLOTS (STUB_CODE + 0x100000)
#define STUB_USER_END 0x7ffffffff000
/* Where the spawner's code lies while it unmaps the sentry. */
#define STUB_BOOTSTRAP 0x10000000

/* The filters turn it into a user notification. It is epoll_wait_old, which Linux has never implemented but the
 * container engines' profiles allow. They answer an unknown number with an errno, which outranks a notification. */
#define DOORBELL 215
#define INTERRUPT_SIGNAL 10

#define ORDER_TICKET 0
#define ORDER_RING_END 4
#define ORDER_CLONE_FLAGS 8
#define ORDER_ENTRY 16
#define ORDER_PARENT 24
#define ORDER_MEMFILE 32
#define ORDER_OFFSET 40
#define ORDER_SLOT 48
#define ORDER_FILTER 56
#define ORDER_ALTSTACK 72
#define ORDER_ACTION 96
#define CONTROL_RING 0x1000
#define RING_OPS 256
#define RING_OP_SHIFT 6

#define MAILBOX_PIDFD 0
#define MAILBOX_RESULT 4
#define MAILBOX_DONE 8

#define COMMAND_RESUME 0
#define COMMAND_SAVE_FPU 1

/* An event is a host signal's number, or one of these. */
#define EVENT_CALL 0
#define EVENT_TRAPPED_CALL 0x100

#define SLOT_TURN 0
#define SLOT_SPIN 4
#define SLOT_COMMAND 8
#define SLOT_INTERRUPT 12
#define SLOT_EVENT 16
#define SLOT_CPU 20
#define SLOT_FPU_AT 24
#define SLOT_REGS 32
#define SLOT_FAULT_CODE 192
#define SLOT_FAULT_ADDR 200
#define SLOT_FAULT_ERROR 208
#define SLOT_FAULT_TRAP 216
#define SLOT_IN_PLACE 256
#define SLOT_SELF 304
#define SLOT_CALL_ENTRY 312
#define SLOT_FPU_FEATURES 320
#define SLOT_FPU 0x1000
#define SLOT_STACK 0x2000
#define SLOT_BYTES 0x8000

/* How long a guest thread spins for an answer. */
#define GUEST_SPIN_CYCLES 400000

#ifndef __ASSEMBLER__

#include <linux/filter.h>

#include "platform/fpu.h"
#include "platform/offers.h"

#define STUB_FILTER_MAX 256

/* What the cloner, or the spawner, is to make next. The new task reads it too. */
struct order {
	uint32_t ticket; /* a new value starts the order */
	uint32_t ring_end; /* for the mapper: how many ops were ever queued */
	uint64_t clone_flags;
	uint64_t entry; /* where the new task starts */
	uint64_t parent; /* the sentry's pid */
	uint64_t memfile, offset; /* of the new stub's control, or of the new thread's slot */
	uint64_t slot;
	struct {
		uint64_t length, code;
	} filter;
	struct {
		uint64_t base, flags, size;
	} altstack;
	struct {
		uint64_t handler, flags, restorer, mask;
	} action;
	struct sock_filter filter_code[STUB_FILTER_MAX];
};

struct ring_op {
	uint64_t number, arguments[6], padding;
};

struct control {
	struct order order;
	_Alignas(CONTROL_RING) struct ring_op ring[RING_OPS];
};

struct mailbox {
	int32_t pidfd;
	int32_t result; /* the new task's listener, or -errno */
	uint32_t done;
};

/* The guest can change any of it at any moment. */
struct slot {
	uint32_t turn;
	uint32_t spin; /* the sentry is on a core of its own and will answer soon */
	uint32_t command;
	uint32_t interrupt; /* stop rather than resume */
	uint32_t event;
	uint32_t cpu; /* where the guest thread last ran */
	uint64_t fpu_at; /* the address of the saved extended state; 0 while it is in the registers */
	struct regs regs;
	int64_t fault_code;
	uint64_t fault_addr, fault_error, fault_trap;
	_Alignas(64) struct in_place in_place;
	uint64_t self, call_entry, fpu_features;
	_Alignas(64) struct offers offers;
	_Alignas(SLOT_FPU) uint8_t fpu[FPU_BYTES_MAX];
	uint8_t stack[SLOT_BYTES - SLOT_STACK];
};

/* In the stub. If it has an answer to the call in the registers, that replaces the number. */
bool answer_from_offers(struct slot *slot);

#define STUB_ABI_FIELD(type, field, offset) _Static_assert(offsetof(struct type, field) == (offset), #field)
STUB_ABI_FIELD(order, ring_end, ORDER_RING_END);
STUB_ABI_FIELD(order, slot, ORDER_SLOT);
STUB_ABI_FIELD(order, altstack, ORDER_ALTSTACK);
STUB_ABI_FIELD(order, action, ORDER_ACTION);
STUB_ABI_FIELD(control, ring, CONTROL_RING);
STUB_ABI_FIELD(slot, regs, SLOT_REGS);
STUB_ABI_FIELD(slot, fault_code, SLOT_FAULT_CODE);
STUB_ABI_FIELD(slot, in_place, SLOT_IN_PLACE);
STUB_ABI_FIELD(slot, self, SLOT_SELF);
_Static_assert(sizeof(struct ring_op) == 1 << RING_OP_SHIFT, "ring op");
_Static_assert(sizeof(struct control) == STUB_CONTROL_BYTES, "control");
_Static_assert(sizeof(struct slot) == SLOT_BYTES, "slot");
_Static_assert(STUB_CODE == GUEST_TOP, "the stub lies just above the guest");

#endif
