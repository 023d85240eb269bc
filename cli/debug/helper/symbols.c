/* A module's function names: from .symtab, or from the dynamic symbols, which stripping leaves. */
#include <stdlib.h>
#include <string.h>

#include "cli/debug/helper/module.h"

#define SIZELESS_OBSCURITY 4
/* Bounds the work on a crafted file. */
#define GNU_HASH_CHAIN_MAX (1 << 20)

struct symbol_table {
	const uint8_t *entries; /* perhaps not aligned */
	uint64_t count;
	const char *names;
	uint64_t names_size;
};

static struct symbol_table from_sections(struct module *module)
{
	const Elf64_Shdr *table = module_section(module, SHT_SYMTAB, NULL);
	const Elf64_Shdr *names = table ? elf64_getshdr(elf_getscn(module->elf, table->sh_link)) : NULL;
	if (!names)
		return (struct symbol_table){ 0 };
	return (struct symbol_table){ module_part(module, table->sh_offset, table->sh_size),
				      table->sh_size / sizeof(Elf64_Sym),
				      module_part(module, names->sh_offset, names->sh_size), names->sh_size };
}

static uint64_t dynamic_value(struct module *module, int64_t tag)
{
	const Elf64_Phdr *segment = module_segment(module, PT_DYNAMIC);
	if (!segment || !module_part(module, segment->p_offset, segment->p_filesz))
		return 0;
	const Elf_Data *data =
		elf_getdata_rawchunk(module->elf, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_DYN);
	const Elf64_Dyn *entries = data ? data->d_buf : NULL;
	for (size_t i = 0; entries && i < data->d_size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++)
		if (entries[i].d_tag == tag)
			return entries[i].d_un.d_val;
	return 0;
}

/* 0 if it cannot be read. */
static uint32_t word_at(struct module *module, uint64_t table, uint64_t index)
{
	uint32_t word = 0;
	const void *bytes = module_part_at(module, table + index * sizeof(word), sizeof(word));
	if (bytes)
		memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Nothing says how many dynamic symbols there are, but the hash tables cover them all. */
static uint64_t count_dynamic_symbols(struct module *module)
{
	uint64_t plain = dynamic_value(module, DT_HASH), gnu = dynamic_value(module, DT_GNU_HASH);
	if (plain || !gnu)
		return plain ? word_at(module, plain, 1) : 0;
	uint64_t buckets = min(word_at(module, gnu, 0), (uint32_t)GNU_HASH_CHAIN_MAX), first = word_at(module, gnu, 1);
	uint64_t buckets_at = 4 + 2 * (uint64_t)word_at(module, gnu, 2), last = 0;
	for (uint64_t i = 0; i < buckets; i++)
		last = max(last, (uint64_t)word_at(module, gnu, buckets_at + i));
	if (last < first)
		return first;
	for (uint64_t end = last + GNU_HASH_CHAIN_MAX; last < end; last++)
		if (word_at(module, gnu, buckets_at + buckets + (last - first)) & 1)
			return last + 1;
	return 0;
}

static struct symbol_table from_dynamic_segment(struct module *module)
{
	uint64_t count = count_dynamic_symbols(module), names_size = dynamic_value(module, DT_STRSZ);
	return (struct symbol_table){
		module_part_at(module, dynamic_value(module, DT_SYMTAB), count * sizeof(Elf64_Sym)), count,
		module_part_at(module, dynamic_value(module, DT_STRTAB), names_size), names_size
	};
}

static int by_start(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;
	if (left->start != right->start)
		return left->start < right->start ? -1 : 1;
	return (left->obscurity < right->obscurity) - (left->obscurity > right->obscurity);
}

static bool read_table(struct module *module, struct symbol_table table)
{
	/* With a last terminator, every name has one. */
	if (!table.entries || !table.count || !table.names || !table.names_size || table.names[table.names_size - 1])
		return false;
	module->symbols = calloc(table.count, sizeof(*module->symbols));
	for (uint64_t i = 0; module->symbols && i < table.count; i++) {
		Elf64_Sym entry;
		memcpy(&entry, table.entries + i * sizeof(entry), sizeof(entry));
		unsigned type = ELF64_ST_TYPE(entry.st_info);
		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF ||
		    entry.st_name >= table.names_size)
			continue;
		const char *name = table.names + entry.st_name;
		unsigned obscurity = (name[0] == '_') + (name[0] == '_' && name[1] == '_') +
				     (ELF64_ST_BIND(entry.st_info) == STB_LOCAL) + !entry.st_size * SIZELESS_OBSCURITY;
		module->symbols[module->symbol_count++] =
			(struct symbol){ entry.st_value, max(entry.st_size, (uint64_t)1), name, obscurity };
	}
	if (module->symbol_count)
		qsort(module->symbols, module->symbol_count, sizeof(*module->symbols), by_start);
	return true;
}

const struct symbol *module_symbol(struct module *module, uint64_t addr)
{
	if (!module->has_read_symbols && !read_table(module, from_sections(module)))
		read_table(module, from_dynamic_segment(module));
	module->has_read_symbols = true;
	size_t low = 0, high = module->symbol_count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (module->symbols[middle].start <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	const struct symbol *symbol = low ? &module->symbols[low - 1] : NULL;
	return symbol && addr - symbol->start < symbol->size ? symbol : NULL;
}
