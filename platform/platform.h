/* The platform interface: address spaces, and contexts that run guest code in them until a call,
 * a fault or an interrupt. Call everything with the kernel lock held.
 * Registers and stops come from the guest, so none of their values can be trusted. */
#pragma once

#include "platform/base/clock.h"
#include "platform/choice.h"

/* Guests may map from GUEST_BOTTOM up to GUEST_TOP. */
#define GUEST_BOTTOM ((uint64_t)0x10000)
#define GUEST_TOP ((uint64_t)0x7fff00000000)

/* Sets up the platform. The process must still have one thread and no filter of its own, and be
 * inside every other wall. `cpus` is how many processors the sandbox can use.
 * If the platform has a device, `device` is its descriptor, which this closes.
 * On failure `*why` says what the host lacks. */
MUST_USE int platform_init(enum platform_kind kind, int device, unsigned cpus, const char **why);

/* Kills every host process that runs guest code, and waits until they are gone. */
void platform_shutdown(void);

/* Address spaces. Changes are queued, and take effect in order by the next commit. */

struct space;

/* Blocks. */
MUST_USE int space_new(struct space **out);
/* No context may be left in it. Blocks until guest code cannot reach its memory. */
void space_free(struct space *space);

/* Readies a space with no context for another process, keeping its mappings. Blocks until no guest
 * code runs in it. If that cannot be shown, the space can only be freed. */
MUST_USE bool space_park(struct space *space);
/* Whether the host's limits let one more context run in it. */
bool space_has_room(const struct space *space);

/* `fd` is the memory file or a host file. It must stay open until the removal of its last page is committed.
 * A page that the file lacks gives the guest SIGBUS. `populate` asks for page tables now. */
void space_map(struct space *space, uint64_t addr, uint64_t length, int prot, int fd, uint64_t offset, bool populate);
void space_unmap(struct space *space, uint64_t addr, uint64_t length);
void space_protect(struct space *space, uint64_t addr, uint64_t length, int prot);
/* Has every processor that runs in the space pass a memory barrier and refetch its instructions. */
void space_barrier(struct space *space);

/* Blocks until all that was queued before the call is in effect. On failure the space is dead:
 * no guest code runs in it again, and its contexts stop with STOP_DEAD. */
int space_commit(struct space *space);
/* The same, keeping the kernel lock. */
int space_commit_now(struct space *space);

/* Contexts: the processor state of one guest thread. */

struct regs {
	uint64_t r8, r9, r10, r11, r12, r13, r14, r15;
	uint64_t rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, rflags; /* so far as in a sigcontext */
	uint64_t fs_base, gs_base;
};

enum stop_kind {
	STOP_SYSCALL, /* rip is after the two-byte instruction and rax holds the number */
	STOP_FOREIGN_SYSCALL, /* the same for int 0x80; x32 numbers come as STOP_SYSCALL */
	STOP_PAGE_FAULT, /* at `addr`; `error` has the PAGE_FAULT_* bits */
	STOP_EXCEPTION, /* any other: the guest is due `signo` with `code` and `addr` */
	STOP_INTERRUPT, /* may be spurious */
	STOP_DEAD, /* the host killed it, or it broke the platform's rules: kill the process */
};

enum {
	PAGE_FAULT_PRESENT = 1,
	PAGE_FAULT_WRITE = 2,
	PAGE_FAULT_USER = 4,
	PAGE_FAULT_FETCH = 16,
};

struct stop {
	enum stop_kind kind;
	bool trapped; /* the call would have been faster through platform_call_jump() */
	int signo, code;
	uint64_t addr;
	uint64_t trap, error; /* the processor's vector and error code */
};

/* What the platform may answer without a stop. */
struct fast_answers {
	uint32_t pid, tid, uid, euid, gid, egid;
	bool disabled; /* every call must stop, as for --strace */
};

struct context;

/* A context in no space, with the extended state of a new program. */
MUST_USE struct context *context_new(void);
/* Only the thread that runs a context may call the next six, or any thread before its first run.
 * Those that move extended state may block. */
void context_free(struct context *context);
/* Moves it to another space, or to none. Extended state that was not set since the last run is reset. */
void context_set_space(struct context *context, struct space *space);
/* Runs the guest from `regs`, which must not change meanwhile, and updates them. Blocks. */
void context_run(struct context *context, struct regs *regs, struct stop *stop);

/* Extended state is an XSAVE image in standard form. */
size_t platform_fpu_size(void);
uint64_t platform_fpu_features(void);
MUST_USE int context_get_fpu(struct context *context, void *image);
/* -EINVAL if the processor would refuse the image. */
MUST_USE int context_set_fpu(struct context *context, const void *image);
void context_reset_fpu(struct context *context);

/* Position-independent code that makes a system call faster than `syscall` does, for a context whose
 * GS base is 0. It returns to the address in %rcx. NULL if the platform has no such way. */
const uint8_t *platform_call_jump(size_t *length);

/* Makes the present run, or else the next one, stop soon. */
void context_interrupt(struct context *context);

/* The blocked signals live in the context, because the platform may serve sigprocmask itself:
 * while it runs, the mask can change at any moment. It stops with STOP_INTERRUPT when such a change
 * unblocks one of the `pending` signals. To send one, set the pending set first, then read the mask. */
uint64_t context_sigmask(const struct context *context);
void context_set_sigmask(struct context *context, uint64_t mask);
void context_set_pending(struct context *context, uint64_t pending);

void context_set_answers(struct context *context, const struct fast_answers *answers);
/* Of platform/offers.h. NULL if the platform takes none, and until the context has run in its present space; they start
 * as zeros then. Only for the thread that runs the context, which may pass them on for the time of a run. */
struct offers *context_offers(struct context *context);

/* Processor time spent on this context so far. It never goes back. */
nanos context_cpu_time(struct context *context);
