/* XSAVE images in standard form, for the platforms. */
#pragma once

#include "platform/base/base.h"

/* No image is larger. */
#define FPU_BYTES_MAX 4096

struct xsave_start {
	uint16_t control_word, status_word;
	uint8_t x87_status[20];
	uint32_t mxcsr, mxcsr_mask;
	uint8_t registers[480];
	uint64_t features;
	uint64_t must_be_zero[7];
};

/* Gives guests those of the host's features that are in `allowed`. False without FSGSBASE or XSAVE. */
MUST_USE bool fpu_init(uint64_t allowed);
void fpu_write_initial(void *image);
/* Whether XRSTOR takes it without a fault. */
bool fpu_is_valid(const void *image);
