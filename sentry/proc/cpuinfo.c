/* /proc/cpuinfo, from the CPUID instruction, which guest code can run for itself anyway.
 * The sandbox's processors appear as the cores of one package. */
#include <cpuid.h>
#include <string.h>

#include "sentry/proc/proc.h"

#define EXTENDED 0x80000000u
#define BRAND_LEAF (EXTENDED + 2)
#define BRAND_LEAVES 3
#define CACHE_LEAF (EXTENDED + 6)
#define ADDRESS_LEAF (EXTENDED + 8)
#define EXTENDED_FAMILY 15
#define FIRST_EXTENDED_MODEL_FAMILY 6
#define CALIBRATION_TIME (100 * MICROSECOND)

/* The XSAVE components without which some instructions are of no use. */
#define AVX_STATE 0x4
#define AVX512_STATE 0xe0

enum {
	EAX,
	EBX,
	ECX,
	EDX,
	REGISTERS
};

struct leaf {
	uint32_t reg[REGISTERS];
};

/* `names` has a word for each bit from the lowest on, or "-" for one that is not shown. Only what
 * a program can use is listed. */
static const struct flag_group {
	uint32_t leaf, subleaf, reg;
	uint64_t state;
	const char *names;
} flag_groups[] = {
	{ 1, 0, EDX, 0,
	  "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush - - - mmx fxsr sse "
	  "sse2" },
	{ EXTENDED + 1, 0, EDX, 0,
	  "- - - - - - - - - - - syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm" },
	{ EXTENDED + 7, 0, EDX, 0, "- - - - - - - - constant_tsc" },
	{ 1, 0, ECX, 0,
	  "pni pclmulqdq - - - - - - - ssse3 - - - cx16 - - - - - sse4_1 sse4_2 - movbe popcnt - aes xsave - - - "
	  "rdrand "
	  "hypervisor" },
	{ 1, 0, ECX, AVX_STATE, "- - - - - - - - - - - - fma - - - - - - - - - - - - - - - avx f16c" },
	{ EXTENDED + 1, 0, ECX, 0,
	  "lahf_lm - - - - abm sse4a misalignsse 3dnowprefetch - - xop - - - - fma4 - - - - tbm" },
	{ 7, 0, EBX, 0,
	  "fsgsbase - - bmi1 hle - - - bmi2 erms - rtm - - - - - - rdseed adx - - - clflushopt clwb - - - - sha_ni" },
	{ 7, 0, EBX, AVX_STATE, "- - - - - avx2" },
	{ 7, 0, EBX, AVX512_STATE,
	  "- - - - - - - - - - - - - - - - avx512f avx512dq - - - avx512ifma - - - - avx512pf avx512er avx512cd - "
	  "avx512bw "
	  "avx512vl" },
	{ 13, 1, EAX, 0, "xsaveopt xsavec xgetbv1" },
	{ 7, 1, EAX, AVX_STATE, "- - - - avx_vnni" },
	{ 7, 1, EAX, AVX512_STATE, "- - - - - avx512_bf16" },
	{ 7, 0, ECX, 0, "- - - - - waitpkg - - gfni - - - - - - - - - - - - - rdpid - - cldemote - movdiri movdir64b" },
	{ 7, 0, ECX, AVX_STATE, "- - - - - - - - - vaes vpclmulqdq" },
	{ 7, 0, ECX, AVX512_STATE,
	  "- avx512vbmi - - - - avx512_vbmi2 - - - - avx512_vnni avx512_bitalg - avx512_vpopcntdq" },
	{ 7, 0, EDX, 0, "- - - - fsrm - - - - - - - - - serialize" },
	{ 7, 0, EDX, AVX512_STATE, "- - - - - - - - avx512_vp2intersect - - - - - - - - - - - - - - avx512_fp16" },
};

/* Zeroes for a leaf that the processor lacks. */
static struct leaf cpuid(uint32_t number, uint32_t subleaf)
{
	struct leaf leaf = { 0 };
	__get_cpuid_count(number, subleaf, &leaf.reg[EAX], &leaf.reg[EBX], &leaf.reg[ECX], &leaf.reg[EDX]);
	return leaf;
}

static uint32_t field(uint32_t value, unsigned lowest, unsigned width)
{
	return value >> lowest & ((1u << width) - 1);
}

