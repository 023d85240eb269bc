/* Logs a backtrace of a sentry crash. The heap may be damaged and any lock held, so nothing here
 * allocates or locks. The unwinder is the compiler's: distributions do not build libunwind.a as
 * position-independent code, so it cannot be part of a static PIE. */
#include "sentry/crash.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

#include "platform/base/log.h"

#define MAX_FRAMES 32
#define WORD_SIZE 1024
#define OFFSET_SIZE sizeof(" 0x12345678")

/* The program's first byte and the end of its code, from the linker. */
extern const char program_start[] __asm__("__executable_start");
extern const char code_end[] __asm__("etext");

static const char *program_path;

struct backtrace {
	bool past_handler;
	int frames;
	char offsets[MAX_FRAMES * OFFSET_SIZE];
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *argument)
{
	struct backtrace *trace = argument;
	int interrupted;
	uintptr_t addr = _Unwind_GetIPInfo(frame, &interrupted);
	trace->past_handler |= interrupted != 0;
	if (trace->past_handler && addr >= (uintptr_t)program_start && addr < (uintptr_t)code_end) {
		/* A return address may belong to the line after its call. */
		uint32_t offset = (uint32_t)(addr - (uintptr_t)program_start - !interrupted);
		snprintf(trace->offsets + strlen(trace->offsets), OFFSET_SIZE, " %#x", offset);
	}
	return ++trace->frames < MAX_FRAMES ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

/* A call through a bad pointer ends where there are no unwind tables, so go back into the call. */
static void undo_bad_call(mcontext_t *machine, const void *fault)
{
	greg_t *regs = machine->gregs;
	if (regs[REG_RIP] == (greg_t)fault) {
		regs[REG_RIP] = *(const greg_t *)regs[REG_RSP] - 1;
		regs[REG_RSP] += sizeof(greg_t);
	}
}

/* The log has only ASCII, so an unusual path is written as a shell's $'...'. */
static const char *as_shell_word(const char *path)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";
	static char word[WORD_SIZE];
	if (!path[strspn(path, plain)])
		return path;
	char *end = stpcpy(word, "$'");
	for (; *path && end < word + sizeof(word) - sizeof("\\377'"); path++)
		end += snprintf(end, sizeof("\\377"), strchr(plain, *path) ? "%c" : "\\%03o", (uint8_t)*path);
	stpcpy(end, "'");
	return word;
}

static void crashed(int signo, siginfo_t *info, void *context)
{
	static __thread bool unwinding;
	static __thread struct backtrace trace;
	/* The unwinder can fault on a damaged stack. What it has found by then is still logged. */
	if (!unwinding) {
		unwinding = true;
		if (info->si_code <= SI_USER && signo != SIGABRT) {
			log_line("the sentry crashed with SIG%s, which a process sent it", sigabbrev_np(signo));
		} else if (signo == SIGSEGV) {
			log_line("the sentry crashed with SIGSEGV at address %#lx", (uintptr_t)info->si_addr);
			undo_bad_call(&((ucontext_t *)context)->uc_mcontext, info->si_addr);
		} else {
			log_line("the sentry crashed with SIG%s", sigabbrev_np(signo));
		}
		_Unwind_Backtrace(add_frame, &trace);
	}
	panic("this is a bug in Kordon; for a backtrace, run: addr2line -fipe %s%s", as_shell_word(program_path),
	      trace.offsets);
}

void crash_handler_install(const char *path)
{
	program_path = path;
	static const int signals[] = { SIGSEGV, SIGILL, SIGFPE, SIGABRT };
	const struct sigaction action = { .sa_sigaction = crashed, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK };
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
}
