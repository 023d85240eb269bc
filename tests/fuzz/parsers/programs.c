/* Targets for the code that a guest brings: ELF files, scripts, instructions and seccomp programs. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>

#include "fs/filesystems.h"
#include "platform/base/alloc.h"
#include "sentry/exec/elf.h"
#include "sentry/exec/script.h"
#include "sentry/patch/decode.h"
#include "sentry/patch/functions.h"
#include "sentry/patch/rewrite.h"
#include "sentry/seccomp/bpf.h"
#include "tests/fuzz/parsers/fuzz.h"

#define LONGEST_INSTRUCTION 15
#define BASE 0x400000

/* mov $39, %eax; syscall; cmpb $0, 0x100(%rip); je; xor %eax, %eax; syscall; mov %rbx, %rdi; syscall; ret; padding */
#define CALLS \
	"\xb8\x27\0\0\0\x0f\x05\x80\x3d\0\1\0\0\0\x74\x04\x31\xc0\x0f\x05\x48\x89\xdf\x0f\x05\xc3\xcc\xcc\xcc\xcc\xcc"

/* With each table that names functions. */
struct program {
	Elf64_Ehdr header;
	Elf64_Phdr segments[3];
	Elf64_Shdr sections[2];
	Elf64_Sym symbol;
	struct {
		uint32_t form, frames, count;
		int32_t function, record;
		uint32_t length, common;
		int32_t start;
		uint32_t size;
	} unwind;
	uint64_t go[11];
	char interpreter[sizeof("/lib/ld.so")], code[sizeof(CALLS)];
};

#define AT(member) ((int32_t)offsetof(struct program, member))

static void seed_elf(void)
{
	static const struct program program = {
		{ ELFMAG, ET_DYN, EM_X86_64, .e_phoff = AT(segments), AT(sections), .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 3, .e_shnum = 2 },
		{ { PT_LOAD, PF_R | PF_X, 0, BASE, BASE, sizeof(program), sizeof(program), PAGE_BYTES },
		  { PT_INTERP, PF_R, AT(interpreter), .p_filesz = sizeof(program.interpreter) },
		  { PT_GNU_EH_FRAME, PF_R, AT(unwind), BASE + AT(unwind) } },
		{ { .sh_type = SHT_SYMTAB, .sh_offset = AT(symbol), sizeof(Elf64_Sym) },
		  { .sh_type = SHT_PROGBITS, .sh_offset = AT(go) } },
		{ .st_info = STT_FUNC, .st_value = BASE + AT(code), sizeof(CALLS) },
		{ 0x3b031b01, 0, 1, AT(code) - AT(unwind), AT(unwind.length) - AT(unwind),
		  .start = AT(code) - AT(unwind.start), sizeof(CALLS) },
		{ 0xfffffff1, 1, 0, BASE + AT(code), [8] = 9 * sizeof(uint64_t), 0, sizeof(CALLS) },
		"/lib/ld.so",
		CALLS,
	};
	seed_put(&program, sizeof(program));
	seed_end();
}

static void check_elf(const struct elf *elf)
{
	char name[PATH_MAX];
	const Elf64_Phdr *interpreter = elf_find_segment(elf, PT_INTERP);
	ASSERT(elf->low < elf->high && elf->high <= GUEST_TOP);
	if (interpreter && elf_read_interpreter(elf, interpreter, name) == 0)
		ASSERT(memchr(name, '\0', sizeof(name)));
	elf_segment_table_address(elf);
	elf_record_extents(elf, &(struct mm_image){ 0 });
}

static void fuzz_elf(struct cursor input)
{
	struct executable source = { .head_length = min(input.left, sizeof(source.head)) };
	struct iter bytes = iter_of_buffer((void *)input.pos, input.left);
	struct elf elf = { 0 };
	memcpy(source.head, input.pos, source.head_length);
	ASSERT(memfd_new("program", 0, &source.file) == 0);
	ASSERT(source.file->ops->write(source.file, &bytes, &(int64_t){ 0 }, false) == (int64_t)input.left);
	if (elf_read(&source, &elf) == 0)
		check_elf(&elf);
	elf_free(&elf);
	file_unref(source.file);
}
FUZZ_TARGET(elf)

static void seed_script(void)
{
	seed_texts((const char *[]){ "#!/bin/sh\necho\n", "#! \t/usr/bin/env  -S a b \n",
				     format_string("#!/%0*d x", SCRIPT_LINE_SIZE - 5, 0), NULL });
}

