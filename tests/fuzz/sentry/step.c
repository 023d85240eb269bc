/* Turns a line into a stop: puts its values in the task's registers, and what they point to in its memory. */
#include <sys/syscall.h>

#include "platform/backend.h"
#include "sentry/call_info.h"
#include "sentry/mm/mm.h"
#include "tests/fuzz/sentry/harness.h"

#define BLOCK_BYTES 512
#define NESTING_MAX 4
#define SYSCALL_BYTES 2

static char *rest; /* of the line */
static uint64_t arena_used, last_buffer, last_result;
static const struct task *last_caller;

static char *next_word(void)
{
	return strtok_r(NULL, " ", &rest);
}

/* A guest that has unmapped the arena gets EFAULT from its call. */
static uint64_t place(const void *bytes, size_t length)
{
	uint64_t addr = ARENA_BASE + arena_used;
	arena_used = (arena_used + BLOCK_BYTES) % ARENA_BYTES;
	mm_write_forced(current_task()->mm, addr, bytes, length);
	return addr;
}

static uint64_t place_block(unsigned depth);

static uint64_t value_of(const char *word, unsigned depth)
{
	static const uint8_t zeros[BLOCK_BYTES];
	uint64_t value = 0;
	switch (word[0]) {
	case '"':
		return place(word + 1, strlen(word));
	case '[':
		return depth < NESTING_MAX ? place_block(depth + 1) : 0;
	case '@':
		return last_buffer = place(zeros, sizeof(zeros));
	case '*':
		mm_read_forced(current_task()->mm, last_buffer, &value, sizeof(value));
		return value;
	case '$':
		return last_result;
	default:
		return strtoull(word, NULL, 0);
	}
}

static size_t width_of(const char *word)
{
	return starts_with(word, "b:") ? 1 : starts_with(word, "w:") ? 2 : starts_with(word, "d:") ? 4 : 8;
}

static uint64_t place_block(unsigned depth)
{
	uint8_t block[BLOCK_BYTES] = { 0 };
	size_t used = 0;
	for (const char *word; (word = next_word()) && word[0] != ']';) {
		bool is_text = word[0] == '\'';
		size_t width = is_text ? strlen(word + 1) : width_of(word);
		uint64_t value = is_text ? 0 : value_of(width < sizeof(value) ? word + 2 : word, depth);
		width = min(width, sizeof(block) - used);
		memcpy(block + used, is_text ? (const void *)(word + 1) : &value, width);
		used += width;
	}
	return place(block, sizeof(block));
}

static void make_call(struct regs *regs, int number, const uint64_t values[CALL_ARGUMENTS])
{
	uint64_t *registers[] = { &regs->rdi, &regs->rsi, &regs->rdx, &regs->r10, &regs->r8, &regs->r9 };
	for (size_t i = 0; i < CALL_ARGUMENTS; i++)
		*registers[i] = values[i];
	regs->rax = (uint64_t)number;
	regs->rip = GUEST_BASE + SYSCALL_BYTES;
	/* The handler has returned to its restorer. */
	if (number == SYS_rt_sigreturn)
		regs->rsp += sizeof(uint64_t);
}

static void decode(struct task *task, const char *name, struct stop *stop)
{
	uint64_t values[CALL_ARGUMENTS] = { 0 };
	const char *word;
	for (size_t i = 0; i < CALL_ARGUMENTS && (word = next_word()); i++)
		values[i] = value_of(word, 0);
	int number = call_number(name, strlen(name));
	if (number >= 0) {
		make_call(&task->regs, number, values);
		stop->kind = STOP_SYSCALL;
		last_caller = task;
	} else if (strcmp(name, "fault") == 0) {
		uint64_t error = values[1] & (PAGE_FAULT_PRESENT | PAGE_FAULT_WRITE | PAGE_FAULT_FETCH);
		*stop = (struct stop){ STOP_PAGE_FAULT, .addr = values[0], .trap = TRAP_PAGE_FAULT,
				       .error = error | PAGE_FAULT_USER };
	} else if (strcmp(name, "illegal") == 0) {
		*stop = (struct stop){ STOP_EXCEPTION, .signo = SIGILL, .code = ILL_ILLOPN, .addr = task->regs.rip };
	} else if (strcmp(name, "store") == 0) {
		mm_write_forced(task->mm, values[0], &values[1], sizeof(values[1]));
	} else if (strcmp(name, "push") == 0) {
		mm_write_forced(task->mm, task->regs.rsp + values[0], &values[1], sizeof(values[1]));
	} else if (strcmp(name, "die") == 0) {
		stop->kind = STOP_DEAD;
	}
}

void step_perform(struct task *task, char *line, struct stop *stop)
{
	if (is_traced)
		fprintf(stderr, "task %d: %s\n", task_own_tid(task), line);
	is_spared = true;
	strtok_r(line, " ", &rest);
	decode(task, next_word() ?: "", stop);
	is_spared = false;
}

void step_note_result(const struct task *task)
{
	if (task != last_caller)
		return;
	last_caller = NULL;
	last_result = task->regs.rax;
	if (is_traced)
		fprintf(stderr, "\t= %ld\n", (int64_t)last_result);
}
