/* libFuzzer's entry points. The sentry is a child process, which hands its coverage back: a sentry boots once, and a
 * refused snapshot ends it. Since a new one costs several times as much as an input, long runs keep one for a while. */
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/lock.h"
#include "tests/fuzz/sentry/harness.h"

#define HANG_SECONDS 30
#define INPUTS_PER_SENTRY 200

/* Each input of a target has so many steps of one kind. */
static const struct {
	const char *name, *step;
	unsigned count;
	bool keeps_sentries;
} mutating_targets[] = {
	{ "calls", NULL, 0, true },
	{ "faults", "fail", 40, true },
	{ "overlaps", "overlap", 10, true },
	{ "snapshots", "snapshot", 1, false },
};

/* A build that only replays has none. */
extern uint8_t counters_begin[] __asm__("__start___sancov_cntrs") __attribute__((weak));
extern uint8_t counters_end[] __asm__("__stop___sancov_cntrs") __attribute__((weak));

static struct {
	struct run run;
	uint8_t counters[];
} * shared;
static int state_fd, pages_fd;
static pid_t child;
static int line_fd; /* between the two */
static bool keeps_sentries, mutates, sweeps_allocations, sweeps_host_calls, must_restore, keeps_going;
bool is_traced;

/* Freed memory is not used again before so much has gathered, and fresh pages are slow. */
const char *__asan_default_options(void)
{
	return "quarantine_size_mb=16:malloc_context_size=12:detect_leaks=0";
}

/* Plain memcpy() would be checked, and the counters lie between the red zones of globals. */
__attribute__((no_sanitize("address", "undefined", "coverage"))) static void move_counters(volatile uint8_t *to,
											   uint8_t *from)
{
	for (ptrdiff_t i = 0; i < counters_end - counters_begin; i++)
		if (from[i]) {
			to[i] = from[i];
			from[i] = 0;
		}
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

/* What the child and its parent say to each other. */
enum {
	GONE,
	GO_ON,
	RENEW,
	DONE
};

static void say(char word)
{
	send(line_fd, &word, 1, MSG_NOSIGNAL);
}

static char hear(void)
{
	char word = GONE;
	while (read(line_fd, &word, 1) < 0 && errno == EINTR)
		;
	return word;
}

void ask_for_renewal(void)
{
	say(RENEW);
	REQUIRE(UNLOCKED(hear()) == GO_ON);
}

void leave(void)
{
	bool stays = shared->run.may_stay;
	move_counters(shared->counters, counters_begin);
	alarm(0);
	say(DONE);
	if (!stays || UNLOCKED(hear()) != GO_ON)
		_exit(EXIT_SUCCESS);
	alarm(HANG_SECONDS);
}

static void start_child(void)
{
	int ends[2];
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && (child = fork()) >= 0);
	line_fd = ends[child == 0];
	close(ends[child != 0]);
	if (child > 0)
		return;
	/* It is for the parent to keep the input. */
	__sanitizer_set_death_callback(NULL);
	signal(SIGALRM, SIG_DFL);
	signal(SIGABRT, SIG_DFL);
	alarm(HANG_SECONDS);
	sandbox_run(&shared->run);
}

static void run_child(void)
{
	if (child)
		say(GO_ON);
	else
		start_child();
	char word;
	for (; (word = hear()) == RENEW; say(GO_ON))
		scratch_renew();
	if (word == DONE && shared->run.may_stay)
		return;
	int status;
	while (waitpid(child, &status, 0) < 0)
		REQUIRE(errno == EINTR);
	close(line_fd);
	child = 0;
	if (word == DONE && status == 0)
		return;
	fprintf(stderr, "the sentry %s (wait status %#x)\n", status == SIGALRM ? "hung" : "failed", status);
	if (shared->run.failing_number)
		fprintf(stderr, "to repeat it, start the input with: %s %lu\n",
			shared->run.failing_kind == HOST_CALL ? "fail-host" : "fail", shared->run.failing_number);
	if (shared->run.restores)
		fprintf(stderr, "after the damage%.*s\n", (int)strcspn(shared->run.damage, ","), shared->run.damage);
	if (!keeps_going)
		abort();
	fprintf(stderr, "the input was:\n%s(end of the input)\n", shared->run.program);
}

static void run_once(const char *program, enum failure_kind kind, uint64_t failing_number)
{
	static unsigned inputs;
	struct run *run = &shared->run;
	scratch_renew();
	*run = (struct run){ .failing_kind = kind,
			     .failing_number = failing_number,
			     .state_fd = state_fd,
			     .pages_fd = pages_fd,
			     .ends_long_calls = mutates,
			     .may_stay = keeps_sentries && ++inputs % INPUTS_PER_SENTRY != 0 };
	snprintf(run->program, sizeof(run->program), "%s", program);
	run_child();
	run->restores = run->saved_before > 0;
	for (const char *next = run->damages; run->restores && next; next = strchr(next, ',')) {
		run->damage = next += *next == ',';
		run_child();
	}
	REQUIRE(!must_restore || (run->restores && !run->refused));
	REQUIRE(ftruncate(state_fd, 0) == 0 && lseek(state_fd, 0, SEEK_SET) == 0);
	REQUIRE(ftruncate(pages_fd, 0) == 0 && lseek(pages_fd, 0, SEEK_SET) == 0);
}

static void sweep(const char *program, enum failure_kind kind)
{
	uint64_t number = 0;
	do
		run_once(program, kind, ++number);
	while (shared->run.has_failed);
	fprintf(stderr, "failed each of %lu %s\n", number - 1, kind == HOST_CALL ? "host calls" : "allocations");
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	const char *target = getenv("FUZZ_TARGET") ?: "replay", *top = getenv("FUZZ_SOURCE");
	sweeps_allocations = strcmp(target, "sweep") == 0;
	sweeps_host_calls = strcmp(target, "host-sweep") == 0;
	must_restore = strcmp(target, "restore") == 0;
	for (size_t i = 0; i < ARRAY_SIZE(mutating_targets); i++)
		if (strcmp(target, mutating_targets[i].name) == 0) {
			mutates = true;
			keeps_sentries = mutating_targets[i].keeps_sentries;
			required_step = mutating_targets[i].step;
			required_count = mutating_targets[i].count;
		}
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
	state_fd = memfd_create("state", 0);
	pages_fd = memfd_create("pages", 0);
	REQUIRE(shared != MAP_FAILED && state_fd >= 0 && pages_fd >= 0);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char program[PROGRAM_BYTES];
	snprintf(program, sizeof(program), "%.*s", (int)size, size ? (const char *)data : "");
	if (sweeps_allocations || sweeps_host_calls)
		sweep(program, sweeps_host_calls ? HOST_CALL : ALLOCATION);
	else
		run_once(program, ALLOCATION, 0);
	move_counters(counters_begin, shared->counters);
	return 0;
}
