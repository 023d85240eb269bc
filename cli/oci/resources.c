/* Translates linux.resources. The cgroup's memory and pids limits leave room for the sandbox itself, so
 * that the sentry's own limits are met first, and the guilty process pays and not the whole container. */
#include "cli/oci/resources.h"

#include <inttypes.h>

#include "cli/budget.h"

#define LEAST_MEMORY (4 * MIB)
#define SPARE_MEMORY (32 * MIB)
#define SPARE_MEMORY_SHARE 16
/* A guest process has a thread in the sentry, one that runs its code and one that maps its memory,
 * and some of each wait in pools. */
#define HOST_TASKS_PER_TASK 4
#define SPARE_TASKS 128
#define MOST_HOST_TASKS 4194304
#define DEFAULT_PERIOD 100000
#define MICROSECONDS 1000000

#define LEAST_SHARES 2
#define MOST_SHARES 262144
#define LEAST_IO_WEIGHT 10
#define MOST_IO_WEIGHT 1000
#define MOST_WEIGHT 10000

struct translation {
	struct cgroup_settings settings;
	bool unified;
};

static int64_t amount(struct field group, const char *key)
{
	return field_signed(field_of(group, key), -1, INT64_MAX);
}

struct inner_limits resources_inside(struct field resources)
{
	struct field memory = field_of(resources, "memory"), cpu = field_of(resources, "cpu");
	int64_t bytes = amount(memory, "limit"), tasks = amount(field_of(resources, "pids"), "limit");
	int64_t quota = amount(cpu, "quota"), period = max(amount(cpu, "period"), 0) ?: DEFAULT_PERIOD;
	if (bytes > 0 && (uint64_t)bytes < LEAST_MEMORY)
		field_fault(field_of(memory, "limit"), "must be at least %" PRIu64, LEAST_MEMORY);
	return (struct inner_limits){
		.memory = bytes ? page_down(min((uint64_t)bytes, budget_all_memory())) : 0,
		.tasks = (uint32_t)min((uint64_t)tasks, NO_TASK_LIMIT),
		.cpus = quota > 0 ? (uint32_t)min((quota - 1) / period + 1, CPU_LIMIT) : 0,
	};
}

static struct cgroup_setting *add(struct translation *to, const char *file, const char *value)
{
	APPEND(to->settings.items, to->settings.count) = (struct cgroup_setting){ .file = file, .value = value };
	return &to->settings.items[to->settings.count - 1];
}

static struct cgroup_setting *add_number(struct translation *to, const char *file, int64_t number, const char *property)
{
	bool says_max = number < 0 && (to->unified || starts_with(file, "pids."));
	struct cgroup_setting *setting = add(to, file, says_max ? "max" : format_string("%" PRId64, number));
	setting->property = property;
	setting->number = (uint64_t)number;
	return setting;
}

static int64_t with_spare_memory(int64_t bytes, int64_t limit)
{
	int64_t sum;
	return bytes < 0 || __builtin_add_overflow(bytes, SPARE_MEMORY + (uint64_t)limit / SPARE_MEMORY_SHARE, &sum)
		       ? -1
		       : sum;
}

static void add_memory(struct translation *to, struct field memory)
{
	int64_t limit = amount(memory, "limit"), swap = amount(memory, "swap"), low = amount(memory, "reservation");
	if (swap > 0 && (limit <= 0 || swap < limit))
		field_fault(field_of(memory, "swap"), "counts memory too, so it needs a limit that is no higher");
	if (limit)
		add_number(to, to->unified ? "memory.max" : "memory.limit_in_bytes", with_spare_memory(limit, limit),
			   to->unified ? "MemoryMax" : "MemoryLimit")
			->enforced_inside = true;
	if (swap && to->unified)
		add_number(to, "memory.swap.max", swap < 0 ? -1 : swap - limit, "MemorySwapMax")->optional = true;
	else if (swap || limit < 0)
		add_number(to, "memory.memsw.limit_in_bytes", with_spare_memory(swap ?: -1, limit), NULL)->optional =
			true;
	if (low)
		add_number(to, to->unified ? "memory.low" : "memory.soft_limit_in_bytes", low,
			   to->unified ? "MemoryLow" : NULL);
	struct field swappiness = field_of(memory, "swappiness");
	if (swappiness.value && !to->unified && amount(memory, "swappiness") >= 0 &&
	    amount(memory, "swappiness") < INT64_MAX)
		add_number(to, "memory.swappiness", amount(memory, "swappiness"), NULL);
}

