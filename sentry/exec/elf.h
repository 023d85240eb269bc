/* Reads ELF programs and maps them. The files come from the guest, so every field is checked
 * before it is used, and a damaged file is refused while exec can still return. */
#pragma once

#include <elf.h>
#include <linux/limits.h>

#include "platform/base/cursor.h"
#include "sentry/mm/mm.h"

/* An open executable and its first bytes, which nearly always hold all the headers. */
struct executable {
	struct file *file; /* owned */
	size_t head_length;
	uint8_t head[1024];
};

struct elf {
	const struct executable *source; /* borrowed */
	Elf64_Ehdr header;
	Elf64_Phdr *segments; /* owned */
	uint64_t low, high; /* the pages that the loaded segments span, before any bias */
	uint64_t alignment;
	uint64_t bias; /* what elf_map() added to each address */
};

/* Fills a zeroed `elf`. -ENOEXEC unless it is a sound x86-64 program. May block. */
MUST_USE int elf_read(const struct executable *source, struct elf *elf);
void elf_free(struct elf *elf);

/* The first segment of a PT_* type, or NULL. */
const Elf64_Phdr *elf_find_segment(const struct elf *elf, uint32_t type);
/* The name in a PT_INTERP segment. May block. */
MUST_USE int elf_read_interpreter(const struct elf *elf, const Elf64_Phdr *segment, char name[PATH_MAX]);

/* A position-independent file goes at `base`, or where there is room if that is 0. */
MUST_USE int elf_map(struct elf *elf, struct mm *mm, uint64_t base);

/* These two describe a file that is mapped. */
uint64_t elf_segment_table_address(const struct elf *elf);
void elf_record_extents(const struct elf *elf, struct mm_image *image);
