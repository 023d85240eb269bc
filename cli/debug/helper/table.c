/* The table in which libunwind looks for a function's unwind information. It is that of .eh_frame_hdr. A static program
 * may have none, and then it is made from .eh_frame. */
#include <stdlib.h>

#include "cli/debug/helper/module.h"
#include "platform/base/cursor.h"

struct eh_frame_header {
	uint8_t version, pointer_encoding, count_encoding, table_encoding;
	int32_t pointer;
	uint32_t count;
};

/* Version 1, with the DW_EH_PE_* encodings that every linker for x86-64 writes. */
static const uint8_t usual_header[] = { 1, 0x1b, 0x03, 0x3b };

/* The start of a record in .eh_frame, after its length. */
struct description {
	uint32_t common_part; /* 0 if it is one */
	int32_t function; /* counted from this member */
};

static bool from_header(struct module *module)
{
	const Elf64_Phdr *segment = module_segment(module, PT_GNU_EH_FRAME);
	struct cursor bytes = { segment ? module_part(module, segment->p_offset, segment->p_filesz) : NULL,
				segment ? segment->p_filesz : 0 };
	struct eh_frame_header header;
	if (!bytes.pos || !cursor_read(&bytes, &header, sizeof(header)) ||
	    memcmp(&header, usual_header, sizeof(usual_header)) != 0 || !header.count ||
	    header.count > bytes.left / sizeof(*module->table))
		return false;
	module->table = calloc(header.count, sizeof(*module->table));
	if (module->table && cursor_read(&bytes, module->table, header.count * sizeof(*module->table)))
		module->table_count = header.count;
	module->table_base = segment->p_vaddr;
	return true;
}

static int by_function(const void *a, const void *b)
{
	int32_t left = ((const struct table_entry *)a)->function, right = ((const struct table_entry *)b)->function;
	return (left > right) - (left < right);
}

/* A record with another encoding than the usual gets a wrong entry, which libunwind then finds not to fit. */
static void from_section(struct module *module)
{
	const Elf64_Shdr *section = module_section(module, SHT_NULL, ".eh_frame");
	const uint8_t *start = section ? module_part(module, section->sh_offset, section->sh_size) : NULL;
	if (!start)
		return;
	module->table =
		calloc(section->sh_size / (sizeof(uint32_t) + sizeof(struct description)) + 1, sizeof(*module->table));
	if (!module->table)
		return;
	module->table_base = section->sh_addr;
	struct cursor rest = { start, section->sh_size }, record;
	for (uint32_t length; cursor_read(&rest, &length, sizeof(length)) && cursor_take(&rest, length, &record);) {
		int64_t at = record.pos - start;
		struct description found;
		if (cursor_read(&record, &found, sizeof(found)) && found.common_part)
			module->table[module->table_count++] = (struct table_entry){
				(int32_t)(at + (int64_t)offsetof(struct description, function) + found.function),
				(int32_t)(at - (int64_t)sizeof(length))
			};
	}
	qsort(module->table, module->table_count, sizeof(*module->table), by_function);
}

void module_read_table(struct module *module)
{
	if (!module->has_read_table && !from_header(module))
		from_section(module);
	module->has_read_table = true;
}