static void add_flags(struct text *out, const struct flag_group *group)
{
	if ((platform_fpu_features() & group->state) != group->state)
		return;
	uint32_t bits = cpuid(group->leaf, group->subleaf).reg[group->reg];
	for (const char *name = group->names; *name; bits >>= 1) {
		size_t length = strcspn(name, " ");
		if ((bits & 1) && *name != '-')
			text_printf(out, " %.*s", (int)length, name);
		name += length + strspn(name + length, " ");
	}
}

void cpu_flags(struct text *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(flag_groups); i++)
		add_flags(out, &flag_groups[i]);
}

/* Of the time stamp counter, which few processors state. */
static uint64_t measure_kilohertz(void)
{
	nanos start = clock_monotonic(), elapsed;
	uint64_t first = __builtin_ia32_rdtsc();
	while ((elapsed = clock_monotonic() - start) < CALIBRATION_TIME)
		;
	return (__builtin_ia32_rdtsc() - first) * MILLISECOND / (uint64_t)elapsed;
}

static void add_identity(struct text *out, uint64_t kilohertz)
{
	struct leaf vendor = cpuid(0, 0), brand[BRAND_LEAVES + 1] = { 0 };
	for (uint32_t i = 0; i < BRAND_LEAVES; i++)
		brand[i] = cpuid(BRAND_LEAF + i, 0);
	const char *name = (const char *)brand + strspn((const char *)brand, " ");
	size_t length = strlen(name);
	while (length && name[length - 1] == ' ')
		length--;

	uint32_t version = cpuid(1, 0).reg[EAX], family = field(version, 8, 4), model = field(version, 4, 4);
	if (family >= FIRST_EXTENDED_MODEL_FAMILY)
		model += field(version, 16, 4) << 4;
	if (family == EXTENDED_FAMILY)
		family += field(version, 20, 8);

	text_printf(out, "vendor_id\t: %.4s%.4s%.4s\n", (char *)&vendor.reg[EBX], (char *)&vendor.reg[EDX],
		    (char *)&vendor.reg[ECX]);
	text_printf(out, "cpu family\t: %u\nmodel\t\t: %u\nmodel name\t: %.*s\nstepping\t: %u\n", family, model,
		    (int)length, name, field(version, 0, 4));
	text_printf(out, "cpu MHz\t\t: %lu.%03lu\ncache size\t: %u KB\n", kilohertz / 1000, kilohertz % 1000,
		    field(cpuid(CACHE_LEAF, 0).reg[ECX], 16, 16));
}

static void add_features(struct text *out, uint64_t kilohertz)
{
	uint32_t line = field(cpuid(1, 0).reg[EBX], 8, 8) * 8, addresses = cpuid(ADDRESS_LEAF, 0).reg[EAX];
	text_printf(out, "fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %u\nwp\t\t: yes\nflags\t\t:",
		    cpuid(0, 0).reg[EAX]);
	cpu_flags(out);
	text_printf(out, "\nbogomips\t: %lu.%02lu\n", kilohertz * 2 / 1000, kilohertz * 2 / 10 % 100);
	text_printf(out, "clflush size\t: %u\ncache_alignment\t: %u\n", line, line);
	text_printf(out, "address sizes\t: %u bits physical, %u bits virtual\npower management:\n",
		    field(addresses, 0, 8), field(addresses, 8, 8));
}

int proc_cpuinfo(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	/* Kept, because CPUID is slow in a virtual machine. */
	static struct text identity, features;
	if (!identity.length || identity.failed || features.failed) {
		uint64_t kilohertz = measure_kilohertz();
		text_free(&identity);
		text_free(&features);
		add_identity(&identity, kilohertz);
		add_features(&features, kilohertz);
	}
	if (identity.failed || features.failed)
		return -ENOMEM;

	unsigned cpus = this_system.cpus;
	for (unsigned cpu = 0; cpu < cpus; cpu++) {
		text_printf(out, "processor\t: %u\n%s", cpu, identity.bytes);
		text_printf(out, "physical id\t: 0\nsiblings\t: %u\ncore id\t\t: %u\ncpu cores\t: %u\n", cpus, cpu,
			    cpus);
		text_printf(out, "apicid\t\t: %u\ninitial apicid\t: %u\n%s\n", cpu, cpu, features.bytes);
	}
	return 0;
}
