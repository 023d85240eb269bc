/* Guest address spaces. Addresses and lengths come from the guest.
 * Changes are made in the sentry's own tables at once and reach the platform at the next run, so
 * nothing here sleeps or drops the kernel lock unless its comment says so. */
#pragma once

#include <sys/mman.h>

#include "fs/file.h"
#include "platform/platform.h"

#define MM_AUXV_WORDS 48
#define MM_MAX_MAPPINGS 65530

/* What exec records about a program, for brk and /proc. */
struct mm_image {
	struct file *exe; /* set by mm_new(); writes to it are denied */
	uint64_t code_start, code_end, data_start, data_end;
	uint64_t brk_start, stack_start;
	uint64_t arg_start, arg_end, env_start, env_end;
	uint64_t auxv[MM_AUXV_WORDS];
	bool dumpable;
};

/* Where exec puts things. Random, but the same for every program in one sandbox. */
struct mm_layout {
	uint64_t stack_top, mmap_top, pie_base, brk_gap;
};
const struct mm_layout *mm_layout(void);

struct mm;

/* An empty space for a program; -ETXTBSY if `exe` is open for writing. May block. */
MUST_USE int mm_new(struct file *exe, struct mm **out);
/* Blocks. */
MUST_USE int mm_fork(struct mm *parent, struct mm **out);
struct mm *mm_ref(struct mm *mm);
void mm_unref(struct mm *mm);
DEFINE_AUTO(mm, mm_unref)

/* Not 0, and never used again. */
uint64_t mm_id(const struct mm *mm);
struct mm_image *mm_image(struct mm *mm);

/* For one more task. */
bool mm_has_room(const struct mm *mm);
/* Moves a task's context in or out. Leave before dropping the reference. */
void mm_enter(struct mm *mm, struct context *context);
void mm_leave(struct mm *mm, struct context *context);
/* How many contexts are in it. */
uint32_t mm_users(const struct mm *mm);

/* Call before each run of a context. Blocks if there are changes that the guest must see. */
void mm_before_run(struct mm *mm, const struct regs *regs);
/* Call after each run. Hides patched call sites from the registers, and patches hot ones. */
void mm_after_stop(struct mm *mm, struct regs *regs, const struct stop *stop);

/* Whether a copy has failed for want of memory. The next run finds some, so the call can start again. */
bool mm_is_starved(const struct mm *mm);

/* Serves a STOP_PAGE_FAULT of the current task. Returns true to run on. Otherwise it has set
 * the signal and code in `stop`. May sleep, and may kill a process to find memory. */
MUST_USE bool mm_fault(struct mm *mm, struct stop *stop);

struct map_request {
	uint64_t addr, length;
	int prot;
	uint32_t flags; /* MAP_* */
	struct file *file; /* or `pages`, or neither for anonymous memory */
	struct pageset *pages; /* the sentry's own; a shared mapping of them is never writable */
	uint64_t offset;
	const char *label; /* a static string such as "[stack]", or NULL */
};

/* As the system calls. mm_map() returns the address. */
MUST_USE int64_t mm_map(struct mm *mm, const struct map_request *request);
MUST_USE int mm_unmap(struct mm *mm, uint64_t addr, uint64_t length);
MUST_USE int mm_protect(struct mm *mm, uint64_t addr, uint64_t length, int prot);

/* All of `length` bytes, or -EFAULT. */
MUST_USE int mm_read(struct mm *mm, uint64_t addr, void *to, size_t length);
MUST_USE int mm_write(struct mm *mm, uint64_t addr, const void *from, size_t length);
MUST_USE int mm_zero(struct mm *mm, uint64_t addr, size_t length);
/* Returns the length; -ENAMETOOLONG if `capacity` bytes hold no terminator. */
MUST_USE int64_t mm_read_string(struct mm *mm, uint64_t addr, char *to, size_t capacity);

/* For debuggers: they read any mapping and write any private one, whatever its protection, which
 * stays as it is for the guest. Each returns how many bytes it copied. */
size_t mm_read_forced(struct mm *mm, uint64_t addr, void *to, size_t length);
size_t mm_write_forced(struct mm *mm, uint64_t addr, const void *from, size_t length);
/* The first page of a range that has memory of the sandbox's behind it, or `end`. */
uint64_t mm_next_frame(struct mm *mm, uint64_t start, uint64_t end);
/* From now on the space runs its files' own text. */
void mm_stop_patching(struct mm *mm);

/* Atomic, on an aligned word. The exchange returns 1 if it stored, or 0 with `*expected` updated. */
MUST_USE int mm_load32(struct mm *mm, uint64_t addr, uint32_t *value);
MUST_USE int mm_compare_exchange32(struct mm *mm, uint64_t addr, uint32_t *expected, uint32_t value);

/* For an iter whose `memory` is an mm. */
extern const struct iter_memory_ops mm_iter_ops;

/* Names a word alike in every space that shares it. Compare it, never follow it. */
struct memory_key {
	uint64_t object, offset;
};
MUST_USE int mm_memory_key(struct mm *mm, uint64_t addr, bool maybe_shared, struct memory_key *key);

/* In bytes. */
struct mm_usage {
	uint64_t mapped, peak_mapped, resident, peak_resident;
	uint64_t anonymous, file, shared; /* the parts of `resident` */
	uint64_t data, stack, code, tables, locked;
};
/* Looks at every mapping. */
struct mm_usage mm_usage(struct mm *mm);
uint64_t mm_peak_resident(const struct mm *mm);

/* One mapping, for /proc/PID/maps. Pointers are borrowed. */
struct mapping_info {
	uint64_t start, end, offset, resident;
	int prot;
	bool shared, locked, not_dumped;
	struct file *file;
	const char *label;
};
/* The first mapping that ends above `addr`. */
bool mm_next_mapping(struct mm *mm, uint64_t addr, struct mapping_info *info);
