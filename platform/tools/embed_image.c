/* embed-image NAME ELF: prints a header with the loaded image of a freestanding program as
 * `NAME_image`, and the offset of each global symbol as `NAME_at_SYMBOL`. Runs at build time. */
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void fail(const char *what)
{
	fprintf(stderr, "embed-image: %s\n", what);
	exit(EXIT_FAILURE);
}

/* The image must be one segment, with nothing left to zero. */
static GElf_Phdr only_segment(Elf *elf)
{
	GElf_Phdr found = { 0 }, segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		if (found.p_type == PT_LOAD)
			fail("the image has more than one segment");
		found = segment;
	}
	if (found.p_type != PT_LOAD || found.p_filesz != found.p_memsz)
		fail("the image has no segment, or has uninitialised data");
	return found;
}

static void print_symbols(Elf *elf, const char *name, const GElf_Phdr *segment)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header))
			fail(elf_errmsg(-1));
		if (header.sh_type == SHT_RELA && header.sh_size)
			fail("the image needs relocation");
		if (header.sh_type != SHT_SYMTAB)
			continue;
		GElf_Sym symbol;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
			GElf_Addr offset = symbol.st_value - segment->p_vaddr;
			if (GELF_ST_BIND(symbol.st_info) == STB_GLOBAL && symbol.st_shndx != SHN_ABS &&
			    offset <= segment->p_filesz)
				printf("#define %s_at_%s %#lx\n", name, elf_strptr(elf, header.sh_link, symbol.st_name),
				       offset);
		}
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		fail("usage: embed-image NAME ELF");
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(open(argv[2], O_RDONLY), ELF_C_READ, NULL);
	size_t size;
	const unsigned char *file = elf ? (const unsigned char *)elf_rawfile(elf, &size) : NULL;
	if (!file)
		fail(elf_errmsg(-1));

	GElf_Phdr segment = only_segment(elf);
	puts("#pragma once");
	print_symbols(elf, argv[1], &segment);
	printf("__attribute__((unused)) static const unsigned char %s_image[] = {", argv[1]);
	for (size_t i = 0; i < segment.p_filesz; i++)
		printf("%s%u,", i % 24 ? "" : "\n\t", file[segment.p_offset + i]);
	puts("\n};");
	elf_end(elf);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
