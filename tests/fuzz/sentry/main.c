/* libFuzzer's entry points. Each input gets a new sentry in a child process, which hands its coverage back:
 * a sentry boots once, and a refused snapshot ends it. */
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fuzz/sentry/harness.h"

#define HANG_SECONDS 30
#define FAILURES_PER_INPUT 40

extern uint8_t counters_begin[] __asm__("__start___sancov_cntrs");
extern uint8_t counters_end[] __asm__("__stop___sancov_cntrs");

static struct {
	struct run run;
	bool has_left;
	uint8_t counters[];
} * shared;
static bool sweeps, must_restore, keeps_going;
bool is_traced;

/* Plain memcpy() would be checked, and the counters lie between the red zones of globals. */
__attribute__((no_sanitize("address", "undefined", "coverage"))) static void copy_counters(volatile uint8_t *to,
											   const uint8_t *from)
{
	for (ptrdiff_t i = 0; i < counters_end - counters_begin; i++)
		if (from[i])
			to[i] = from[i];
}

/* What libFuzzer would note of comparisons dies with the child, and takes a quarter of its time. */
#define UNTRACED(name)                                                                                             \
	__attribute__((no_sanitize("address", "undefined", "coverage"))) void __wrap___sanitizer_cov_trace_##name( \
		void)                                                                                              \
	{                                                                                                          \
	}
UNTRACED(cmp4)
UNTRACED(cmp8)
UNTRACED(const_cmp4)
UNTRACED(const_cmp8)

static void leave(void)
{
	copy_counters(shared->counters, counters_begin);
	shared->has_left = true;
	_exit(EXIT_SUCCESS);
}

static void run_child(void)
{
	shared->has_left = false;
	pid_t child = fork();
	REQUIRE(child >= 0);
	if (child == 0) {
		/* It is for the parent to keep the input. */
		__sanitizer_set_death_callback(NULL);
		signal(SIGALRM, SIG_DFL);
		signal(SIGABRT, SIG_DFL);
		alarm(HANG_SECONDS);
		sandbox_run(&shared->run, leave);
	}
	int status;
	while (waitpid(child, &status, 0) < 0)
		REQUIRE(errno == EINTR);
	if (shared->has_left)
		return;
	fprintf(stderr, "the sentry %s (wait status %#x)\n", status == SIGALRM ? "hung" : "failed", status);
	if (shared->run.failing_allocation)
		fprintf(stderr, "to repeat it, start the input with: fail %lu\n", shared->run.failing_allocation);
	if (shared->run.restores)
		fprintf(stderr, "after the damage%.*s\n", (int)strcspn(shared->run.damage, ","), shared->run.damage);
	if (!keeps_going)
		abort();
	fprintf(stderr, "the input was:\n%s(end of the input)\n", shared->run.program);
}

static void run_once(const char *program, uint64_t failing_allocation)
{
	struct run *run = &shared->run;
	*run = (struct run){ program, failing_allocation, .state_fd = memfd_create("state", 0),
			     .pages_fd = memfd_create("pages", 0) };
	scratch_renew();
	run_child();
	run->restores = run->saved_before > 0;
	for (const char *next = run->damages; run->restores && next; next = strchr(next, ',')) {
		run->damage = next += *next == ',';
		run_child();
	}
	REQUIRE(!must_restore || (run->restores && !run->refused));
	close(run->state_fd);
	close(run->pages_fd);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	const char *target = getenv("FUZZ_TARGET") ?: "calls", *top = getenv("FUZZ_SOURCE");
	sweeps = strcmp(target, "sweep") == 0;
	must_restore = strcmp(target, "restore") == 0;
	required_step = strcmp(target, "snapshots") == 0 ? "snapshot" : strcmp(target, "faults") == 0 ? "fail" : NULL;
	required_count = strcmp(target, "faults") == 0 ? FAILURES_PER_INPUT : 1;
	keeps_going = getenv("FUZZ_KEEP_GOING");
	is_traced = getenv("FUZZ_TRACE");
	grammar_load(top ?: ".");
	/* This starts the symbolizer, which a child could not. */
	char unused[LINE_BYTES];
	__sanitizer_symbolize_pc(__builtin_return_address(0), "%f", unused, sizeof(unused));
	if (!scratch_create()) {
		perror("fuzz-sentry needs user, mount and network namespaces");
		_exit(EXIT_CANNOT_ISOLATE);
	}
	shared = mmap(NULL, sizeof(*shared) + (size_t)(counters_end - counters_begin), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(shared != MAP_FAILED);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char program[PROGRAM_BYTES];
	snprintf(program, sizeof(program), "%.*s", (int)size, size ? (const char *)data : "");
	memset(shared->counters, 0, (size_t)(counters_end - counters_begin));
	uint64_t failing_allocation = 0;
	do
		run_once(program, sweeps ? ++failing_allocation : 0);
	while (sweeps && shared->run.allocation_failed);
	if (sweeps)
		fprintf(stderr, "failed each of %lu allocations\n", failing_allocation - 1);
	copy_counters(counters_begin, shared->counters);
	return 0;
}
