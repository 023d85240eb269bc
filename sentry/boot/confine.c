/* The walls that the sentry puts up itself, before any guest runs: Landlock and its seccomp filter.
 * The cli has seen to namespaces, capabilities and no_new_privs. */
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "fs/host/watch.h"
#include "net/socket.h"
#include "platform/base/alloc.h"
#include "sentry/boot/boot.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/trees.h"
#include "sentry/call_info.h"

extern const struct sock_fprog filter_sentry, filter_sentry_watcher, filter_sentry_writer, filter_sentry_networked,
	filter_sentry_networked_watcher, filter_sentry_networked_writer;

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

/* Turns each kill into a signal. The call is refused all the same. */
static void trap_refused_calls(struct sock_fprog *filter, struct sock_filter copy[BPF_MAXINSNS])
{
	for (unsigned i = 0; i < filter->len; i++) {
		copy[i] = filter->filter[i];
		if (copy[i].code == (BPF_RET | BPF_K) && copy[i].k == SECCOMP_RET_KILL_PROCESS)
			copy[i].k = SECCOMP_RET_TRAP;
	}
	filter->filter = copy;
	sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = name_refused_call, .sa_flags = SA_SIGINFO }, NULL);
}

static struct sock_fprog filter_for(const struct boot_message *message)
{
	bool networked = message->settings.host_network;
	if (changes_trees_itself(message))
		return networked ? filter_sentry_networked_writer : filter_sentry_writer;
	if (message->settings.in_mount_namespace)
		return networked ? filter_sentry_networked_watcher : filter_sentry_watcher;
	return networked ? filter_sentry_networked : filter_sentry;
}

void confine_calls(const struct boot_message *message)
{
	struct sock_fprog filter = filter_for(message);
	struct sock_filter copy[BPF_MAXINSNS];
	if (message->settings.debug)
		trap_refused_calls(&filter, copy);
	if (message->settings.host_network)
		socket_use_host_network();
	if (message->settings.in_mount_namespace)
		shared_watch_enable();
	if (message->settings.has_broker)
		hostchange_use_broker(BOOT_FD_BROKER);
	boot_check(host_call(seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter), "install the sentry's seccomp filter");
}
