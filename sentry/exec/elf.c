/* The ELF loader. */
#include "sentry/exec/elf.h"

#include "platform/base/alloc.h"

#define MOST_SEGMENT_TABLE_BYTES (64 * KIB)

/* Exactly `length` bytes. A file that ends sooner is damaged. */
static int read_exactly(const struct executable *source, uint64_t offset, void *to, size_t length)
{
	struct cursor head = { source->head, source->head_length };
	if (cursor_skip(&head, offset) && cursor_read(&head, to, length))
		return 0;
	if (offset > INT64_MAX - length)
		return -ENOEXEC;
	int64_t count = file_read_at(source->file, to, length, (int64_t)offset);
	if (count < 0)
		return (int)count;
	return (size_t)count == length ? 0 : -ENOEXEC;
}

/* Like Linux, this ignores the class, byte order and version: the machine and the sizes decide. */
static bool header_is_sound(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       (header->e_type == ET_EXEC || header->e_type == ET_DYN) && header->e_machine == EM_X86_64 &&
	       header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum > 0 &&
	       header->e_phnum * sizeof(Elf64_Phdr) <= MOST_SEGMENT_TABLE_BYTES;
}

static bool segment_is_sound(const Elf64_Phdr *segment, uint64_t file_size)
{
	if (segment->p_filesz > segment->p_memsz || segment->p_vaddr > GUEST_TOP ||
	    segment->p_memsz > GUEST_TOP - segment->p_vaddr)
		return false;
	if (segment->p_filesz == 0)
		return true;
	uint64_t mappable = page_up(file_size);
	return (segment->p_offset - segment->p_vaddr) % PAGE_BYTES == 0 && segment->p_offset <= mappable &&
	       segment->p_filesz <= mappable - segment->p_offset;
}

static bool is_loaded(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && (segment->p_memsz > 0 || segment->p_filesz > 0);
}

static int measure_segments(struct elf *elf)
{
	elf->low = UINT64_MAX;
	elf->alignment = PAGE_BYTES;
	for (size_t i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		if (!is_loaded(segment))
			continue;
		if (!segment_is_sound(segment, (uint64_t)elf->source->file->inode->size))
			return -ENOEXEC;
		elf->low = min(elf->low, page_down(segment->p_vaddr));
		elf->high = max(elf->high, page_up(segment->p_vaddr + segment->p_memsz));
		if (__builtin_popcountll(segment->p_align) == 1 && segment->p_align < GUEST_TOP)
			elf->alignment = max(elf->alignment, segment->p_align);
	}
	return elf->low < elf->high && elf->header.e_entry < GUEST_TOP ? 0 : -ENOEXEC;
}

int elf_read(const struct executable *source, struct elf *elf)
{
	struct cursor head = { source->head, source->head_length };
	if (!cursor_read(&head, &elf->header, sizeof(elf->header)) || !header_is_sound(&elf->header))
		return -ENOEXEC;
	elf->source = source;
	size_t table_bytes = elf->header.e_phnum * sizeof(Elf64_Phdr);
	elf->segments = kalloc_buffer(table_bytes);
	if (!elf->segments)
		return -ENOMEM;
	int err = read_exactly(source, elf->header.e_phoff, elf->segments, table_bytes);
	return err < 0 ? err : measure_segments(elf);
}

void elf_free(struct elf *elf)
{
	kfree(TAKE(elf->segments));
}

const Elf64_Phdr *elf_find_segment(const struct elf *elf, uint32_t type)
{
	for (size_t i = 0; i < elf->header.e_phnum; i++)
		if (elf->segments[i].p_type == type)
			return &elf->segments[i];
	return NULL;
}

int elf_read_interpreter(const struct elf *elf, const Elf64_Phdr *segment, char name[PATH_MAX])
{
	if (segment->p_filesz < 2 || segment->p_filesz > PATH_MAX)
		return -ENOEXEC;
	int err = read_exactly(elf->source, segment->p_offset, name, segment->p_filesz);
	if (err < 0)
		return err;
	return name[segment->p_filesz - 1] == '\0' ? 0 : -ENOEXEC;
}

