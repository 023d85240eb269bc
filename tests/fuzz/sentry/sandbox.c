/* Boots a sentry, runs a program in a container of it, and checks that all is given back. */
#include <ctype.h>
#include <stdarg.h>
#include <unistd.h>

#include "fs/filesystems.h"
#include "fs/host/descriptors.h"
#include "fs/host/watch.h"
#include "fs/saved.h"
#include "fs/tmp/changes.h"
#include "net/tcp/socket.h"
#include "platform/base/alloc.h"
#include "platform/base/change_request.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/log.h"
#include "platform/base/worker.h"
#include "sentry/boot/boot.h"
#include "sentry/boot/trees.h"
#include "sentry/init.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/syscall.h"
#include "sentry/task/freeze.h"
#include "tests/fuzz/sentry/harness.h"

#define MEMORY_LIMIT (64 * MIB)
#define DISK_LIMIT (8 * MIB)
#define TASK_LIMIT 12
#define DESCRIPTOR_LIMIT 256
#define PAUSE (2 * MILLISECOND)
#define TURN (PAUSE / 100)
#define LONG_CALL (50 * MILLISECOND)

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
static struct container *container;
static struct command command;
static struct changes_walk walk;
static bool is_net_admin;

/* The guest decides how many lines there are. */
PRINTF(1, 2) void __wrap_log_line(const char *format, ...)
{
	char line[LINE_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (is_traced)
		fprintf(stderr, "log: %s\n", line);
}

static void open_trees(int fds[ARRAY_SIZE(nodes)])
{
	for (uint32_t i = 0; i < ARRAY_SIZE(nodes); i++)
		fds[i] = node_is_tree(&nodes[i]) ? open(tree_name(i).text, O_PATH | O_DIRECTORY) : -1;
}

static void become_root(void)
{
	cred_unref(current->cred);
	REQUIRE((current->cred = cred_new(NULL, NULL, 0)));
	current->cred->effective = current->cred->permitted = current->cred->bounding =
		CAPS_ALL & ~((uint64_t)!is_net_admin << CAP_NET_ADMIN);
}

static void started(struct command *unused UNUSED, int error)
{
	REQUIRE(error == 0);
}

static void ended(struct command *unused UNUSED, int status UNUSED)
{
}

static void start_container(void)
{
	static char *const argv[] = { "/prog", NULL };
	struct limit limits[RLIM_NLIMITS];
	memset(limits, -1, sizeof(limits));
	limits[RLIMIT_NOFILE] = (struct limit){ DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT };
	limits[RLIMIT_STACK].soft = MIB;
	limits[RLIMIT_CORE].soft = 0;
	int fds[ARRAY_SIZE(nodes)];
	open_trees(fds);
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

static bool a_timer_fires_before(nanos time)
{
	struct timer marker = { 0 };
	timer_start(&marker, FOREVER);
	bool fires = false;
	for (struct tree_node *node = &marker.node; node && !fires; node = tree_prev(node))
		fires = (nanos)node->key < time;
	timer_stop(&marker);
	return fires;
}

/* If nothing is due, it only gives the host's events a turn. */
static void pause_briefly(void)
{
	nanos deadline = deadline_after(PAUSE);
	if (!a_timer_fires_before(deadline) && !a_sleep_ends_before(deadline))
		deadline = deadline_after(TURN);
	while (caller_sleep(deadline) == 0)
		;
}

static void save(const char *line, const char *rest)
{
	failures_end();
	const char *failure = command.process ? tasks_freeze() : "it has ended";
	if (!failure) {
		failure = snapshot_save(&(struct snapshot_roots){ container, command.process, NULL }, run->state_fd,
					run->pages_fd);
		if (!failure) {
			snprintf(run->damages, sizeof(run->damages), "%s", line);
			run->may_stay = false;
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

static struct tcp_socket *first_waiting_orphan(void)
{
	list_for_each(&tcp_connections, struct tcp_socket, socket, node)
		if (socket->connection.orphan && timer_started(&socket->timer))
			return socket;
	return NULL;
}

/* A closed connection may try for minutes to deliver the rest. One that no timer would end is a leak. */
static void end_orphans(void)
{
	for (struct tcp_socket *orphan; (orphan = first_waiting_orphan());) {
		tcp_abort(&orphan->connection, 0, clock_monotonic());
		tcp_conclude(orphan, clock_monotonic());
	}
}

/* A task that outlives SIGKILL shows as a hang. */
static void end_container(void)
{
	steps_overlap(0);
	container_signal(container, SIGKILL);
	for (settle(); thread_count() > 0; settle())
		pause_briefly();
	failures_end();
	charge_set_limit(MEMORY_LIMIT);
	changes_walk_stop(&walk);
	container_unref(TAKE(container));
	end_orphans();
	for (uint64_t before = UINT64_MAX; charge_used() < before; reclaim())
		before = charge_used();
}

/* As `kordon diff` and `apply` do, while the guest runs. */
static void walk_changes(const char *values)
{
	static uint8_t record[RECORD_MAX];
	char *rest;
	uint32_t number = (uint32_t)strtoul(values, &rest, 0);
	uint64_t options = strtoull(rest, &rest, 0), count = strtoull(rest, NULL, 0);
	struct inode *root = walk.root ? NULL : changes_find_root(&number);
	if (root)
		changes_walk_start(&walk, root, (struct changes_options){ options & 1, options & 2 });
	for (; walk.root && count > 0; count--) {
		walk.out = record;
		if (changes_walk_step(&walk) != 0)
			changes_walk_stop(&walk);
	}
}

/* What follows the word, or NULL if the line starts with another. */
static const char *after(const char *line, const char *word)
{
	return starts_with(line, word) ? line + strlen(word) : NULL;
}

static void act_from_outside(const char *line)
{
	const char *values;
	if (after(line, "wait"))
		pause_briefly();
	else if (after(line, "reclaim"))
		reclaim();
	else if (after(line, "strace"))
		REQUIRE(strace_enable("") == 0);
	else if ((values = after(line, "changes ")))
		walk_changes(values);
	else if ((values = after(line, "fail ")))
		failure_plan(ALLOCATION, strtoull(values, NULL, 0));
	else if ((values = after(line, "fail-host ")))
		failure_plan(HOST_CALL, strtoull(values, NULL, 0));
	else if ((values = after(line, "overlap ")))
		steps_overlap(strtoull(values, NULL, 0));
	else if ((values = after(line, "room ")))
		charge_set_limit(min(charge_used() + (uint32_t)strtoul(values, NULL, 0) * KIB, MEMORY_LIMIT));
}

/* A call may rightly copy gigabytes, which would take a long run's time. */
static void watch_for_long_call(struct timer *timer)
{
	static uint64_t steps_before;
	if (steps_taken == steps_before)
		container_signal(container, SIGKILL);
	steps_before = steps_taken;
	timer_start(timer, deadline_after(LONG_CALL));
}

static struct timer watch = { .fire = watch_for_long_call };

static void start_watch(void)
{
	if (run->ends_long_calls)
		timer_start(&watch, deadline_after(LONG_CALL));
}

/* If no task is left to take a step, a new container takes the rest. */
static void run_program(const char *next)
{
	start_watch();
	bool may_save = !run->restores;
	for (steps_run(&next); *next; steps_run(&next)) {
		if (isdigit((uint8_t)*next)) {
			if (unblock(&next))
				continue;
			if (run->restores)
				break;
			timer_stop(&watch);
			end_container();
			start_container();
			start_watch();
			continue;
		}
		char line[LINE_BYTES];
		next = take_line(next, line);
		act_from_outside(line);
		if (starts_with(line, "snapshot") && may_save) {
			may_save = false;
			timer_stop(&watch);
			save(line + strlen("snapshot"), next);
		}
	}
	timer_stop(&watch);
}

/* Timers may start workers that free more, and on a busy host they fire late. */
static void await_clean_up(void)
{
	nanos due = deadline_after(PAUSE);
	do
		pause_briefly();
	while (a_timer_fires_before(due) || thread_count() > 0);
}

/* A round may also pay for what the sentry makes once. */
static void run_rounds(void)
{
	uint64_t before = charge_used(), growth = 0;
	for (int round = 0; round < ROUNDS; round++) {
		if (round > 0)
			ask_for_renewal();
		start_container();
		failure_plan(run->failing_kind, run->failing_number);
		run_program(run->program);
		end_container();
		/* Addresses and routes outlast a container. */
		if (is_net_admin)
			return;
		if (charge_used() > before && round > 0)
			await_clean_up();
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
	open_trees(fds);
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
	run_program(run->program + run->saved_before);
	end_container();
}

static void direct(void *unused UNUSED)
{
	steps_begin();
	for (;; leave()) {
		is_net_admin = strstr(run->program, "net-admin");
		run->may_stay &= !is_net_admin;
		strace_enabled = false;
		if (run->restores)
			run_restored();
		else
			run_rounds();
	}
}

/* As the sentry's main(), with no link, warden or host network, and without the filter, which sanitizers break. */
void sandbox_run(struct run *given)
{
	run = given;
	failure_mark = &run->has_failed;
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
	shared_watch_enable(0);
	tasks_init();
	const char *why;
	REQUIRE(platform_init(PLATFORM_TRAP, -1, 2, &why) == 0);
	system_init("fuzz", 2);
	disk_quota.limit = DISK_LIMIT >> PAGE_BITS;
	REQUIRE(worker_start(direct, NULL) == 0);
	events_run();
}
