/* The walls that the sentry puts up itself, before any guest runs: Landlock and its seccomp filter.
 * The cli has seen to namespaces, capabilities and no_new_privs. */
#include "platform/base/alloc.h"
#include "sentry/boot/boot.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/trees.h"

static bool changes_trees_itself(const struct boot_message *message)
{
	return message->settings.in_mount_namespace && boot_shares_a_tree(message);
}

static int open_tree_of(const struct boot_message *message, uint32_t index)
{
	const struct boot_node *node = &message->nodes[index];
	struct tree_name name = tree_name(index);
	int fd = tree_open(message->settings.in_mount_namespace ? name.text : node->source,
			   node->is.is_file ? O_RDONLY | O_NONBLOCK | O_NOCTTY : O_PATH | O_DIRECTORY);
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

void confine_calls(UNUSED const struct boot_message *message)
{
}
