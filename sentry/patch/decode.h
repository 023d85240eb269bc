/* Finds the length of an x86-64 instruction, and whether it can run from another address. */
#pragma once

#include "platform/base/cursor.h"

enum instruction_kind {
	INSTRUCTION_FIXED, /* not known to be movable */
	INSTRUCTION_PLAIN, /* falls through, and depends on its address only through `relative_at` */
	INSTRUCTION_BRANCH, /* a conditional jump with no prefix */
	INSTRUCTION_SYSCALL,
};

struct instruction {
	enum instruction_kind kind;
	uint8_t length;
	uint8_t relative_at; /* where its 32-bit distance from %rip lies, or 0 */
	uint8_t condition; /* of a branch */
	int32_t distance; /* of a branch, from the instruction's end */
};

/* Takes one instruction. False if it is cut short or unknown. */
MUST_USE bool decode_instruction(struct cursor *code, struct instruction *out);
