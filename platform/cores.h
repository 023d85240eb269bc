/* What the sentry knows of the host's cores: how many the sandbox wants, which ones its guests are on, and whether
 * other work is in the way. It all steers speed only, so it needs no lock and a lost update does no harm. */
#pragma once

#include "platform/base/clock.h"

#define CPU_UNKNOWN UINT32_MAX

void cores_init(unsigned count);
uint32_t this_cpu(void);

/* Counts contexts that start or stop wanting a processor. Call it on the context's own thread. */
void cores_count_runnable(int change);
/* Counts threads that start or stop spinning. */
void cores_count_spinning(int change);
/* Whether each of those has a core, and so many more are left. */
bool cores_are_free(int spare);

void cores_leave(uint32_t cpu);
/* Call as a guest resumes on this core. Leaves it if another guest keeps coming here while a core is free. */
void cores_spread(nanos now);

/* Spinning beside other load loses whole time slices. It is banned for a while once this thread has lost more than it
 * has saved. */
bool cores_allow_spinning(nanos now);
void cores_note_saving(nanos saving);
void cores_note_loss(nanos loss, nanos now);
