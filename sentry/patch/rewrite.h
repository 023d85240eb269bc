/* Rewrites the system call sites in a copy of some code. It buys speed, never safety.
 *
 * One whole instruction before a `syscall` becomes a jump to a trampoline. That runs the instructions
 * from there to the call, loads %rcx as `syscall` would and jumps to the platform. All other bytes
 * stay, so no jump into the sequence can go wrong. Flags and the stack are left alone. */
#pragma once

#include "platform/base/cursor.h"

/* Trampolines lie this far above the start of their code, wherever that is mapped. */
#define TRAMPOLINE_DISTANCE 0x70000000

/* A guest that stops at `moved` is, as far as it can tell, at `original`. Both count from the code's start. */
struct origin {
	uint32_t moved, original;
};

struct rewrite {
	uint8_t *code;
	uint32_t length;
	struct cursor call_jump; /* see platform_call_jump() */

	uint8_t *trampolines;
	uint32_t trampolines_length, trampolines_capacity;
	struct origin *origins;
	uint32_t origin_count, origin_capacity;
	bool changed;
};

/* Patches the sites of one function, as far as it can be decoded and there is room. */
void rewrite_function(struct rewrite *rewrite, uint32_t start, uint32_t length);