/* Maps version 1's range of weights onto version 2's. */
static int64_t weight_of(int64_t value, int64_t least, int64_t most)
{
	return 1 + (min(max(value, least), most) - least) * (MOST_WEIGHT - 1) / (most - least);
}

static void add_quota(struct translation *to, int64_t quota, int64_t period)
{
	int64_t whole_period = period > 0 ? period : DEFAULT_PERIOD, scaled;
	if (period && !to->unified)
		add_number(to, "cpu.cfs_period_us", period, NULL);
	if (!quota)
		return;
	struct cgroup_setting *setting =
		add_number(to, to->unified ? "cpu.max" : "cpu.cfs_quota_us", quota, "CPUQuotaPerSecUSec");
	setting->number = quota < 0 || __builtin_mul_overflow(quota, MICROSECONDS, &scaled)
				  ? UINT64_MAX
				  : (uint64_t)(scaled / whole_period);
	if (period && to->unified)
		setting->value = format_string("%s %" PRId64, setting->value, period);
}

static void add_cpu(struct translation *to, struct field cpu)
{
	int64_t shares = amount(cpu, "shares");
	if (shares > 0 && to->unified)
		add_number(to, "cpu.weight", weight_of(shares, LEAST_SHARES, MOST_SHARES), "CPUWeight");
	else if (shares > 0)
		add_number(to, "cpu.shares", shares, "CPUShares");
	add_quota(to, amount(cpu, "quota"), amount(cpu, "period"));
	if (amount(cpu, "idle"))
		add_number(to, "cpu.idle", amount(cpu, "idle"), NULL);
	if (*field_string(field_of(cpu, "cpus"), ""))
		add(to, "cpuset.cpus", field_string(field_of(cpu, "cpus"), ""));
	if (*field_string(field_of(cpu, "mems"), ""))
		add(to, "cpuset.mems", field_string(field_of(cpu, "mems"), ""));
}

static void add_block_io(struct translation *to, struct field io)
{
	static const struct {
		const char *key, *old_file, *new_key;
	} throttles[] = {
		{ "throttleReadBpsDevice", "blkio.throttle.read_bps_device", "rbps=" },
		{ "throttleWriteBpsDevice", "blkio.throttle.write_bps_device", "wbps=" },
		{ "throttleReadIOPSDevice", "blkio.throttle.read_iops_device", "riops=" },
		{ "throttleWriteIOPSDevice", "blkio.throttle.write_iops_device", "wiops=" },
	};
	int64_t weight = amount(io, "weight");
	if (weight > 0 && to->unified)
		add_number(to, "io.weight", weight_of(weight, LEAST_IO_WEIGHT, MOST_IO_WEIGHT), NULL);
	else if (weight > 0)
		add_number(to, "blkio.bfq.weight", weight, NULL);
	field_refuse(field_of(io, "weightDevice"));
	for (size_t i = 0; i < ARRAY_SIZE(throttles); i++)
		for_each_item(device, field_of(io, throttles[i].key))
			add(to, to->unified ? "io.max" : throttles[i].old_file,
			    format_string("%u:%u %s%" PRId64, field_id(field_of(device, "major")),
					  field_id(field_of(device, "minor")), to->unified ? throttles[i].new_key : "",
					  amount(device, "rate")));
}

static void add_unified(struct translation *to, struct field files)
{
	struct strings names = field_keys(files);
	for (uint32_t i = 0; i < names.count; i++) {
		struct field file = field_of(files, names.items[i]);
		if (!to->unified || strchr(names.items[i], '/') || !strchr(names.items[i], '.'))
			field_fault(file, "must be a file of cgroups version 2, on a host that has them");
		add(to, names.items[i], field_string(file, ""));
	}
}

/* A guest has no host devices, huge pages, RDMA or real-time scheduling, so their limits hold anyway. */
struct cgroup_settings resources_outside(struct field resources, bool unified)
{
	struct translation to = { .unified = unified };
	int64_t tasks = amount(field_of(resources, "pids"), "limit");
	bool is_bounded = tasks > 0 && tasks < (MOST_HOST_TASKS - SPARE_TASKS) / HOST_TASKS_PER_TASK;
	if (tasks)
		add_number(&to, "pids.max", is_bounded ? tasks * HOST_TASKS_PER_TASK + SPARE_TASKS : -1, "TasksMax")
			->enforced_inside = true;
	add_memory(&to, field_of(resources, "memory"));
	add_cpu(&to, field_of(resources, "cpu"));
	add_block_io(&to, field_of(resources, "blockIO"));
	add_unified(&to, field_of(resources, "unified"));
	field_refuse(field_of(resources, "network"));
	return to.settings;
}
