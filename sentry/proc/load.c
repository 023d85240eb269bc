/* /proc/stat, uptime and loadavg. No timer samples anything, since an idle sandbox must use no
 * processor time: all figures come from the time that the tasks have used when someone asks. */
#include "sentry/proc/proc.h"
#include "sentry/pseudofs.h"

#define LOAD_PERIOD (5 * SECOND)
#define LOAD_ONE ((uint64_t)1 << LOAD_FRACTION_BITS)

struct proc_history proc_history;

static nanos uptime(void)
{
	return clock_monotonic() - this_system.boot_time;
}

/* What a child used drops out of the sums if nobody waits for it, but counters must not go back. */
static struct proc_times system_times(void)
{
	struct proc_times *reported = &proc_history.reported, *last = &proc_history.last_sum;
	struct proc_times sum = { 0 };
	for (struct process *process = process_after(0); process; process = process_after(process->pid)) {
		struct usage usage = process_usage(process);
		sum.busy += usage.cpu_time + process->children_usage.cpu_time;
		sum.switches += (int64_t)(usage.sleeps + process->children_usage.sleeps);
	}
	reported->busy += max(sum.busy - last->busy, 0);
	reported->switches += max(sum.switches - last->switches, 0);
	reported->idle = max(reported->idle, uptime() * this_system.cpus - reported->busy);
	*last = sum;
	return *reported;
}

nanos proc_busy_time(void)
{
	return system_times().busy;
}

static uint64_t fixed_power(uint64_t base, uint64_t exponent)
{
	uint64_t result = LOAD_ONE;
	for (; exponent; exponent /= 2, base = base * base / LOAD_ONE)
		if (exponent % 2)
			result = result * base / LOAD_ONE;
	return result;
}

/* Linux's moving averages, as if the processors had been evenly busy since the last call. */
void system_load(uint64_t loads[LOAD_AVERAGES])
{
	/* exp(-period / span) for spans of 1, 5 and 15 minutes */
	static const uint64_t decays[LOAD_AVERAGES] = { 60296, 64453, 65173 };
	uint64_t *averages = proc_history.loads;

	nanos elapsed = uptime() - proc_history.loads_time;
	if (elapsed >= LOAD_PERIOD) {
		nanos busy = system_times().busy;
		uint64_t load = (uint64_t)((busy - proc_history.loads_busy) / (elapsed / (nanos)LOAD_ONE));
		for (int i = 0; i < LOAD_AVERAGES; i++) {
			uint64_t kept = fixed_power(decays[i], (uint64_t)(elapsed / LOAD_PERIOD));
			averages[i] = (averages[i] * kept + load * (LOAD_ONE - kept)) / LOAD_ONE;
		}
		proc_history.loads_time += elapsed;
		proc_history.loads_busy = busy;
	}
	for (int i = 0; i < LOAD_AVERAGES; i++)
		loads[i] = averages[i];
}

static void add_hundredths(struct text *out, uint64_t hundredths, char after)
{
	text_printf(out, "%lu.%02lu%c", hundredths / 100, hundredths % 100, after);
}

int proc_loadavg(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	struct task_totals totals = task_totals();
	uint64_t loads[LOAD_AVERAGES];
	system_load(loads);
	for (int i = 0; i < LOAD_AVERAGES; i++)
		add_hundredths(out, (loads[i] * 100 + LOAD_ONE / 2) / LOAD_ONE, ' ');
	text_printf(out, "%u/%u %d\n", totals.running, totals.tasks, totals.last_id);
	return 0;
}

int proc_uptime(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	add_hundredths(out, (uint64_t)ticks_of(uptime()), ' ');
	add_hundredths(out, (uint64_t)ticks_of(system_times().idle), '\n');
	return 0;
}

/* All time counts as user time, and the processors have equal shares of it. */
static void add_times(struct text *out, const struct proc_times *times, unsigned shares)
{
	text_printf(out, " %ld 0 0 %ld 0 0 0 0 0 0\n", ticks_of(times->busy / shares), ticks_of(times->idle / shares));
}

int proc_system_stat(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	struct task_totals totals = task_totals();
	struct proc_times times = system_times();
	text_puts(out, "cpu ");
	add_times(out, &times, 1);
	for (unsigned cpu = 0; cpu < this_system.cpus; cpu++) {
		text_printf(out, "cpu%u", cpu);
		add_times(out, &times, this_system.cpus);
	}
	text_printf(out, "intr 0\nctxt %ld\nbtime %ld\n", times.switches, (clock_realtime() - uptime()) / SECOND);
	text_printf(out, "processes %lu\nprocs_running %u\nprocs_blocked 0\n", totals.created, totals.running);
	text_puts(out, "softirq 0 0 0 0 0 0 0 0 0 0 0\n");
	return 0;
}