static void fuzz_script(struct cursor input)
{
	struct script_line line;
	if (script_parse(input, &line))
		ASSERT(line.interpreter[0] && !strpbrk(line.interpreter, " \t\n") && !strchr(line.argument, '\n'));
}
FUZZ_TARGET(script)

static void seed_functions(void)
{
	seed_elf();
}

struct checked_sink {
	struct function_sink sink;
	struct span code;
};

static void check_function(struct function_sink *sink, uint64_t offset, uint64_t length)
{
	struct span code = container_of(sink, struct checked_sink, sink)->code;
	uint64_t start = offset - code.addr;
	ASSERT(start < code.length && length <= code.length - start);
}

static void fuzz_functions(struct cursor input)
{
	AUTO(hostfile) *file = hostfile_new(file_of(input), input.left, true);
	struct checked_sink checked = { .sink.found = check_function };
	if (find_code_segment(file, input.left / 2, &checked.code))
		list_functions(file, input.left / 2, &checked.sink);
}
FUZZ_TARGET(functions)

static void seed_instructions(void)
{
	SEED_LITERAL("\xff\xff" CALLS);
	seed_end();
	SEED_LITERAL("\x10\x08\xf3\x0f\x1e\xfa\x66\x0f\x3a\x0f\xc1\x08\xc5\xf8\x77\xc4\xe2\x7d\x78\xc0"
		     "\x62\xe1\xfe\x28\x6f\x47\x01\x48\xb8\1\2\3\4\5\6\7\x08" CALLS);
	seed_end();
}

static void check_decoding(struct cursor code)
{
	struct instruction found;
	for (size_t before = code.left; decode_instruction(&code, &found); before = code.left) {
		ASSERT(found.length == before - code.left && found.length > 0 && found.length <= LONGEST_INSTRUCTION);
		ASSERT(!found.relative_at || found.relative_at + sizeof(int32_t) <= found.length);
	}
}

/* The first two bytes say how much room the rewriter has. */
static void fuzz_instructions(struct cursor input)
{
	struct rewrite rewrite = { .call_jump = { (const uint8_t *)"\xff\xe7", 2 } };
	rewrite.trampolines_capacity = 4 * take_byte(&input);
	rewrite.origin_capacity = take_byte(&input);
	rewrite.code = copy_of(input);
	rewrite.length = (uint32_t)input.left;
	rewrite.trampolines = malloc(rewrite.trampolines_capacity);
	rewrite.origins = malloc(rewrite.origin_capacity * sizeof(struct origin));
	check_decoding(input);
	rewrite_function(&rewrite, 0, rewrite.length);
	ASSERT(rewrite.changed || memcmp(rewrite.code, input.pos, input.left) == 0);
	for (uint32_t i = 0; i < rewrite.origin_count; i++)
		ASSERT(rewrite.origins[i].original < rewrite.length);
	free(rewrite.code);
	free(rewrite.trampolines);
	free(rewrite.origins);
}
FUZZ_TARGET(instructions)

static void seed_seccomp(void)
{
	static const struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_STMT(BPF_ST, 3),
		BPF_STMT(BPF_LDX | BPF_MEM, 3),
		BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
		BPF_STMT(BPF_ALU | BPF_LSH | BPF_X, 0),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 31),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 1, 0),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_RET | BPF_A, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	SEED_VALUE(struct abi_seccomp_data, 1, .arguments = { 40 });
	seed_put(code, sizeof(code));
	seed_end();
}

/* An answer that did not depend on the details is cached, so it must hold for any. */
static void fuzz_seccomp(struct cursor input)
{
	struct abi_seccomp_data data;
	bool saw_details = false;
	if (!cursor_read(&input, &data, sizeof(data)))
		return;
	uint32_t count = (uint32_t)(input.left / sizeof(struct abi_bpf_instruction));
	struct abi_bpf_instruction *code = copy_of((struct cursor){ input.pos, count * sizeof(*code) });
	if (bpf_is_valid(code, count)) {
		uint32_t answer = bpf_run(code, &data, &saw_details);
		const struct abi_seccomp_data bare = { data.number, data.architecture };
		ASSERT(saw_details || bpf_run(code, &bare, &saw_details) == answer);
	}
	free(code);
}
FUZZ_TARGET(seccomp)
