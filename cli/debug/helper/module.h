/* A module: an ELF file that a guest has mapped, or the vDSO. Only the parts in use are fetched, into a sparse copy
 * that libelf reads. Modules are shared by all the threads that map them. */
#pragma once

#include <libelf.h>

#include "cli/debug/helper/guest.h"

struct symbol {
	uint64_t start, size;
	const char *name;
	unsigned obscurity; /* among the names of one function, the lowest is shown */
};

/* An entry of libunwind's search table. Both count from the table's base. */
struct table_entry {
	int32_t function, description;
};

struct module {
	struct inspect_mapping mapping; /* the latest through which it was found */
	uint8_t *bytes;
	uint64_t size;
	Elf *elf; /* NULL if it is no ELF file for x86-64 */
	const Elf64_Phdr *segments;
	size_t segment_count;

	bool has_read_symbols, has_read_table;
	struct symbol *symbols; /* sorted */
	size_t symbol_count;
	struct table_entry *table; /* sorted */
	size_t table_count;
	uint64_t table_base; /* as the file counts addresses */
};

/* Where an address lies. */
struct place {
	const struct inspect_mapping *mapping; /* or NULL */
	struct module *module; /* or NULL */
	uint64_t bias; /* what the loader has added to the module's addresses */
};

struct place place_of(uint64_t addr);
/* Call between threads. It frees the modules if they have grown many or large. */
void modules_trim(void);

/* Each fetches a part, and gives NULL if it is not all in the file, or is too much. */
const void *module_part(struct module *module, uint64_t offset, uint64_t length);
const void *module_part_at(struct module *module, uint64_t addr, uint64_t length);
/* NULL if there is none. */
const Elf64_Phdr *module_segment(const struct module *module, uint32_t type);
/* The first of a type, or with a name if that is not NULL. */
const Elf64_Shdr *module_section(struct module *module, uint32_t type, const char *name);

/* symbols.c: the function that holds an address of the file's, or NULL. */
const struct symbol *module_symbol(struct module *module, uint64_t addr);
/* table.c: fills in the table, if the module has unwind information. */
void module_read_table(struct module *module);
