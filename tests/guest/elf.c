/* The ELF loader, on small programs that the tests write: sound, odd and damaged. */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>

#include "tests/guest/children.h"

#define PAGE 4096
#define FIXED_BASE 0x400000
#define RAN 42
/* The status of a child whose exec failed. */
#define REFUSED(error) (150 + (error))

enum {
	TEXT,
	DATA,
	SPARE,
	SEGMENTS
};

struct program {
	Elf64_Ehdr header;
	Elf64_Phdr segments[SEGMENTS];
	char interpreter[32];
	uint8_t code[64];
	uint8_t data[8], after_data[64];
};

/* The data segment lies one page above its place in the file, and two pages of zeroes follow it. */
#define DATA_OFFSET offsetof(struct program, data)
#define ZERO_BYTES (2 * PAGE)

/* Each piece of code leaves an exit code in edi. */
struct code {
	uint8_t bytes[48];
	size_t length;
};
#define CODE(...) ((struct code){ { __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }) })
#define WORD(value) (uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), (uint8_t)((value) >> 24)
/* For the first instruction, which is 7 bytes long: the distance to a place in the image. */
#define RELATIVE(offset) WORD((offset) - (offsetof(struct program, code) + 7))

#define EXIT_RAN CODE(0xbf, WORD(RAN)) /* mov $RAN, %edi */
#define EXIT_WITH_BYTE_AT(offset) CODE(0x0f, 0xb6, 0x3d, RELATIVE(offset)) /* movzbl offset(%rip), %edi */
#define STORE_AT(offset) CODE(0xc6, 0x05, RELATIVE(offset), 1, 0xbf, WORD(RAN)) /* movb $1, offset(%rip) */

static struct program program_new(uint16_t type, struct code code)
{
	static const uint8_t exit_call[] = { 0xb8, WORD(231), 0x0f, 0x05 };
	uint64_t base = type == ET_EXEC ? FIXED_BASE : 0;
	struct program p = {
		.header = {
			.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			.e_type = type,
			.e_machine = EM_X86_64,
			.e_version = EV_CURRENT,
			.e_entry = base + offsetof(struct program, code),
			.e_phoff = offsetof(struct program, segments),
			.e_ehsize = sizeof(Elf64_Ehdr),
			.e_phentsize = sizeof(Elf64_Phdr),
			.e_phnum = SEGMENTS,
		},
		.segments[TEXT] = { PT_LOAD, PF_R | PF_X, 0, base, 0, DATA_OFFSET, DATA_OFFSET, PAGE },
		.segments[DATA] = { PT_LOAD, PF_R | PF_W, DATA_OFFSET, base + PAGE + DATA_OFFSET, 0, sizeof(p.data),
				    sizeof(p.data) + ZERO_BYTES, PAGE },
		.data = { RAN },
	};
	memcpy(p.code, code.bytes, code.length);
	memcpy(p.code + code.length, exit_call, sizeof(exit_call));
	memset(p.after_data, 0x55, sizeof(p.after_data));
	return p;
}

static void save(const char *path, const void *bytes, size_t length)
{
	unlink(path);
	int fd = OK(open(path, O_WRONLY | O_CREAT, 0755));
	CHECK_EQ(write(fd, bytes, length), length);
	close(fd);
}

static int run_bytes(const void *bytes, size_t length)
{
	save("program", bytes, length);
	return wait_for(SPAWN({
		execve("program", (char *[]){ "program", "argument", NULL }, NULL);
		_exit(REFUSED(errno));
	}));
}

static int run(struct program p)
{
	return run_bytes(&p, sizeof(p));
}

static struct program with_interpreter(struct program p, const char *name)
{
	memcpy(p.interpreter, name, strlen(name) + 1);
	p.segments[SPARE] =
		(Elf64_Phdr){ PT_INTERP, PF_R, offsetof(struct program, interpreter), .p_filesz = strlen(name) + 1 };
	return p;
}

