/* Runs a sandbox on each platform. To time one, `kordon` runs itself in there, since it needs no library. */
#include "cli/doctor_platforms.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/globals.h"
#include "cli/launch.h"
#include "cli/platform.h"
#include "platform/base/host.h"

#define TIME_FOR_EACH (200 * MILLISECOND)
#define ROUNDS_PER_LOOK 8
/* Too large to be filled before it is touched. */
#define FAULTING_BYTES MIB
#define SELF_IN_SANDBOX "/tmp/kordon"

static int to_echo, from_echo;

static void make_call(void)
{
	host_call(getppid);
}

static void take_fault(void)
{
	volatile char *memory = mmap(NULL, FAULTING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	must(memory == MAP_FAILED ? -1 : 0, "map memory");
	*memory = 1;
	munmap((void *)memory, FAULTING_BYTES);
}

static void switch_spaces(void)
{
	char byte = 0;
	must(write(to_echo, &byte, 1), "write to a pipe");
	must(read(from_echo, &byte, 1), "read a pipe");
}

static void fork_and_wait(void)
{
	int pid = must(fork(), "start a process");
	if (pid == 0)
		_exit(EXIT_SUCCESS);
	reap_child(pid);
}

static const struct operation {
	const char *name;
	void (*perform)(void);
} operations[] = {
	{ "system call", make_call },
	{ "map, fault, unmap", take_fault },
	{ "round trip by pipe", switch_spaces },
	{ "fork, exit, wait", fork_and_wait },
};

#define OPERATIONS ARRAY_SIZE(operations)

static struct trial {
	bool works;
	double start; /* all in microseconds */
	double times[OPERATIONS];
} trials[PLATFORM_KINDS];

static void start_echo(void)
{
	int there[2], back[2];
	must(pipe(there), "create a pipe");
	must(pipe(back), "create a pipe");
	if (must(fork(), "start a process") == 0) {
		close(there[1]);
		for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
			;
		_exit(EXIT_SUCCESS);
	}
	to_echo = there[1];
	from_echo = back[0];
}

static double time_operation(const struct operation *operation)
{
	operation->perform();
	nanos start = host_monotonic(), spent = 0;
	uint64_t rounds = 0;
	while (spent < TIME_FOR_EACH) {
		for (uint64_t end = rounds + rounds / ROUNDS_PER_LOOK + 1; rounds < end; rounds++)
			operation->perform();
		spent = host_monotonic() - start;
	}
	return (double)spent / MICROSECOND / (double)rounds;
}

void doctor_time_calls(void)
{
	start_echo();
	for (size_t i = 0; i < OPERATIONS; i++)
		printf("%.3f%c", time_operation(&operations[i]), i + 1 < OPERATIONS ? ' ' : '\n');
}

/* Runs `kordon do`, and gives the first line that it printed on either stream. */
static bool run_sandbox(enum platform_kind kind, char **argv, int argc, char line[REPORT_TEXT_SIZE])
{
	FILE *output = fdopen(must(memfd_create("kordon-doctor", MFD_CLOEXEC), "create a file"), "r");
	must(output ? 0 : -1, "create a file");
	fflush(stdout);
	int pid = must(fork(), "start a process");
	if (pid == 0) {
		globals.platform = platforms[kind].name;
		close(STDIN_FILENO);
		must(open("/", O_PATH), "open /");
		dup2(fileno(output), STDOUT_FILENO);
		dup2(fileno(output), STDERR_FILENO);
		exit(do_command(argc, argv));
	}
	bool works = reap_child(pid) == 0;
	rewind(output);
	if (!fgets(line, REPORT_TEXT_SIZE, output))
		line[0] = '\0';
	line[strcspn(line, "\n")] = '\0';
	fclose(output);
	return works;
}

/* Without the words that name the platform again, and without the advice to use another. */
static const char *cause_in(const char *error)
{
	const char *intro = strstr(error, " platform: "), *advice = strstr(error, "; use --platform");
	const char *cause = intro ? intro + strlen(" platform: ") : strchrnul(error, ' ');
	cause += strspn(cause, " ");
	return printable(cause, advice && advice > cause ? (size_t)(advice - cause) : strlen(cause));
}

bool doctor_try_platforms(void)
{
	puts("Platforms");
	for (enum platform_kind kind = 0; kind < PLATFORM_KINDS; kind++) {
		char line[REPORT_TEXT_SIZE], *argv[] = { "do", "true", NULL };
		nanos start = host_monotonic();
		trials[kind].works = run_sandbox(kind, argv, ARRAY_SIZE(argv) - 1, line);
		trials[kind].start = (double)(host_monotonic() - start) / MICROSECOND;
		doctor_print_row(platforms[kind].name, trials[kind].works, trials[kind].works ? "" : cause_in(line));
	}
	enum platform_kind chosen = platform_choose();
	const struct trial *trial = &trials[chosen];
	printf("  %-24s%s: %s\nSandbox\n", "chosen platform", platforms[chosen].name, platform_explain_choice());
	doctor_print_row("kordon do true", trial->works,
			 trial->works ? format_string("%.1f ms", trial->start / 1000) : "");
	return trial->works;
}

static void time_platform(enum platform_kind kind)
{
	char *self = realpath("/proc/self/exe", NULL), line[REPORT_TEXT_SIZE], *next = line;
	must(self ? 0 : -1, "find Kordon's own program in /proc");
	char *argv[] = {
		"do",		"-v", format_string("%s:" SELF_IN_SANDBOX ":ro", self), SELF_IN_SANDBOX, "doctor",
		"--time-calls", NULL
	};
	bool timed = run_sandbox(kind, argv, ARRAY_SIZE(argv) - 1, line);
	for (size_t i = 0; timed && i < OPERATIONS; i++)
		timed = (trials[kind].times[i] = strtod(next, &next)) > 0;
	if (!timed)
		die("cannot time the %s platform: %s", platforms[kind].name, cause_in(line));
}

/* The operation after the last is the start of a sandbox. */
static void print_times(size_t operation)
{
	printf("  %-24s", operation < OPERATIONS ? operations[operation].name : "kordon do true");
	for (const struct trial *trial = trials; trial < trials + PLATFORM_KINDS; trial++) {
		double time = operation < OPERATIONS ? trial->times[operation] : trial->start;
		printf("%12s", trial->works ? format_string("%.2f", time) : "-");
	}
	putchar('\n');
}

static bool kvm_is_faster(void)
{
	const struct trial *kvm = &trials[PLATFORM_KVM], *trap = &trials[PLATFORM_TRAP];
	bool faster = kvm->works && trap->works;
	for (size_t i = 0; i < OPERATIONS; i++)
		faster &= kvm->times[i] < trap->times[i];
	return faster;
}

void doctor_compare_platforms(void)
{
	for (enum platform_kind kind = 0; kind < PLATFORM_KINDS; kind++)
		if (trials[kind].works)
			time_platform(kind);
	printf("%-26s", "Microseconds");
	for (enum platform_kind kind = 0; kind < PLATFORM_KINDS; kind++)
		printf("%12s", platforms[kind].name);
	putchar('\n');
	for (size_t i = 0; i <= OPERATIONS; i++)
		print_times(i);

	bool faster = kvm_is_faster();
	if (!platform_remember(faster ? PLATFORM_KVM : PLATFORM_TRAP))
		printf("That could not be recorded in $XDG_RUNTIME_DIR; use --platform %s.\n", faster ? "kvm" : "trap");
	else if (faster)
		puts("KVM was faster at all four operations, so --platform auto chooses it until the host restarts.");
	else
		printf("KVM %s, so --platform auto chooses trap.\n",
		       trials[PLATFORM_KVM].works ? "was not faster at all four operations" : "cannot be used");
}
