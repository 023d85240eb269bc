/* What a platform implements, and the part of a context that all have. The calls are those of platform.h. */
#pragma once

#include <signal.h>

#include "platform/entry.h"
#include "platform/fpu.h"

/* The flags that a program can change, but for NT, with which iretq would fault. */
#define USER_FLAGS 0x240dd5
#define FIXED_FLAGS 0x202
#define TRAP_GENERAL_PROTECTION 13
#define TRAP_PAGE_FAULT 14

/* A platform's own context starts with this. */
struct context {
	struct space *space;
	bool runnable; /* counted as wanting a processor */
	bool fpu_here; /* the extended state is in `fpu`, not with the processor */
	struct in_place own, *in_place; /* the latter points into a slot while the context has one */
	struct offers *offers;
	uint8_t *fpu;
};

struct platform_ops {
	int (*init)(int device, unsigned cpus, const char **why);
	void (*shutdown)(void);

	int (*space_new)(struct space **out);
	void (*space_free)(struct space *space);
	bool (*space_park)(struct space *space);
	/* `contexts` are in all spaces. NULL if there is always room. */
	bool (*space_has_room)(const struct space *space, uint32_t contexts);
	void (*space_map)(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset,
			  bool populate);
	void (*space_unmap)(struct space *space, uint64_t addr, uint64_t length);
	void (*space_protect)(struct space *space, uint64_t addr, uint64_t length, int prot);
	void (*space_barrier)(struct space *space);
	int (*space_commit)(struct space *space);
	int (*space_commit_now)(struct space *space);

	size_t context_size;
	/* Gives back what it has borrowed to run in its space. */
	void (*context_leave)(struct context *context);
	/* Its sentry thread is about to sleep. */
	void (*context_rest)(struct context *context);
	void (*context_run)(struct context *context, struct regs *regs, struct stop *stop);
	/* Only while the state is with the processor. */
	int (*context_get_fpu)(struct context *context, void *image);
	void (*context_interrupt)(struct context *context);
	nanos (*context_cpu_time)(struct context *context);

	const uint8_t *call_jump;
	size_t call_jump_length;
};

extern const struct platform_ops trap_platform, kvm_platform;

/* Moves what is answered in place to a slot, or with NULL back. The first also marks this thread as the one
 * that runs the context. */
void context_use_slot(struct context *context, struct in_place *in_slot);

static inline bool is_canonical(uint64_t addr)
{
	return (uint64_t)((int64_t)(addr << 16) >> 16) == addr;
}

/* Whether the processor can load the registers. If not, `stop` becomes the fault that the guest is due. */
static inline bool regs_can_run(const struct regs *regs, struct stop *stop)
{
	if (likely(is_canonical(regs->rip) && is_canonical(regs->fs_base) && is_canonical(regs->gs_base)))
		return true;
	*stop = (struct stop){ STOP_EXCEPTION, .signo = SIGSEGV, .code = SI_KERNEL, .trap = TRAP_GENERAL_PROTECTION };
	return false;
}