static int protection_of(const Elf64_Phdr *segment)
{
	return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
	       (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static int map_file_part(const struct elf *elf, const Elf64_Phdr *segment, struct mm *mm)
{
	uint64_t start = elf->bias + segment->p_vaddr, end = start + segment->p_filesz;
	struct map_request request = {
		.addr = page_down(start),
		.length = page_up(end) - page_down(start),
		.prot = protection_of(segment),
		.flags = MAP_PRIVATE | MAP_FIXED,
		.file = elf->source->file,
		.offset = page_down(segment->p_offset),
	};
	int64_t result = mm_map(mm, &request);
	if (result < 0)
		return (int)result;
	/* The last page goes on with whatever follows in the file, where the program expects zeroes. */
	if (segment->p_memsz > segment->p_filesz && (segment->p_flags & PF_W) && end != page_up(end))
		return mm_zero(mm, end, page_up(end) - end) < 0 ? -ENOMEM : 0;
	return 0;
}

static int map_zero_part(const struct elf *elf, const Elf64_Phdr *segment, struct mm *mm)
{
	uint64_t start = elf->bias + segment->p_vaddr;
	uint64_t first = segment->p_filesz ? page_up(start + segment->p_filesz) : page_down(start);
	struct map_request request = {
		.addr = first,
		.length = page_up(start + segment->p_memsz) - first,
		.prot = protection_of(segment) | PROT_READ | PROT_WRITE,
		.flags = MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS,
	};
	int64_t result = request.length ? mm_map(mm, &request) : 0;
	return result < 0 ? (int)result : 0;
}

/* The start of a free range that holds all the segments, suitably aligned. */
static int64_t find_room(const struct elf *elf, struct mm *mm)
{
	struct map_request request = {
		.length = elf->high - elf->low + (elf->alignment - PAGE_BYTES),
		.prot = PROT_NONE,
		.flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
	};
	int64_t addr = mm_map(mm, &request);
	if (addr < 0)
		return addr;
	int err = mm_unmap(mm, (uint64_t)addr, request.length);
	return err < 0 ? err : (int64_t)align_up((uint64_t)addr, elf->alignment);
}

int elf_map(struct elf *elf, struct mm *mm, uint64_t base)
{
	if (elf->header.e_type == ET_DYN) {
		int64_t start = base ? (int64_t)align_down(base, elf->alignment) : find_room(elf, mm);
		if (start < 0)
			return (int)start;
		elf->bias = (uint64_t)start - elf->low;
	}
	if (elf->bias + elf->low < GUEST_BOTTOM || elf->bias + elf->high > GUEST_TOP)
		return -ENOEXEC;
	for (size_t i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		if (!is_loaded(segment))
			continue;
		int err = segment->p_filesz ? map_file_part(elf, segment, mm) : 0;
		if (err == 0)
			err = map_zero_part(elf, segment, mm);
		if (err < 0)
			return err;
	}
	return 0;
}

uint64_t elf_segment_table_address(const struct elf *elf)
{
	for (size_t i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		uint64_t within = elf->header.e_phoff - segment->p_offset;
		if (is_loaded(segment) && within < segment->p_filesz)
			return elf->bias + segment->p_vaddr + within;
	}
	return elf->bias;
}

void elf_record_extents(const struct elf *elf, struct mm_image *image)
{
	for (size_t i = 0; i < elf->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		if (!is_loaded(segment))
			continue;
		uint64_t start = elf->bias + segment->p_vaddr, end = start + segment->p_filesz;
		if (segment->p_flags & PF_X) {
			image->code_start = image->code_start ? min(image->code_start, start) : start;
			image->code_end = max(image->code_end, end);
		}
		image->data_start = max(image->data_start, start);
		image->data_end = max(image->data_end, end);
	}
}
