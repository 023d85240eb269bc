/* Looks into a space from outside. Unlike a guest copy, this populates nothing and grows no stack, so the guest cannot
 * tell, and it works at the memory limit. Both reads may block. */
#pragma once

#include "sentry/mm/mm.h"

/* Reads from one page, whatever its protection. Returns the count, or -EFAULT. */
MUST_USE int64_t mm_peek(struct mm *mm, uint64_t addr, void *to, size_t length);
/* Reads any part of the file that is mapped at `addr`. Returns the count, or -EFAULT if there is none. */
MUST_USE int64_t mm_peek_file(struct mm *mm, uint64_t addr, uint64_t offset, void *to, size_t length);
/* That file's size, or 0. */
uint64_t mm_peek_file_size(struct mm *mm, uint64_t addr);
