/* Builds and enters a Landlock domain. The ABI is spelled out here, since the build machine's headers
 * may be older than the kernel that Kordon runs on. */
#include "sentry/boot/landlock.h"

#include <fcntl.h>

#include "platform/base/host.h"

enum {
	ACCESS_WRITE_FILE = 1 << 1,
	ACCESS_READ_FILE = 1 << 2,
	ACCESS_READ_DIR = 1 << 3,
	ACCESS_REMOVE_DIR = 1 << 4,
	ACCESS_REMOVE_FILE = 1 << 5,
	ACCESS_MAKE_DIR = 1 << 7,
	ACCESS_MAKE_REG = 1 << 8,
	ACCESS_MAKE_SOCK = 1 << 9,
	ACCESS_MAKE_FIFO = 1 << 10,
	ACCESS_MAKE_SYM = 1 << 12,
	ACCESS_REFER = 1 << 13,
	ACCESS_TRUNCATE = 1 << 14,
	ACCESS_IOCTL_DEV = 1 << 15,

	ACCESS_FIRST_ABI = ACCESS_REFER - 1,
	ACCESS_OF_FILES = ACCESS_READ_FILE | ACCESS_WRITE_FILE | ACCESS_TRUNCATE,
	ACCESS_TO_READ = ACCESS_READ_FILE | ACCESS_READ_DIR,
	ACCESS_TO_CHANGE = ACCESS_WRITE_FILE | ACCESS_REMOVE_DIR | ACCESS_REMOVE_FILE | ACCESS_MAKE_DIR |
			   ACCESS_MAKE_REG | ACCESS_MAKE_SOCK | ACCESS_MAKE_FIFO | ACCESS_MAKE_SYM | ACCESS_REFER |
			   ACCESS_TRUNCATE,

	NET_TCP_BIND_AND_CONNECT = 3,
	SCOPE_SOCKETS_AND_SIGNALS = 3,
	ASK_FOR_VERSION = 1,
	RULE_PATH_BENEATH = 1,

	ABI_TRUNCATE = 3,
	ABI_NET = 4,
	ABI_IOCTL_DEV = 5,
};

struct ruleset {
	uint64_t files, net, scopes;
};

struct __attribute__((packed)) path_rule {
	uint64_t access;
	int32_t fd;
};

int landlock_abi(void)
{
	return max((int)host_call(landlock_create_ruleset, NULL, 0, ASK_FOR_VERSION), 0);
}

static struct ruleset all_that_is_handled(int abi)
{
	return (struct ruleset){
		.files = ACCESS_FIRST_ABI | (abi >= LANDLOCK_ABI_REFER ? ACCESS_REFER : 0) |
			 (abi >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0) | (abi >= ABI_IOCTL_DEV ? ACCESS_IOCTL_DEV : 0),
		.net = abi >= ABI_NET ? NET_TCP_BIND_AND_CONNECT : 0,
		.scopes = abi >= LANDLOCK_ABI_SCOPES ? SCOPE_SOCKETS_AND_SIGNALS : 0,
	};
}

static uint64_t access_to(const struct boot_node *node, bool may_change)
{
	uint64_t access = ACCESS_TO_READ | (may_change && node->is.kind == NODE_SHARED ? ACCESS_TO_CHANGE : 0);
	return node->is.is_file ? access & ACCESS_OF_FILES : access;
}

/* A pod's later trees appear in its empty root, where only their mounts can make them read-only. */
static int admit_members(int ruleset, uint64_t handled)
{
	AUTO_CLOSE int root = (int)host_call(openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC);
	struct path_rule rule = { (ACCESS_TO_READ | ACCESS_TO_CHANGE) & handled, root };
	return root < 0 ? root : (int)host_call(landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0);
}

int landlock_confine(const struct boot_message *message, const int *tree_fds, bool may_change)
{
	int abi = landlock_abi();
	/* The first ABI refuses every rename between folders, which a shared tree cannot do without.
	 * Whoever changes one is also held by a mount namespace, or is the broker. */
	if (may_change && abi < LANDLOCK_ABI_REFER)
		return 0;

	struct ruleset handled = all_that_is_handled(abi);
	if (message->settings.host_network)
		handled.net = 0;
	AUTO_CLOSE int ruleset = (int)host_call(landlock_create_ruleset, &handled, sizeof(handled), 0);
	if (ruleset < 0)
		return ruleset;
	for (uint32_t i = 0; i < message->node_count; i++) {
		if (tree_fds[i] < 0)
			continue;
		struct path_rule rule = { access_to(&message->nodes[i], may_change) & handled.files, tree_fds[i] };
		int err = (int)host_call(landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0);
		if (err < 0)
			return err;
	}
	bool is_pod = message->settings.takes_members && message->settings.in_mount_namespace;
	return (is_pod ? admit_members(ruleset, handled.files) : 0)
		       ?: (int)host_call(landlock_restrict_self, ruleset, 0);
}
