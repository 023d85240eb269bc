/* Reads function tables. Each entry is copied out of the file before it is looked at. */
#include "sentry/patch/functions.h"

#include <elf.h>

#define ENTRIES_MAX ((uint64_t)1 << 20)
#define SECTIONS_MAX 256

/* Version 1, with the only encodings that linkers write: 32-bit, from here or from the header. */
#define UNWIND_HEADER_FORM 0x3b031b01
#define GO_1_18_MAGIC 0xfffffff0
#define GO_1_20_MAGIC 0xfffffff1

struct image {
	struct hostfile *file;
	struct function_sink *sink;
	Elf64_Ehdr header;
	Elf64_Phdr code, unwind;
};

bool read_file_part(struct hostfile *file, uint64_t offset, void *to, size_t length)
{
	if (length == 0 || offset > file->size || length > file->size - offset)
		return false;
	const uint8_t *last = hostfile_view(file, offset + length - 1, false);
	return last && guarded_copy(to, last + 1 - length, length);
}

#define READ_ENTRY(image, base, index, entry) \
	read_file_part((image)->file, (base) + (uint64_t)(index) * sizeof(*(entry)), entry, sizeof(*(entry)))

static bool open_image(struct image *image, uint64_t offset)
{
	Elf64_Phdr segment;
	if (!READ_ENTRY(image, 0, 0, &image->header) || image->header.e_machine != EM_X86_64 ||
	    image->header.e_phentsize != sizeof(segment))
		return false;
	for (unsigned i = 0; i < image->header.e_phnum && READ_ENTRY(image, image->header.e_phoff, i, &segment); i++) {
		if (segment.p_type == PT_GNU_EH_FRAME)
			image->unwind = segment;
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && offset >= segment.p_offset &&
		    offset - segment.p_offset < segment.p_filesz && segment.p_filesz <= image->file->size)
			image->code = segment;
	}
	return image->code.p_type == PT_LOAD;
}

bool find_code_segment(struct hostfile *file, uint64_t offset, struct span *segment)
{
	struct image image = { .file = file };
	if (!open_image(&image, offset))
		return false;
	*segment = (struct span){ image.code.p_offset, image.code.p_filesz };
	return true;
}

static void report(const struct image *image, uint64_t addr, uint64_t length)
{
	uint64_t start = addr - image->code.p_vaddr;
	if (start < image->code.p_filesz && length <= image->code.p_filesz - start)
		image->sink->found(image->sink, image->code.p_offset + start, length);
}

static void list_unwind_table(const struct image *image)
{
	struct {
		uint32_t form, frames, count;
	} header;
	struct {
		int32_t function, record;
	} entry;
	struct {
		uint32_t length, common;
		int32_t function;
		uint32_t function_length;
	} record;
	uint64_t base = image->unwind.p_offset;
	if (!image->unwind.p_type || !READ_ENTRY(image, base, 0, &header) || header.form != UNWIND_HEADER_FORM)
		return;
	for (uint64_t i = 0; i < min(header.count, ENTRIES_MAX) && READ_ENTRY(image, base + sizeof(header), i, &entry);
	     i++) {
		/* A record in any other encoding would not name the same function. */
		int64_t field = entry.record + (int64_t)offsetof(__typeof__(record), function);
		if (READ_ENTRY(image, base + (uint64_t)entry.record, 0, &record) &&
		    field + record.function == entry.function)
			report(image, image->unwind.p_vaddr + (uint64_t)entry.function, record.function_length);
	}
}

static void list_symbols(const struct image *image, const Elf64_Shdr *section)
{
	Elf64_Sym symbol;
	uint64_t count = min(section->sh_size / sizeof(symbol), ENTRIES_MAX);
	for (uint64_t i = 0; i < count && READ_ENTRY(image, section->sh_offset, i, &symbol); i++)
		if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
			report(image, symbol.st_value, symbol.st_size);
}

static bool list_go_table(const struct image *image, const Elf64_Shdr *section)
{
	struct {
		uint32_t magic, sizes;
		uint64_t count, files, text, tables[4], functions;
	} header;
	struct {
		uint32_t start, data;
	} entry, next;
	if (!READ_ENTRY(image, section->sh_offset, 0, &header) ||
	    (header.magic != GO_1_18_MAGIC && header.magic != GO_1_20_MAGIC))
		return false;
	uint64_t table = section->sh_offset + header.functions;
	for (uint64_t i = 0; i < min(header.count, ENTRIES_MAX) && READ_ENTRY(image, table, i, &entry) &&
			     READ_ENTRY(image, table, i + 1, &next);
	     i++)
		report(image, header.text + entry.start, next.start - entry.start);
	return true;
}

void list_functions(struct hostfile *file, uint64_t offset, struct function_sink *sink)
{
	struct image image = { .file = file, .sink = sink };
	if (!open_image(&image, offset))
		return;
	list_unwind_table(&image);
	/* One table of each kind, so that a crafted file cannot make this take long. */
	bool tried_go = false, tried_symbols[2] = { false, false };
	Elf64_Shdr section;
	for (int i = 0; i < min((int)image.header.e_shnum, SECTIONS_MAX) && !sink->satisfied &&
			READ_ENTRY(&image, image.header.e_shoff, i, &section);
	     i++) {
		bool dynamic = section.sh_type == SHT_DYNSYM;
		if ((dynamic || section.sh_type == SHT_SYMTAB) && !tried_symbols[dynamic]) {
			tried_symbols[dynamic] = true;
			list_symbols(&image, &section);
		} else if (section.sh_type == SHT_PROGBITS && !tried_go) {
			tried_go = list_go_table(&image, &section);
		}
	}
}
