/* Boots a sentry, runs a program in a container of it, and checks that all is given back. */
#include <ctype.h>
#include <unistd.h>

#include "fs/filesystems.h"
#include "fs/host/descriptors.h"
#include "fs/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/change_request.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/log.h"
#include "platform/base/worker.h"
#include "sentry/boot/boot.h"
#include "sentry/init.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/task/freeze.h"
#include "tests/fuzz/sentry/harness.h"

#define MEMORY_LIMIT (64 * MIB)
#define DISK_LIMIT (8 * MIB)
#define TASK_LIMIT 12
#define DESCRIPTOR_LIMIT 256
#define PAUSE (2 * MILLISECOND)

/* The first IPC namespace would outlast the container. SIGURG ends calls that block. */
static const char prologue[] = "0 unshare 0x08000000\n"
			       "0 rt_sigaction 23 [ 0x400000 0x44000000 0x400000 0 ] 0 8\n";

static struct boot_node nodes[] = {
	[TREE_OF_ROOT] = { { .kind = NODE_COW }, "/", "the root" },
	[TREE_OF_SHARED] = { { .kind = NODE_SHARED }, "/shared", "the shared folder" },
	{ { .kind = NODE_TMP, .mode = 01777 }, "/tmp", "" },
	{ { .kind = NODE_PROC }, "/proc", "" },
	{ { .kind = NODE_SYS }, "/sys", "" },
	{ { .kind = NODE_DEV }, "/dev", "" },
};
static struct boot_message message = {
	.settings = { .in_mount_namespace = true, .in_user_namespace = true },
	.nodes = nodes,
	.node_count = ARRAY_SIZE(nodes),
};

static struct run *run;
static void (*leave)(void);
static struct container *container;
static struct command command;
uint64_t allocations_left;

void *__real_malloc(size_t size);
void *__real_realloc(void *memory, size_t size);
bool __real_charge(uint64_t bytes);

static bool fails(void)
{
	if (!allocations_left || --allocations_left)
		return false;
	run->allocation_failed = true;
	return true;
}

void *__wrap_malloc(size_t size)
{
	return fails() ? NULL : __real_malloc(size);
}

void *__wrap_realloc(void *memory, size_t size)
{
	return fails() ? NULL : __real_realloc(memory, size);
}

bool __wrap_charge(uint64_t bytes)
{
	return !fails() && __real_charge(bytes);
}

static void open_trees(int round, int fds[ARRAY_SIZE(nodes)])
{
	char shared[LINE_BYTES];
	snprintf(shared, sizeof(shared), "%s/%d", tree_name(TREE_OF_SHARED).text, round);
	memset(fds, -1, ARRAY_SIZE(nodes) * sizeof(*fds));
	fds[TREE_OF_ROOT] = open(tree_name(TREE_OF_ROOT).text, O_PATH | O_DIRECTORY);
	fds[TREE_OF_SHARED] = open(shared, O_PATH | O_DIRECTORY);
}

/* Addresses and routes would outlast the container, hence no CAP_NET_ADMIN. */
static void become_root(void)
{
	cred_unref(current->cred);
	REQUIRE((current->cred = cred_new(NULL, NULL, 0)));
	current->cred->effective = current->cred->permitted = current->cred->bounding =
		CAPS_ALL & ~((uint64_t)1 << CAP_NET_ADMIN);
}

static void started(struct command *unused UNUSED, int error)
{
	REQUIRE(error == 0);
}

static void ended(struct command *unused UNUSED, int status UNUSED)
{
}

static void start_container(int round)
{
	static char *const argv[] = { "/prog", NULL };
	struct limit limits[RLIM_NLIMITS];
	memset(limits, -1, sizeof(limits));
	limits[RLIMIT_NOFILE] = (struct limit){ DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT };
	limits[RLIMIT_STACK].soft = MIB;
	limits[RLIMIT_CORE].soft = 0;
	int fds[ARRAY_SIZE(nodes)];
	open_trees(round, fds);
	become_root();
	AUTO(fs_context) *fs = NULL;
	struct control_report failure = { 0 };
	struct pid_namespace *pids = pid_namespace_new(NULL, NULL);
	REQUIRE(pids && layout_root(&message, fds, &fs) == 0 && (container = container_new(fs, pids, limits)));
	namespace_unref(pids);
	container->task_limit = TASK_LIMIT;
	REQUIRE(layout_build(container, &message, fds, NULL, &failure) == 0);
	command = (struct command){ .argv = argv, .envp = argv + 1, .started = started, .ended = ended };
	struct command_spec spec = { .container = container, .cred = current->cred, .fs = fs, .limits = limits };
	REQUIRE(command_start(&command, &spec) == 0);
	steps_run(&(const char *){ prologue });
}

static void settle(void)
{
	steps_run(&(const char *){ "" });
}

static void pause_briefly(void)
{
	nanos deadline = deadline_after(PAUSE);
	while (caller_sleep(deadline) == 0)
		;
}

