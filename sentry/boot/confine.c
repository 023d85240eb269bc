/* The walls that the sentry puts up itself, before any guest runs: Landlock and its seccomp filter.
 * The cli has seen to namespaces, capabilities and no_new_privs. */
#include <stdlib.h>

#include "fs/host/watch.h"
#include "net/socket.h"
#include "platform/base/alloc.h"
#include "platform/base/filter.h"
#include "sentry/boot/boot.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/trees.h"
#include "sentry/call_info.h"

extern const struct sock_fprog filter_sentry, filter_watch, filter_changes, filter_network;

static bool changes_trees_itself(const struct boot_message *message)
{
	return message->settings.in_mount_namespace && boot_shares_a_tree(message);
}

static int flags_for_tree(const struct boot_node *node)
{
	return node->is.is_file ? O_RDONLY | O_NONBLOCK | O_NOCTTY : O_PATH | O_DIRECTORY;
}

static int open_tree_of(const struct boot_message *message, uint32_t index)
{
	const struct boot_node *node = &message->nodes[index];
	struct tree_name name = tree_name(index);
	int fd = tree_open(message->settings.in_mount_namespace ? name.text : node->source, flags_for_tree(node));
	if (fd < 0)
		boot_fail("cannot open %s: %s", node->source, strerrordesc_np(-fd));
	return fd;
}

int *confine_to_trees(const struct boot_message *message)
{
	int *fds = kalloc_array(message->node_count, sizeof(*fds));
	boot_check(fds ? 0 : -ENOMEM, "open the mounts");
	for (uint32_t i = 0; i < message->node_count; i++)
		fds[i] = node_is_tree(&message->nodes[i]) ? open_tree_of(message, i) : -1;
	if (!message->settings.in_mount_namespace || landlock_abi() > 0)
		boot_check(landlock_confine(message, fds, changes_trees_itself(message)), "enter a Landlock domain");
	return fds;
}

int *member_open_trees(const struct boot_message *message)
{
	int *fds = kalloc_array((size_t)message->node_count + 1, sizeof(*fds));
	for (uint32_t i = 0; fds && i < message->node_count; i++) {
		const struct boot_node *node = &message->nodes[i];
		struct tree_name name = tree_name(message->settings.first_tree + i);
		fds[i] = node_is_tree(node)
				 ? (int)host_call(openat, AT_FDCWD, name.text, flags_for_tree(node) | O_CLOEXEC)
				 : -1;
	}
	return fds;
}

static void name_refused_call(UNUSED int signo, siginfo_t *info, UNUSED void *context)
{
	const struct call_info *call = call_info((uint64_t)info->si_syscall);
	boot_fail("the sentry's filter refused the host call %s (%d)", call ? call->name : "?", info->si_syscall);
}

static void allow_calls(struct filter *filter, const struct boot_message *message)
{
	/* The platform's calls are the most frequent. */
	filter_add(filter, platforms[message->settings.platform].calls);
	filter_add(filter, &filter_sentry);
	if (message->settings.in_mount_namespace)
		filter_add(filter, &filter_watch);
	if (changes_trees_itself(message))
		filter_add(filter, &filter_changes);
	if (message->settings.host_network)
		filter_add(filter, &filter_network);
}

static int alike(const void *a UNUSED, const void *b UNUSED)
{
	return 0;
}

/* Some versions of glibc ask the host how much memory there is, at their first sort that needs 1 KiB of room. */
static void prepare_qsort(void)
{
	uint64_t items[KIB / sizeof(uint64_t)] = { 0 };
	qsort(items, ARRAY_SIZE(items), sizeof(*items), alike);
}

void confine_calls(const struct boot_message *message)
{
	struct filter filter;
	filter.length = 0;
	allow_calls(&filter, message);
	prepare_qsort();
	/* For --debug a signal stands in for the kill. The call is refused all the same. */
	uint32_t refusal = message->settings.debug ? SECCOMP_RET_TRAP : SECCOMP_RET_KILL_PROCESS;
	if (message->settings.debug)
		sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = name_refused_call, .sa_flags = SA_SIGINFO },
			  NULL);
	if (message->settings.host_network)
		socket_use_host_network();
	if (message->settings.in_mount_namespace)
		shared_watch_enable(message->settings.host_watches);
	if (message->settings.has_broker)
		hostchange_use_broker(BOOT_FD_BROKER);
	boot_check(filter_install(&filter, refusal), "install the sentry's seccomp filter");
}
