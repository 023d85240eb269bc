/* Moves the sentry's counters into the file that the cli has opened. */
#include <stdio.h>
#include <stdlib.h>

#include "platform/base/base.h"
#include "tests/coverage/counts.h"

int no_usual_profile;

void profile_set_page_size(unsigned bytes) __asm__("__llvm_profile_set_page_size");
void profile_enable_mapping(void) __asm__("__llvm_profile_enable_continuous_mode");
int profile_set_file(FILE *file, int merges) __asm__("__llvm_profile_set_file_object");

__attribute__((constructor)) static void map_counters(void)
{
	FILE *file = fdopen(COUNTS_FD, "r+");
	if (!file)
		return;
	profile_set_page_size(PAGE_BYTES);
	profile_enable_mapping();
	if (profile_set_file(file, true) != 0)
		abort();
	fclose(file);
}