/* Runs a sound fixed program after one change to it. */
#define RUN_CHANGED(change)                                        \
	({                                                         \
		struct program p = program_new(ET_EXEC, EXIT_RAN); \
		p.change;                                          \
		run(p);                                            \
	})

/* Linux finds some damage only once the old program is gone, and then kills the process. */
static bool is_rejected(int status)
{
	return status == REFUSED(ENOEXEC) || status == 128 + SIGSEGV || status == 128 + SIGBUS;
}

TEST(fixed_and_position_independent_programs_run)
{
	CHECK_EQ(run(program_new(ET_EXEC, EXIT_WITH_BYTE_AT(PAGE + DATA_OFFSET))), RAN);
	CHECK_EQ(run(program_new(ET_DYN, EXIT_WITH_BYTE_AT(PAGE + DATA_OFFSET))), RAN);
}

TEST(memory_beyond_the_files_part_is_zeroed_and_writable)
{
	size_t zeroes = PAGE + offsetof(struct program, after_data);
	CHECK_EQ(run(program_new(ET_EXEC, EXIT_WITH_BYTE_AT(zeroes))), 0);
	CHECK_EQ(run(program_new(ET_EXEC, EXIT_WITH_BYTE_AT(zeroes + ZERO_BYTES - 1))), 0);
	CHECK_EQ(run(program_new(ET_EXEC, STORE_AT(zeroes + ZERO_BYTES - 1))), RAN);
}

TEST(a_segment_may_have_no_part_in_the_file)
{
	struct program p = program_new(ET_EXEC, EXIT_WITH_BYTE_AT(PAGE + DATA_OFFSET));
	p.segments[DATA].p_filesz = 0;
	CHECK_EQ(run(p), 0);
}

TEST(text_is_not_writable)
{
	CHECK_EQ(run(program_new(ET_EXEC, STORE_AT(0))), 128 + SIGSEGV);
}

TEST(the_stack_is_aligned_and_starts_with_the_argument_count)
{
	/* mov %esp, %edi; and $15, %edi; add (%rsp), %edi */
	CHECK_EQ(run(program_new(ET_EXEC, CODE(0x89, 0xe7, 0x83, 0xe7, 0x0f, 0x03, 0x3c, 0x24))), 2);
}

TEST(registers_start_at_zero)
{
	/* or %rdx, %rdi; or %rsi, %rdi; or %rbx, %rdi; or %rbp, %rdi; or %r12, %rdi; setnz %dil */
	struct code code = CODE(0x48, 0x09, 0xd7, 0x48, 0x09, 0xf7, 0x48, 0x09, 0xdf, 0x48, 0x09, 0xef, 0x4c, 0x09,
				0xe7, 0x40, 0x0f, 0x95, 0xc7);
	CHECK_EQ(run(program_new(ET_EXEC, code)), 0);
}

TEST(the_stack_is_executable_only_on_request)
{
	/* push $(ret); mov %rsp, %rax; call *%rax */
	struct program p = program_new(ET_EXEC, CODE(0x68, WORD(0xc3), 0x48, 0x89, 0xe0, 0xff, 0xd0, 0xbf, WORD(RAN)));
	p.segments[SPARE] = (Elf64_Phdr){ .p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W };
	CHECK_EQ(run(p), 128 + SIGSEGV);
	p.segments[SPARE].p_flags |= PF_X;
	CHECK_EQ(run(p), RAN);
}

TEST(the_segment_table_may_lie_far_into_the_file)
{
	static struct {
		struct program program;
		char gap[3 * PAGE];
		Elf64_Phdr segments[SEGMENTS];
	} file;
	file.program = program_new(ET_EXEC, EXIT_RAN);
	memcpy(file.segments, file.program.segments, sizeof(file.segments));
	memset(file.program.segments, 0, sizeof(file.segments));
	file.program.header.e_phoff = (uint64_t)((char *)file.segments - (char *)&file);
	CHECK_EQ(run_bytes(&file, sizeof(file)), RAN);
}

