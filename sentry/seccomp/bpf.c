/* Checks and interprets classic BPF. Jumps only go forward, so one pass checks every path. */
#include "sentry/seccomp/bpf.h"

#include <linux/filter.h>
#include <string.h>

#define WORD_BITS 32
#define LOAD_DATA (BPF_LD | BPF_W | BPF_ABS)
#define LOAD_SCRATCH (BPF_LD | BPF_MEM)
#define LOAD_SCRATCH_TO_INDEX (BPF_LDX | BPF_MEM)
#define JUMP (BPF_JMP | BPF_JA)

static bool arithmetic_is_valid(const struct abi_bpf_instruction *step)
{
	bool constant = BPF_SRC(step->code) == BPF_K;
	switch (BPF_OP(step->code)) {
	case BPF_ADD:
	case BPF_SUB:
	case BPF_MUL:
	case BPF_AND:
	case BPF_OR:
	case BPF_XOR:
		return true;
	case BPF_DIV:
		return !constant || step->operand != 0;
	case BPF_LSH:
	case BPF_RSH:
		return !constant || step->operand < WORD_BITS;
	default:
		return constant && BPF_OP(step->code) == BPF_NEG;
	}
}

/* `left` instructions follow this one. */
static bool step_is_valid(const struct abi_bpf_instruction *step, uint32_t left)
{
	switch (step->code) {
	case LOAD_DATA:
		return step->operand < sizeof(struct abi_seccomp_data) && step->operand % sizeof(uint32_t) == 0;
	case LOAD_SCRATCH:
	case LOAD_SCRATCH_TO_INDEX:
	case BPF_ST:
	case BPF_STX:
		return step->operand < BPF_MEMWORDS;
	case JUMP:
		return step->operand < left;
	case BPF_LD | BPF_IMM:
	case BPF_LDX | BPF_IMM:
	case BPF_LD | BPF_LEN:
	case BPF_LDX | BPF_LEN:
	case BPF_MISC | BPF_TAX:
	case BPF_MISC | BPF_TXA:
	case BPF_RET | BPF_K:
	case BPF_RET | BPF_A:
		return true;
	default:
		break;
	}
	if (step->code > UINT8_MAX)
		return false;
	if (BPF_CLASS(step->code) == BPF_ALU)
		return arithmetic_is_valid(step);
	return BPF_CLASS(step->code) == BPF_JMP && BPF_OP(step->code) != BPF_JA && BPF_OP(step->code) <= BPF_JSET &&
	       step->if_true < left && step->if_false < left;
}

bool bpf_is_valid(const struct abi_bpf_instruction *code, uint32_t count)
{
	if (count == 0 || count > BPF_MAXINSNS || BPF_CLASS(code[count - 1].code) != BPF_RET)
		return false;
	/* For each instruction, the scratch words that some path to it has not written. */
	uint16_t unwritten[BPF_MAXINSNS + 1] = { UINT16_MAX };
	for (uint32_t i = 0; i < count; i++) {
		const struct abi_bpf_instruction *step = &code[i];
		if (!step_is_valid(step, count - i - 1))
			return false;
		uint16_t words = unwritten[i], *next = &unwritten[i + 1];
		if ((step->code == LOAD_SCRATCH || step->code == LOAD_SCRATCH_TO_INDEX) && (words >> step->operand & 1))
			return false;
		if (step->code == BPF_ST || step->code == BPF_STX)
			words &= ~(1u << step->operand);
		if (step->code == JUMP) {
			next[step->operand] |= words;
		} else if (BPF_CLASS(step->code) == BPF_JMP) {
			next[step->if_true] |= words;
			next[step->if_false] |= words;
		} else {
			*next |= words;
		}
	}
	return true;
}

static uint32_t calculate(uint16_t code, uint32_t left, uint32_t right)
{
	switch (BPF_OP(code)) {
	case BPF_ADD:
		return left + right;
	case BPF_SUB:
		return left - right;
	case BPF_MUL:
		return left * right;
	case BPF_DIV:
		return left / right;
	case BPF_AND:
		return left & right;
	case BPF_OR:
		return left | right;
	case BPF_XOR:
		return left ^ right;
	case BPF_LSH:
		return left << right % WORD_BITS;
	case BPF_RSH:
		return left >> right % WORD_BITS;
	default:
		return -left;
	}
}

static uint32_t jump_distance(const struct abi_bpf_instruction *step, uint32_t left, uint32_t right)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return left == right ? step->if_true : step->if_false;
	case BPF_JGT:
		return left > right ? step->if_true : step->if_false;
	case BPF_JGE:
		return left >= right ? step->if_true : step->if_false;
	case BPF_JSET:
		return left & right ? step->if_true : step->if_false;
	default:
		return step->operand;
	}
}

static uint32_t load(const struct abi_bpf_instruction *step, const struct abi_seccomp_data *data,
		     const uint32_t *scratch, bool *saw_details)
{
	uint32_t word;
	switch (BPF_MODE(step->code)) {
	case BPF_ABS:
		*saw_details |= step->operand >= offsetof(struct abi_seccomp_data, address);
		memcpy(&word, (const uint8_t *)data + step->operand, sizeof(word));
		return word;
	case BPF_MEM:
		return scratch[step->operand];
	case BPF_LEN:
		return sizeof(*data);
	default:
		return step->operand;
	}
}

uint32_t bpf_run(const struct abi_bpf_instruction *code, const struct abi_seccomp_data *data, bool *saw_details)
{
	uint32_t value = 0, index = 0, scratch[BPF_MEMWORDS] = { 0 };
	for (const struct abi_bpf_instruction *step = code;; step++) {
		uint32_t source = BPF_SRC(step->code) == BPF_X ? index : step->operand;
		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
			value = load(step, data, scratch, saw_details);
			break;
		case BPF_LDX:
			index = load(step, data, scratch, saw_details);
			break;
		case BPF_ST:
			scratch[step->operand] = value;
			break;
		case BPF_STX:
			scratch[step->operand] = index;
			break;
		case BPF_ALU:
			if (BPF_OP(step->code) == BPF_DIV && source == 0)
				return 0;
			value = calculate(step->code, value, source);
			break;
		case BPF_JMP:
			step += jump_distance(step, value, source);
			break;
		case BPF_RET:
			return BPF_RVAL(step->code) == BPF_A ? value : step->operand;
		default:
			value = index = BPF_MISCOP(step->code) == BPF_TAX ? value : index;
		}
	}
}
