/* The vDSO, through which guests read the clocks without a call. */
#pragma once

#include "sentry/mm/mm.h"

/* Maps it with its data page, and gives the address for AT_SYSINFO_EHDR. */
MUST_USE int vdso_map(struct mm *mm, uint64_t *base);

/* The vDSO's getcpu() gives the host's processor modulo the sandbox's count. Call this once a task's
 * affinity leaves out any processor, and it makes the system call from then on. */
void vdso_stop_answering_getcpu(void);

/* The data page and then the code, borrowed. NULL until they are first needed. */
struct pageset *vdso_pages(void);
