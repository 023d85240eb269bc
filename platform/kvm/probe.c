/* Tries the machine before any guest runs, because two kinds of KVM accept every ioctl and are still unfit.
 * A paravirtual one may not enter ring 0 at `syscall`. One with shadow paging does not see the sentry write page
 * tables, so a guest would keep pages that were taken from it. */
#include <string.h>
#include <sys/mman.h>

#include "platform/base/host.h"
#include "platform/base/tsc.h"
#include "platform/kvm/context.h"
#include "platform/kvm/physical.h"

#define CODE_ADDR GUEST_BOTTOM
#define DATA_ADDR (CODE_ADDR + PAGE_BYTES)
#define TIMED_STOPS 8
#define UNKNOWN_CALL 0xffff

enum {
	CODE_FRAME,
	FIRST_FRAME,
	SECOND_FRAME,
	FRAMES
};

struct trial {
	struct space *space;
	struct context *context;
	frame_t frames;
};

static void map_frame(const struct trial *trial, uint64_t addr, int prot, frame_t frame)
{
	space_map(trial->space, addr, PAGE_BYTES, prot, memfile_fd, (uint64_t)(trial->frames + frame) << PAGE_BITS,
		  false);
}

struct result {
	bool called;
	uint64_t word; /* that it read at DATA_ADDR */
	bool counter_agrees;
};

static struct result run_once(const struct trial *trial)
{
	/* mov (%rsi), %edi; rdtsc; xchg %eax, %ebx; syscall */
	static const uint8_t code[] = { 0x8b, 0x3e, 0x0f, 0x31, 0x93, 0x0f, 0x05 };
	memcpy(frame_bytes(trial->frames + CODE_FRAME), code, sizeof(code));
	struct regs regs = { .rip = CODE_ADDR, .rsi = DATA_ADDR, .rbx = UNKNOWN_CALL };
	struct stop stop;
	uint64_t before = __builtin_ia32_rdtsc();
	context_run(trial->context, &regs, &stop);
	return (struct result){ .called = stop.kind == STOP_SYSCALL && regs.rip == CODE_ADDR + sizeof(code),
				.word = regs.rdi,
				.counter_agrees =
					(regs.rdx << 32 | regs.rbx) - before <= __builtin_ia32_rdtsc() - before };
}

static nanos run_trial(const struct trial *trial, const char **why)
{
	*frame_bytes(trial->frames + FIRST_FRAME) = FIRST_FRAME;
	*frame_bytes(trial->frames + SECOND_FRAME) = SECOND_FRAME;
	map_frame(trial, CODE_ADDR, PROT_READ | PROT_EXEC, CODE_FRAME);
	map_frame(trial, DATA_ADDR, PROT_READ, FIRST_FRAME);
	*why = "KVM does not run a system call as a processor would, which happens on a paravirtual host (PVM)";
	nanos least = FOREVER;
	struct result result;
	for (int i = 0; i < TIMED_STOPS; i++) {
		nanos start = host_monotonic();
		result = run_once(trial);
		if (!result.called || result.word != FIRST_FRAME)
			return -ENOTSUP;
		least = min(least, host_monotonic() - start);
	}
	*why = "KVM does not use nested paging (EPT or NPT)";
	map_frame(trial, DATA_ADDR, PROT_READ, SECOND_FRAME);
	return run_once(trial).word == SECOND_FRAME ? max(least, MICROSECOND) : -ENOTSUP;
}

nanos probe_machine(const char **why)
{
	struct trial trial = { .context = context_new(), .frames = frames_new_exact(FRAMES) };
	*why = "the memory limit is too low";
	if (!trial.context || !trial.frames || space_new(&trial.space) < 0)
		return -ENOMEM;
	context_set_space(trial.context, trial.space);
	nanos exit_time = run_trial(&trial, why);
	context_free(trial.context);
	space_free(trial.space);
	frames_unref(trial.frames, FRAMES);
	return exit_time;
}