TEST(fields_that_linux_ignores_may_hold_anything)
{
	CHECK_EQ(RUN_CHANGED(header.e_version = 9), RAN);
	CHECK_EQ(RUN_CHANGED(header.e_shoff = UINT64_MAX), RAN);
	CHECK_EQ(RUN_CHANGED(segments[TEXT].p_align = 12345), RAN);
	CHECK_EQ(RUN_CHANGED(segments[SPARE].p_type = 0x6abcdef0), RAN);
}

TEST(the_interpreter_runs_in_place_of_the_program)
{
	struct program interpreter = program_new(ET_DYN, EXIT_RAN);
	save("loader", &interpreter, sizeof(interpreter));
	CHECK_EQ(run(with_interpreter(program_new(ET_EXEC, EXIT_WITH_BYTE_AT(0)), "loader")), RAN);
	CHECK_EQ(run(with_interpreter(program_new(ET_DYN, EXIT_WITH_BYTE_AT(0)), "loader")), RAN);
}

TEST(a_missing_or_damaged_interpreter_is_named_by_the_error)
{
	struct program p = with_interpreter(program_new(ET_DYN, EXIT_RAN), "loader");
	CHECK_EQ(run(p), REFUSED(ENOENT));
	static const char zeroes[PAGE];
	save("loader", zeroes, sizeof(zeroes));
	CHECK_EQ(run(p), REFUSED(ELIBBAD));
	save("loader", zeroes, 1);
	CHECK_EQ(run(p), REFUSED(EIO));
	p.segments[SPARE].p_filesz--;
	CHECK_EQ(run(p), REFUSED(ENOEXEC));
	p.segments[SPARE].p_filesz = UINT64_MAX;
	CHECK_EQ(run(p), REFUSED(ENOEXEC));
}

TEST(a_damaged_header_gives_enoexec)
{
	CHECK_EQ(RUN_CHANGED(header.e_ident[EI_MAG3] = 'G'), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_type = ET_REL), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_machine = EM_NONE), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_phentsize = 8), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_phnum = 0), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_phnum = UINT16_MAX), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_phoff = PAGE), REFUSED(ENOEXEC));
	CHECK_EQ(RUN_CHANGED(header.e_phoff = UINT64_MAX - 8), REFUSED(ENOEXEC));
}

TEST(a_file_cut_within_its_headers_gives_enoexec)
{
	struct program p = program_new(ET_EXEC, EXIT_RAN);
	for (size_t length = 1; length < offsetof(struct program, interpreter); length += 21)
		CHECK_EQ(run_bytes(&p, length), REFUSED(ENOEXEC));
}

TEST(a_program_with_an_impossible_segment_does_not_run)
{
	CHECK(is_rejected(RUN_CHANGED(segments[DATA].p_memsz = 1)));
	CHECK(is_rejected(RUN_CHANGED(segments[DATA].p_memsz = UINT64_MAX)));
	CHECK(is_rejected(RUN_CHANGED(segments[DATA].p_offset += 1)));
	CHECK(is_rejected(RUN_CHANGED(segments[DATA].p_offset += 1 << 20)));
	CHECK(is_rejected(RUN_CHANGED(segments[DATA].p_offset -= PAGE)));
	CHECK(is_rejected(RUN_CHANGED(segments[DATA].p_vaddr |= 0xffff800000000000)));
	CHECK(is_rejected(RUN_CHANGED(segments[TEXT].p_type = PT_NULL)));
	CHECK(is_rejected(RUN_CHANGED(header.e_entry = 0xffff800000000000)));
}

TEST(no_damaged_byte_of_the_headers_disturbs_the_caller)
{
	for (size_t offset = 0; offset < offsetof(struct program, interpreter); offset++) {
		struct program p = program_new(offset % 2 ? ET_DYN : ET_EXEC, EXIT_RAN);
		((uint8_t *)&p)[offset] ^= 0x80;
		int status = run(p);
		CHECK(status == RAN || status > 128);
	}
}
