/* The decoder, and the rewriting of call sites. */
#include <stdlib.h>

#include "sentry/patch/decode.h"
#include "sentry/patch/rewrite.h"
#include "tests/unit/unit.h"

#define BYTES(text) ((struct cursor){ (const uint8_t *)(text), sizeof(text) - 1 })
#define CALL_JUMP "\xff\xe7"

static uint8_t code[256], trampolines[1024];
static struct origin origins[128];

static struct rewrite rewritten(struct cursor function)
{
	struct rewrite rewrite = { .code = memmove(code, function.pos, function.left),
				   .length = (uint32_t)function.left,
				   .call_jump = BYTES(CALL_JUMP),
				   .trampolines = trampolines,
				   .trampolines_capacity = sizeof(trampolines),
				   .origins = origins,
				   .origin_capacity = ARRAY_SIZE(origins) };
	rewrite_function(&rewrite, 0, rewrite.length);
	return rewrite;
}

/* Where the instruction that ends at `end` with a 32-bit distance points, counted from the code. */
static int64_t target(const uint8_t *bytes, int64_t base, size_t end)
{
	int32_t distance;
	memcpy(&distance, bytes + end - sizeof(distance), sizeof(distance));
	return base + (int64_t)end + distance;
}

UNIT_TEST(instructions_have_their_lengths_and_none_is_taken_in_part)
{
	const struct cursor samples[] = {
		BYTES("\xc3"), /* ret */
		BYTES("\xf3\x0f\x1e\xfa"), /* endbr64 */
		BYTES("\x48\xb8\x01\x02\x03\x04\x05\x06\x07\x08"), /* movabs */
		BYTES("\x66\xc7\x44\x24\x08\x01\x02"), /* movw $imm, 8(%rsp) */
		BYTES("\x64\x48\x8b\x04\x25\x28\x00\x00\x00"), /* mov %fs:0x28, %rax */
		BYTES("\xf7\xc7\x01\x02\x03\x04"), /* test $imm, %edi */
		BYTES("\xf7\xd8"), /* neg %eax */
		BYTES("\x66\x0f\x3a\x0f\xc1\x08"), /* palignr */
		BYTES("\xc5\xf8\x77"), /* vzeroupper */
		BYTES("\xc4\xe2\x7d\x78\xc0"), /* vpbroadcastb */
		BYTES("\x62\xe1\xfe\x28\x6f\x47\x01"), /* vmovdqu64 32(%rdi), %ymm16 */
	};
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		struct cursor whole = samples[i], cut = { whole.pos, whole.left - 1 };
		struct instruction instruction;
		ck_assert_msg(decode_instruction(&whole, &instruction) && whole.left == 0, "sample %zu", i);
		ck_assert(!decode_instruction(&cut, &instruction));
	}
}

UNIT_TEST(a_short_setup_moves_with_its_relative_operand_and_branch)
{
	/* cmpb $0, 0x100(%rip); je +0x17; xor %eax, %eax; syscall; ret */
	struct rewrite rewrite = rewritten(BYTES("\x80\x3d\x00\x01\x00\x00\x00\x74\x17\x31\xc0\x0f\x05\xc3"));
	ck_assert(code[0] == 0xe9 && target(code, 0, 5) == TRAMPOLINE_DISTANCE);
	ck_assert_mem_eq(code + 7, "\x74\x17\x31\xc0\x0f\x05\xc3", 7);
	ck_assert_int_eq(target(trampolines, TRAMPOLINE_DISTANCE + 1, 6), 7 + 0x100);
	ck_assert_int_eq(target(trampolines, TRAMPOLINE_DISTANCE, 13), 9 + 0x17);
	ck_assert_int_eq(target(trampolines, TRAMPOLINE_DISTANCE, 22), 13);
	ck_assert_mem_eq(trampolines + 22, CALL_JUMP, 2);
	static const uint32_t originals[] = { 0, 7, 9, 11, 11 };
	ck_assert_uint_eq(rewrite.origin_count, ARRAY_SIZE(originals));
	for (size_t i = 0; i < ARRAY_SIZE(originals); i++)
		ck_assert_uint_eq(origins[i].original, originals[i]);
}

UNIT_TEST(a_site_with_only_short_instructions_goes_through_padding)
{
	/* mov %rbx, %rdi; syscall; ret; padding */
	rewritten(BYTES("\x48\x89\xdf\x0f\x05\xc3\xcc\xcc\xcc\xcc\xcc"));
	ck_assert_mem_eq(code, "\xeb\x04\xdf\x0f\x05\xc3\xe9", 7);
	ck_assert_int_eq(target(code, 0, 11), TRAMPOLINE_DISTANCE);
}

UNIT_TEST(doubtful_sites_keep_trapping)
{
	ck_assert(!rewritten(BYTES("\xb8\x01\x00\x00\x00\xb8\x0f\x05\x00\x00\xc3")).changed); /* in an operand */
	ck_assert(!rewritten(BYTES("\xe8\x00\x00\x00\x00\x0f\x05\xc3")).changed); /* after a call */
	ck_assert(!rewritten(BYTES("\x06\xb8\x01\x00\x00\x00\x0f\x05")).changed); /* after undecodable bytes */
	ck_assert(!rewritten(BYTES("\x31\xc0\x0f\x05\xc3\x90")).changed); /* with no room */
}

UNIT_TEST(random_code_stays_within_the_buffers)
{
	unsigned seed = 1, changed = 0;
	for (int round = 0; round < 20000; round++) {
		for (size_t i = 0; i < sizeof(code); i++)
			code[i] = (uint8_t)rand_r(&seed);
		for (int i = 0; i < 20; i++)
			memcpy(code + rand_r(&seed) % (sizeof(code) - 1), (const uint8_t[]){ 0x0f, 0x05 }, 2);
		struct rewrite rewrite = rewritten((struct cursor){ code, sizeof(code) });
		ck_assert(rewrite.trampolines_length <= sizeof(trampolines));
		changed += rewrite.changed;
	}
	ck_assert_uint_gt(changed, 0);
}