static void save(const char *line, const char *rest)
{
	allocations_left = 0;
	const char *failure = command.process ? tasks_freeze() : "it has ended";
	if (!failure) {
		failure = snapshot_save(&(struct snapshot_roots){ container, command.process, NULL }, run->state_fd,
					run->pages_fd);
		if (!failure) {
			snprintf(run->damages, sizeof(run->damages), "%s", line);
			run->saved_before = (size_t)(rest - run->program);
			leave();
		}
		tasks_thaw();
	}
	if (is_traced)
		fprintf(stderr, "not saved: %s\n", failure);
}

/* No task can take the step. False if signals do not change that. */
static bool unblock(const char **next)
{
	const char *before = *next;
	container_signal(container, SIGCONT);
	container_signal(container, SIGURG);
	steps_run(next);
	return *next != before;
}

/* A task that outlives SIGKILL shows as a hang. */
static void end_container(void)
{
	container_signal(container, SIGKILL);
	for (settle(); thread_count() > 0; settle())
		pause_briefly();
	allocations_left = 0;
	container_unref(TAKE(container));
	for (uint64_t before = UINT64_MAX; charge_used() < before; reclaim())
		before = charge_used();
}

/* If no task is left to take a step, a new container takes the rest. */
static void run_program(const char *next, int round)
{
	bool may_save = !run->restores;
	for (steps_run(&next); *next; steps_run(&next)) {
		if (isdigit((uint8_t)*next)) {
			if (unblock(&next))
				continue;
			if (run->restores)
				return;
			end_container();
			start_container(round);
			continue;
		}
		char line[LINE_BYTES];
		next = take_line(next, line);
		if (starts_with(line, "wait")) {
			pause_briefly();
		} else if (starts_with(line, "reclaim")) {
			reclaim();
		} else if (starts_with(line, "fail ")) {
			allocations_left = strtoull(line + strlen("fail "), NULL, 0);
		} else if (starts_with(line, "snapshot") && may_save) {
			may_save = false;
			save(line + strlen("snapshot"), next);
		}
	}
}

/* The first round also pays for what the sentry makes once. */
static void run_rounds(void)
{
	uint64_t before = 0, growth = 0;
	for (int round = 0; round < ROUNDS; round++) {
		start_container(round);
		allocations_left = run->failing_allocation;
		run_program(run->program, round);
		end_container();
		if (charge_used() > before && round > 0)
			pause_briefly();
		reclaim();
		if (charge_used() <= before)
			return;
		growth = charge_used() - before;
		before = charge_used();
	}
	fprintf(stderr, "leak: each run of this input leaves more charged, the last one %lu bytes\n", growth);
	abort();
}

static void refuse(const char *cause)
{
	if (is_traced)
		fprintf(stderr, "not restored: %s\n", cause);
	run->refused = true;
	leave();
}

static void run_restored(void)
{
	int fds[ARRAY_SIZE(nodes)];
	open_trees(0, fds);
	struct given_tree trees[] = { { layout_take_tree(&message, TREE_OF_ROOT, fds), TREE_COPY_ON_WRITE },
				      { layout_take_tree(&message, TREE_OF_SHARED, fds), TREE_SHARED } };
	struct fs_surroundings given = {
		trees, ARRAY_SIZE(trees), { { .fd = -1 }, { .fd = -1 }, { .fd = -1 } }, .console_fd = -1
	};
	become_root();
	saved_fs_begin(&given);
	struct snapshot_roots roots = snapshot_load(false);
	saved_fs_end();
	container = roots.container;
	container->task_limit = TASK_LIMIT;
	command = (struct command){ .ended = ended, .is_restored = true };
	if (roots.command)
		command_adopt(&command, roots.command);
	if (tasks_resume() < 0)
		refuse("its tasks cannot start");
	tasks_thaw();
	run_program(run->program + run->saved_before, 0);
	end_container();
}

static void direct(void *unused UNUSED)
{
	steps_begin();
	if (run->restores)
		run_restored();
	else
		run_rounds();
	leave();
}

/* As the sentry's main(), with no link, warden or host network, and without the filter, which sanitizers break. */
void sandbox_run(struct run *given, void (*given_leave)(void))
{
	run = given;
	leave = given_leave;
	scratch_shut_in();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(0);
	kernel_lock();
	log_fd = STDERR_FILENO;
	charge_set_limit(MEMORY_LIMIT);
	host_descriptors_set_limit(2 * DESCRIPTOR_LIMIT);
	kfree(confine_to_trees(&message));
	if (run->restores)
		snapshot_open(damage_state(run->state_fd, run->damage), run->pages_fd, refuse);
	REQUIRE(memfile_init() == 0 && events_init() == 0);
	boot_network(&message.settings);
	tasks_init();
	const char *why;
	REQUIRE(platform_init(PLATFORM_TRAP, -1, 2, &why) == 0);
	system_init("fuzz", 2);
	disk_quota.limit = DISK_LIMIT >> PAGE_BITS;
	REQUIRE(worker_start(direct, NULL) == 0);
	events_run();
}
