/* A sentry can open no file for its counts, and is killed rather than asked to exit. So the cli opens one, and the
 * sentry maps it and closes it before main(). All walls stay as they are. */
#pragma once

#define COUNTS_FD 999

/* A program that defines this starts without the profiling runtime's own file. */
extern int no_usual_profile __asm__("__llvm_profile_runtime");
