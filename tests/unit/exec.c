/* The parts of exec that need no task: `#!` lines, ELF headers and the rules for privileges. */
#include "sentry/exec/elf.h"
#include "sentry/exec/privileges.h"
#include "sentry/exec/script.h"
#include "tests/unit/unit.h"

#define USER 1000
#define KILL_BIT ((uint64_t)1 << CAP_KILL)

static bool parse(const char *bytes, size_t length, struct script_line *line)
{
	return script_parse((struct cursor){ (const uint8_t *)bytes, length }, line);
}

UNIT_TEST(a_script_line_ends_at_a_null_byte)
{
	struct script_line line;
	static const char bytes[] = "#!/bin/sh\0 -x\n";
	ck_assert(parse(bytes, sizeof(bytes), &line));
	ck_assert_str_eq(line.interpreter, "/bin/sh");
	ck_assert_str_eq(line.argument, "");
}

UNIT_TEST(an_interpreters_name_is_taken_whole_or_not_at_all)
{
	char bytes[2 * SCRIPT_LINE_SIZE] = "#!";
	for (size_t length = 0; length < sizeof(bytes) - 2; length++) {
		struct script_line line;
		memset(bytes + 2, 'a', length);
		bytes[2 + length] = '\n';
		bool fits = length > 0 && 2 + length < SCRIPT_LINE_SIZE;
		ck_assert_int_eq(parse(bytes, sizeof(bytes), &line), fits);
		if (fits)
			ck_assert_uint_eq(strlen(line.interpreter), length);
	}
}

/* Reads a one-page file with one segment. The headers lie within the head, so no file op runs. */
static int read_with_segment(Elf64_Phdr segment, struct elf *elf)
{
	static struct inode inode = { .size = PAGE_BYTES };
	static struct file file = { .inode = &inode };
	static struct executable source = { .file = &file, .head_length = sizeof(source.head) };
	Elf64_Ehdr header = {
		.e_ident = ELFMAG,
		.e_type = ET_DYN,
		.e_machine = EM_X86_64,
		.e_phoff = sizeof(header),
		.e_phentsize = sizeof(segment),
		.e_phnum = 1,
	};
	segment.p_type = PT_LOAD;
	memcpy(source.head, &header, sizeof(header));
	memcpy(source.head + sizeof(header), &segment, sizeof(segment));
	*elf = (struct elf){ 0 };
	int err = elf_read(&source, elf);
	elf_free(elf);
	return err;
}

UNIT_TEST(an_accepted_segment_lies_within_the_file_and_the_address_space)
{
	static const uint64_t edges[] = { 0,	     1,		PAGE_BYTES,  PAGE_BYTES + 1,
					  GUEST_TOP, INT64_MAX, -PAGE_BYTES, UINT64_MAX };
	const size_t n = ARRAY_SIZE(edges);
	size_t accepted = 0;
	for (size_t i = 0; i < n * n * n * n; i++) {
		Elf64_Phdr s = { .p_offset = edges[i % n],
				 .p_vaddr = edges[i / n % n],
				 .p_filesz = edges[i / n / n % n],
				 .p_memsz = edges[i / n / n / n] };
		struct elf elf;
		if (read_with_segment(s, &elf) < 0)
			continue;
		accepted++;
		ck_assert(elf.low <= s.p_vaddr && (__uint128_t)s.p_vaddr + s.p_memsz <= elf.high);
		ck_assert(elf.high <= GUEST_TOP);
		ck_assert(s.p_filesz == 0 || (__uint128_t)s.p_offset + s.p_filesz <= PAGE_BYTES);
	}
	ck_assert_uint_gt(accepted, 0);
}

static struct cred ordinary_user(void)
{
	return (struct cred){
		.uid = USER,
		.euid = USER,
		.gid = USER,
		.egid = USER,
		.bounding = CAPS_ALL,
		.inheritable = KILL_BIT,
		.permitted = KILL_BIT,
		.ambient = KILL_BIT,
	};
}

UNIT_TEST(a_setuid_root_program_gets_the_bounding_set_and_no_ambient_set)
{
	struct cred cred = ordinary_user();
	ck_assert(privileges_for_exec(&cred, &(struct exec_grant){ .mode = S_ISUID }));
	ck_assert(cred.uid == USER && cred.euid == 0 && cred.suid == 0 && cred.fsuid == 0);
	ck_assert(cred.effective == CAPS_ALL && cred.ambient == 0);
}

UNIT_TEST(a_confined_caller_gains_nothing_from_a_setuid_program)
{
	struct cred cred = ordinary_user();
	privileges_for_exec(&cred, &(struct exec_grant){ .mode = S_ISUID | S_ISGID | S_IXGRP, .confined = true });
	ck_assert(cred.euid == USER && cred.egid == USER);
	ck_assert_uint_eq(cred.permitted & ~KILL_BIT, 0);
}

UNIT_TEST(a_setgid_bit_counts_only_if_the_group_may_execute)
{
	struct cred cred = ordinary_user();
	ck_assert(!privileges_for_exec(&cred, &(struct exec_grant){ .mode = S_ISGID, .gid = 5 }));
	ck_assert(cred.egid == USER && cred.effective == KILL_BIT);
	ck_assert(privileges_for_exec(&cred, &(struct exec_grant){ .mode = S_ISGID | S_IXGRP, .gid = 5 }));
	ck_assert(cred.egid == 5 && cred.effective == 0);
}
