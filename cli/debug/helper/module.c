/* Finds modules, and fetches their parts. */
#include "cli/debug/helper/module.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MODULES_MAX 512
#define FILE_SIZE_MAX (2 * GIB)
#define FETCHED_MAX (256 * MIB)

static struct module modules[MODULES_MAX];
static size_t module_count;
static uint64_t fetched;

static bool is_vdso(const struct inspect_mapping *mapping)
{
	return !mapping->file_size && strcmp(mapping->name, "[vdso]") == 0;
}

const void *module_part(struct module *module, uint64_t offset, uint64_t length)
{
	if (offset > module->size || length > module->size - offset || length > FETCHED_MAX - fetched)
		return NULL;
	uint8_t *part = module->bytes + offset;
	/* libelf has checked the headers, and may go on using them, so no byte is fetched twice. */
	uint8_t *has_page = module->bytes + page_up(module->size);
	for (uint64_t start = page_down(offset), end; start < offset + length; start = end) {
		end = start + PAGE_BYTES;
		if (has_page[start >> PAGE_BITS])
			continue;
		while (end < offset + length && !has_page[end >> PAGE_BITS])
			end += PAGE_BYTES;
		uint64_t count = min(end, module->size) - start;
		fetched = min(fetched + count, FETCHED_MAX);
		if (is_vdso(&module->mapping)
			    ? guest_read_memory(module->mapping.start + start, module->bytes + start, count) != count
			    : !guest_read_file(&module->mapping, start, module->bytes + start, count))
			return NULL;
		memset(has_page + (start >> PAGE_BITS), true, (end - start) >> PAGE_BITS);
	}
	return part;
}

const void *module_part_at(struct module *module, uint64_t addr, uint64_t length)
{
	for (const Elf64_Phdr *segment = module->segments; segment < module->segments + module->segment_count;
	     segment++)
		if (segment->p_type == PT_LOAD && addr - segment->p_vaddr < segment->p_filesz)
			return module_part(module, segment->p_offset + (addr - segment->p_vaddr), length);
	return NULL;
}

const Elf64_Phdr *module_segment(const struct module *module, uint32_t type)
{
	for (size_t i = 0; i < module->segment_count; i++)
		if (module->segments[i].p_type == type)
			return &module->segments[i];
	return NULL;
}

const Elf64_Shdr *module_section(struct module *module, uint32_t type, const char *name)
{
	size_t names = 0;
	if (name) {
		const Elf64_Shdr *header = elf_getshdrstrndx(module->elf, &names) == 0
						   ? elf64_getshdr(elf_getscn(module->elf, names))
						   : NULL;
		if (!header || !module_part(module, header->sh_offset, header->sh_size))
			return NULL;
	}
	for (Elf_Scn *section = NULL; (section = elf_nextscn(module->elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		if (header && (name ? strcmp(elf_strptr(module->elf, names, header->sh_name) ?: "", name) == 0
				    : header->sh_type == type))
			return header;
	}
	return NULL;
}

static void read_headers(struct module *module)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)module_part(module, 0, sizeof(*header));
	if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
	    header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_machine != EM_X86_64 ||
	    !module_part(module, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
		return;
	/* A program runs without section headers, so bad ones must not hide the rest of it. */
	if (!header->e_shnum || !module_part(module, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
		header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	module->elf = elf_memory((char *)module->bytes, module->size);
	module->segments = module->elf ? elf64_getphdr(module->elf) : NULL;
	if (!module->segments || elf_getphdrnum(module->elf, &module->segment_count) < 0)
		module->segment_count = 0;
}

/* The copy, and then a byte for each page that says whether it has been fetched. */
static size_t room_for(uint64_t size)
{
	return page_up(size) + page_up((size >> PAGE_BITS) + 1);
}

static struct module *module_of(const struct inspect_mapping *mapping)
{
	uint64_t size = is_vdso(mapping) ? mapping->end - mapping->start : mapping->file_size;
	for (struct module *module = modules; module < modules + module_count; module++) {
		if (module->size == size && module->mapping.device == mapping->device &&
		    module->mapping.inode == mapping->inode && strcmp(module->mapping.name, mapping->name) == 0) {
			module->mapping = *mapping;
			return module;
		}
	}
	if (!size || size > FILE_SIZE_MAX || module_count == MODULES_MAX)
		return NULL;
	void *bytes =
		mmap(NULL, room_for(size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	struct module *module = &modules[module_count++];
	*module = (struct module){ .mapping = *mapping, .bytes = bytes, .size = size };
	read_headers(module);
	return module;
}

struct place place_of(uint64_t addr)
{
	const struct inspect_mapping *mapping = guest_mapping_at(addr);
	struct module *module = mapping ? module_of(mapping) : NULL;
	for (size_t i = 0; module && i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];
		uint64_t into = addr - mapping->start + mapping->offset - segment->p_offset;
		if (segment->p_type == PT_LOAD && into < segment->p_filesz)
			return (struct place){ mapping, module, addr - (segment->p_vaddr + into) };
	}
	return (struct place){ .mapping = mapping };
}

void modules_trim(void)
{
	/* A thread that went away has left some half read. */
	if (module_count < MODULES_MAX / 2 && fetched < FETCHED_MAX / 2 && !guest_has_moved_on())
		return;
	for (struct module *module = modules; module < modules + module_count; module++) {
		free(module->symbols);
		free(module->table);
		elf_end(module->elf);
		munmap(module->bytes, room_for(module->size));
	}
	module_count = fetched = 0;
}
