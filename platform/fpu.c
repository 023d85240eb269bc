/* XSAVE images: their size on this processor, and which ones it accepts. */
#include "platform/fpu.h"

#include <cpuid.h>
#include <string.h>
#include <sys/auxv.h>

#include "platform/platform.h"

#define HWCAP2_HAS_FSGSBASE 2
#define XSAVE_LEAF 0xd
#define LEGACY_FEATURES 3
/* Tile state needs the host's permission, which guests are not given. */
#define AMX_FEATURES ((uint64_t)3 << 17)
#define INITIAL_CONTROL_WORD 0x37f
#define INITIAL_MXCSR 0x1f80
#define OLD_MXCSR_MASK 0xffbf

static uint64_t features;
static size_t size = sizeof(struct xsave_start);
static uint32_t mxcsr_mask;

bool fpu_init(uint64_t allowed)
{
	unsigned eax, ebx, ecx, edx;
	if (!(getauxval(AT_HWCAP2) & HWCAP2_HAS_FSGSBASE) || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
	    !(ecx & bit_OSXSAVE))
		return false;
	__asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
	features = ((uint64_t)edx << 32 | eax) & ~AMX_FEATURES & allowed;
	size = sizeof(struct xsave_start);
	for (uint64_t left = features & ~(uint64_t)LEGACY_FEATURES; left; left &= left - 1) {
		__cpuid_count(XSAVE_LEAF, __builtin_ctzll(left), eax, ebx, ecx, edx);
		size = max(size, (size_t)ebx + eax);
	}
	_Alignas(16) struct xsave_start own = { 0 };
	__asm__ volatile("fxsave64 %0" : "+m"(own));
	mxcsr_mask = own.mxcsr_mask ?: OLD_MXCSR_MASK;
	return size <= FPU_BYTES_MAX;
}

size_t platform_fpu_size(void)
{
	return size;
}

uint64_t platform_fpu_features(void)
{
	return features;
}

void fpu_write_initial(void *image)
{
	struct xsave_start start = { .control_word = INITIAL_CONTROL_WORD,
				     .mxcsr = INITIAL_MXCSR,
				     .mxcsr_mask = mxcsr_mask,
				     .features = LEGACY_FEATURES };
	memset(image, 0, size);
	memcpy(image, &start, sizeof(start));
}

bool fpu_is_valid(const void *image)
{
	struct xsave_start start;
	memcpy(&start, image, sizeof(start));
	uint64_t forbidden = (start.features & ~features) | (start.mxcsr & ~mxcsr_mask);
	for (size_t i = 0; i < ARRAY_SIZE(start.must_be_zero); i++)
		forbidden |= start.must_be_zero[i];
	return forbidden == 0;
}
