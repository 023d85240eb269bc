/* The sentry's main: puts up the walls, builds the sandbox that the boot message describes, starts its
 * first process and then serves events until that process ends. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/filesystems.h"
#include "fs/host/descriptors.h"
#include "net/inet/sysctl.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"
#include "platform/base/log.h"
#include "platform/base/notes.h"
#include "sentry/boot/job.h"
#include "sentry/crash.h"
#include "sentry/syscall.h"
#include "sentry/system.h"

/* Room for the boot message's lists, until the message has given the real limit. */
#define BOOT_CHARGE_LIMIT (64 * MIB)
#define USUAL_DESCRIPTORS ((uint64_t)4096)

static struct boot_file boot;
static const struct boot_message *const message = &boot.message;

static uint64_t raise_to_hard_limit(int resource)
{
	struct rlimit limit = { 0 };
	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(resource, &limit);
	return limit.rlim_max;
}

/* Once the descriptor table is shared, each doubling of it waits milliseconds for an RCU grace period. */
static void make_room_for_descriptors(void)
{
	uint64_t limit = raise_to_hard_limit(RLIMIT_NOFILE);
	host_descriptors_set_limit(limit);
	host_close(fcntl(BOOT_FD_LOG, F_DUPFD_CLOEXEC, (int)min(limit, USUAL_DESCRIPTORS) - 1));
}

static void prepare_process(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(0);
	make_room_for_descriptors();
	raise_to_hard_limit(RLIMIT_NPROC);
	raise_to_hard_limit(RLIMIT_FSIZE);
	raise_to_hard_limit(RLIMIT_AS);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	log_fd = BOOT_FD_LOG;
	notes_start(BOOT_FD_NOTES, message->settings.notes);
	log_debug_enabled = message->settings.debug;
	if (message->settings.strace && strace_enable(message->strace_calls) < 0)
		boot_fail("--strace=%s names an unknown call; see kordon syscalls", message->strace_calls);
}

static void set_sysctl(const char *name, const char *value)
{
	if (strcmp(name, "kernel.domainname") == 0)
		snprintf(this_system.domainname, sizeof(this_system.domainname), "%s", value);
	else if (net_sysctl_set(name, value) < 0)
		boot_fail("linux.sysctl: Kordon cannot set %s to '%s'", name, value);
}

/* What all of the sandbox's containers share. */
static void prepare_kernel(void)
{
	system_init(message->hostname, message->settings.cpus);
	disk_quota.limit = page_up(message->settings.disk_limit) >> PAGE_BITS;
	for (uint32_t i = 0; i < message->rules.count; i++) {
		const char *rule = message->rules.items[i];
		boot_check(hidden_add(rule + 1, rule[0] == RULE_HIDE), "add to the hidden list");
	}
	for (uint32_t i = 0; i < message->sysctls.count; i += 2)
		set_sysctl(message->sysctls.items[i], message->sysctls.items[i + 1]);
}

int main(int argc, char **argv)
{
	crash_handler_install(argc > 1 && *argv[1] ? argv[1] : "kordon-sentry");
	stats_start();
	kernel_lock();
	charge_set_limit(BOOT_CHARGE_LIMIT);
	boot_receive(&boot);
	prepare_process();
	int *tree_fds = confine_to_trees(message);

	charge_set_limit(message->settings.memory_limit);
	if (message->settings.restores)
		boot_open_image();
	boot_check(memfile_init(), "create the memory file (under ulimit -v or -f, lower --memory)");
	boot_check(events_init(), "create the event loop");
	boot_network(&message->settings);
	tasks_init();

	const char *why = "";
	if (platform_init(message->settings.platform, BOOT_FD_PLATFORM, message->settings.cpus, &why) < 0)
		boot_fail("this host cannot run a sandbox on the %s platform: %s%s",
			  platforms[message->settings.platform].name, why,
			  message->settings.platform == PLATFORM_TRAP ? "" : "; use --platform trap");
	confine_calls(message);

	prepare_kernel();
	job_start_first(&boot, tree_fds);
	events_run();
}
