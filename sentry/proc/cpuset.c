/* Sets of processors in the two forms that /proc and /sys use. */
#include "sentry/proc/proc.h"

#define GROUP_BITS 32
#define DIGIT_BITS 4

static bool has_cpu(const struct cpu_mask *cpus, unsigned cpu)
{
	return cpu < this_system.cpus && (cpus->words[cpu / 64] >> cpu % 64 & 1);
}

void proc_add_cpu_list(struct text *out, const struct cpu_mask *cpus)
{
	const char *separator = "";
	for (unsigned cpu = 0; cpu < this_system.cpus; cpu++) {
		if (!has_cpu(cpus, cpu))
			continue;
		if (cpu == 0 || !has_cpu(cpus, cpu - 1))
			text_printf(out, "%s%u", separator, cpu);
		else if (!has_cpu(cpus, cpu + 1))
			text_printf(out, "-%u", cpu);
		separator = ",";
	}
	text_puts(out, "\n");
}

void proc_add_cpu_mask(struct text *out, const struct cpu_mask *cpus)
{
	for (unsigned first = align_up(this_system.cpus, DIGIT_BITS); first > 0;) {
		unsigned digit = 0;
		first -= DIGIT_BITS;
		for (unsigned bit = 0; bit < DIGIT_BITS; bit++)
			digit |= (unsigned)has_cpu(cpus, first + bit) << bit;
		text_printf(out, "%x%s", digit, first && first % GROUP_BITS == 0 ? "," : "");
	}
	text_puts(out, "\n");
}
