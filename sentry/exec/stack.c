/* Lays out a new stack as Linux does. From the top: a null word, the program's name, the environment,
 * the arguments, the seed, and then the table that the stack pointer starts at. */
#include "sentry/exec/stack.h"

#include <cpuid.h>
#include <sys/auxv.h>

#include "platform/base/random.h"
#include "sentry/system.h"

#define STACK_ALIGNMENT 16
#define ROOM_TO_GROW (128 * KIB)
#define HWCAP2_FSGSBASE 2
/* What a signal frame needs beyond the extended state, with room for alignment. */
#define SIGNAL_FRAME_OVERHEAD 544
#define PLATFORM_NAME "x86_64"

/* What AT_RANDOM and AT_PLATFORM point to. */
struct seed {
	uint8_t random[16];
	char platform[8];
};

struct places {
	uint64_t name, seed;
};

static uint64_t processor_features(void)
{
	/* Asked once, since CPUID traps in a virtual machine. */
	static unsigned features;
	unsigned eax, ebx, ecx;
	if (!features)
		__cpuid(1, eax, ebx, ecx, features);
	return features;
}

/* Returns its length in words. */
static size_t fill_auxv(uint64_t auxv[MM_AUXV_WORDS], const struct stack_spec *spec, const struct places *places)
{
	const struct elf *program = spec->program;
	const uint64_t entries[][2] = {
		{ AT_SYSINFO_EHDR, spec->vdso_base },
		{ AT_MINSIGSTKSZ, align_up(platform_fpu_size() + SIGNAL_FRAME_OVERHEAD, STACK_ALIGNMENT) },
		{ AT_HWCAP, processor_features() },
		{ AT_PAGESZ, PAGE_BYTES },
		{ AT_CLKTCK, TICKS_PER_SECOND },
		{ AT_PHDR, elf_segment_table_address(program) },
		{ AT_PHENT, sizeof(Elf64_Phdr) },
		{ AT_PHNUM, program->header.e_phnum },
		{ AT_BASE, spec->interpreter_base },
		{ AT_FLAGS, 0 },
		{ AT_ENTRY, program->bias + program->header.e_entry },
		{ AT_UID, uid_shown(spec->cred, spec->cred->uid) },
		{ AT_EUID, uid_shown(spec->cred, spec->cred->euid) },
		{ AT_GID, gid_shown(spec->cred, spec->cred->gid) },
		{ AT_EGID, gid_shown(spec->cred, spec->cred->egid) },
		{ AT_SECURE, spec->secure },
		{ AT_RANDOM, places->seed + offsetof(struct seed, random) },
		{ AT_HWCAP2, getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE },
		{ AT_EXECFN, places->name },
		{ AT_PLATFORM, places->seed + offsetof(struct seed, platform) },
		{ AT_NULL, 0 },
	};
	_Static_assert(sizeof(entries) <= MM_AUXV_WORDS * sizeof(uint64_t), "auxv");
	memcpy(auxv, entries, sizeof(entries));
	return sizeof(entries) / sizeof(uint64_t);
}

/* Writes the pointers to a list that lies at `addr`, then a null one, and returns the word after. */
static uint64_t *fill_pointers(uint64_t *word, const struct string_list *list, uint64_t addr)
{
	size_t offset = 0;
	for (uint32_t i = 0; i < list->count; i++) {
		*word++ = addr + offset;
		offset += strlen(list->text.bytes + offset) + 1;
	}
	*word++ = 0;
	return word;
}

static int map_stack(struct mm *mm, const struct stack_spec *spec, uint64_t lowest_used)
{
	const Elf64_Phdr *wish = elf_find_segment(spec->program, PT_GNU_STACK);
	uint64_t top = mm_layout()->stack_top, used = top - page_down(lowest_used);
	uint64_t length = max(used, min(used + ROOM_TO_GROW, page_down(spec->limit)));
	struct map_request request = {
		.addr = top - length,
		.length = length,
		.prot = PROT_READ | PROT_WRITE | (wish && (wish->p_flags & PF_X) ? PROT_EXEC : 0),
		.flags = MAP_GROWSDOWN | MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
		.label = "[stack]",
	};
	int64_t result = mm_map(mm, &request);
	if (result == -EEXIST)
		return -ENOEXEC; /* the program claims the stack's addresses */
	return result < 0 ? (int)result : 0;
}

static int write_stack(struct mm *mm, const struct stack_spec *spec, const struct places *places, size_t table_words)
{
	const struct exec_args *args = spec->args;
	const struct mm_image *image = mm_image(mm);
	AUTO_FREE uint64_t *table = kalloc_buffer(table_words * sizeof(*table));
	if (!table)
		return -ENOMEM;
	table[0] = args->arguments.count;
	uint64_t *word = fill_pointers(table + 1, &args->arguments, image->arg_start);
	word = fill_pointers(word, &args->environment, image->env_start);
	memcpy(word, image->auxv, (size_t)(table + table_words - word) * sizeof(*word));

	struct seed seed = { .platform = PLATFORM_NAME };
	random_bytes(seed.random, sizeof(seed.random));

	/* The range is mapped and writable, so only a lack of memory can fail these. */
	bool failed = mm_write(mm, image->stack_start, table, table_words * sizeof(*table)) < 0 ||
		      mm_write(mm, places->seed, &seed, sizeof(seed)) < 0 ||
		      mm_write(mm, image->arg_start, args->arguments.text.bytes, args->arguments.text.length) < 0 ||
		      mm_write(mm, image->env_start, args->environment.text.bytes, args->environment.text.length) < 0 ||
		      mm_write(mm, places->name, spec->name, strlen(spec->name) + 1) < 0;
	return failed ? -ENOMEM : 0;
}

int stack_build(struct mm *mm, const struct stack_spec *spec)
{
	const struct exec_args *args = spec->args;
	struct mm_image *image = mm_image(mm);
	struct places places = { .name = mm_layout()->stack_top - sizeof(uint64_t) - (strlen(spec->name) + 1) };
	image->env_end = places.name;
	image->env_start = image->arg_end = image->env_end - args->environment.text.length;
	image->arg_start = image->arg_end - args->arguments.text.length;
	places.seed = align_down(image->arg_start - sizeof(struct seed), STACK_ALIGNMENT);

	size_t table_words = 1 + (args->arguments.count + 1) + (args->environment.count + 1);
	table_words += fill_auxv(image->auxv, spec, &places);
	image->stack_start = align_down(places.seed - table_words * sizeof(uint64_t), STACK_ALIGNMENT);

	int err = map_stack(mm, spec, image->stack_start);
	return err < 0 ? err : write_stack(mm, spec, &places, table_words);
}
