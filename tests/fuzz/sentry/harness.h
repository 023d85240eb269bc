/* The parts of the sentry's fuzzer. An input is a program, one step to a line; docs/fuzzing.md has the language. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/task.h"

#define LINE_BYTES 1024
#define PROGRAM_BYTES (32 * KIB)
/* An input runs again while the charge grows, and leaks if it grows this often. */
#define ROUNDS 4
#define EXIT_CANNOT_ISOLATE 77

/* The guest's program is one segment. Its upper part holds what steps point to. */
#define GUEST_BASE 0x400000
#define ARENA_BASE 0x410000
#define ARENA_BYTES 0x10000

#define REQUIRE(condition)                                                                                   \
	do {                                                                                                 \
		if (!(condition)) {                                                                          \
			fprintf(stderr, "%s:%d: %s is false (errno: %m)\n", __FILE__, __LINE__, #condition); \
			abort();                                                                             \
		}                                                                                            \
	} while (0)

/* Copies the first line of `text`, cut to size, and returns the next. */
static inline const char *take_line(const char *text, char line[LINE_BYTES])
{
	size_t length = strcspn(text, "\n");
	snprintf(line, LINE_BYTES, "%.*s", (int)length, text);
	return text + length + (text[length] == '\n');
}

static inline bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* scratch.c: the host's side. Trees are named as tree_name() has them. */

enum {
	TREE_OF_ROOT,
	TREE_OF_SHARED
};

/* Moves this process into namespaces of its own, with no network, and makes the trees. False if the host refuses. */
bool scratch_create(void);
/* Fills the shared tree anew. */
void scratch_renew(void);
/* Leaves this process with the trees as its root, and with no capability. */
void scratch_shut_in(void);

/* failures.c */

enum failure_kind {
	ALLOCATION,
	HOST_CALL,
	FAILURE_KINDS
};

/* The one of this number fails, counted from 1 and from now; 0 for none. */
void failure_plan(enum failure_kind kind, uint64_t number);
void failures_end(void);
/* Is set when something is made to fail. */
extern _Atomic bool *failure_mark;
/* While the thread works for the fuzzer. */
extern __thread bool is_spared;

/* sandbox.c: one sentry, in a process of its own. */

struct run {
	char program[PROGRAM_BYTES];
	enum failure_kind failing_kind;
	uint64_t failing_number; /* counted from the first step; 0 for none */
	int state_fd, pages_fd;
	bool restores, may_stay, ends_long_calls;
	const char *damage; /* for damage_state() */
	/* Results. */
	_Atomic bool has_failed;
	bool refused;
	size_t saved_before; /* where the program goes on, if it has made a snapshot */
	char damages[LINE_BYTES]; /* the rest of that step */
};

_Noreturn void sandbox_run(struct run *given);

/* main.c, for the sentry's process. */

/* Ends a program. If `may_stay` is set, it may return, with the next one in place. */
void leave(void);
/* Has the parent, which alone has the capabilities, call scratch_renew(). */
void ask_for_renewal(void);

/* fake_platform.c: hands the steps to tasks, one at a time, each when all tasks are asleep. */

/* After platform_init(), on the thread that is to call the next two. */
void steps_begin(void);
/* Runs the steps at `*next` for as long as they start with a task's number and some task can take them. Sleeps. */
void steps_run(const char **next);
/* From now on, another task takes a step every `period` times that a call drops the lock; never for 0. */
void steps_overlap(uint64_t period);
extern uint64_t steps_taken;
bool a_sleep_ends_before(nanos time);
/* Of those that worker_start() has made, but for the first. */
unsigned thread_count(void);

/* step.c */

/* Makes a stop of a line. */
void step_perform(struct task *task, char *line, struct stop *stop);
void step_note_result(const struct task *task);

extern bool is_traced;

/* damage.c: returns a copy of a saved state, changed by pairs of numbers, which say where and how. */
int damage_state(int state_fd, const char *pairs);

/* grammar.c */

void grammar_load(const char *top);
uint64_t random_below(uint64_t limit);
bool grammar_has(const char *name);
/* Appends what `pattern` may stand for. */
void grammar_expand(const char *pattern, char line[LINE_BYTES]);

/* mutate.c */

/* Every program that it makes has so many steps of this rule, unless it is NULL. */
extern const char *required_step;
extern unsigned required_count;
