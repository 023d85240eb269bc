/* Classic BPF, in the subset that seccomp allows. Programs come from the guest. */
#pragma once

#include "platform/base/base.h"

struct abi_bpf_instruction {
	uint16_t code;
	uint8_t if_true, if_false;
	uint32_t operand;
};
_Static_assert(sizeof(struct abi_bpf_instruction) == 8, "sock_filter");

/* What a program is asked about. */
struct abi_seccomp_data {
	uint32_t number, architecture;
	uint64_t address;
	uint64_t arguments[6];
};
_Static_assert(sizeof(struct abi_seccomp_data) == 64, "seccomp_data");

/* A valid program ends, stays inside its code and data, and reads no scratch word before writing it. */
bool bpf_is_valid(const struct abi_bpf_instruction *code, uint32_t count);
/* Runs a valid program. Sets `*saw_details` if it read more than the number and the architecture. */
uint32_t bpf_run(const struct abi_bpf_instruction *code, const struct abi_seccomp_data *data, bool *saw_details);
