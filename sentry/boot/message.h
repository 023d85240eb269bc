/* The boot message: all that the cli tells a new sentry. On the wire it is a header, the settings,
 * and then the strings and lists in the order of struct boot_message. */
#pragma once

#include "fs/tty.h"
#include "platform/base/cursor.h"
#include "sentry/boot/protocol.h"
#include "sentry/task.h"

#define BOOT_MAGIC 0x6e64726bu
#define BOOT_VERSION 1

struct boot_header {
	uint32_t magic, version;
	uint64_t length; /* of all that follows */
};

enum stream_kind {
	STREAM_CLOSED,
	STREAM_HOST,
	STREAM_CONSOLE,
};

struct capability_sets {
	uint64_t effective, permitted, inheritable, bounding, ambient;
};

struct boot_settings {
	uint64_t memory_limit, disk_limit;
	struct limit limits[RLIM_NLIMITS];
	uint32_t max_tasks, cpus;
	uint32_t uid, gid, umask;
	struct capability_sets capabilities;
	int32_t oom_score_adj;
	uint32_t host_uid, host_gid;
	uint32_t notes; /* their level */
	uint32_t first_tree; /* added to a node's index to name its tree; not 0 for a pod's member */
	struct {
		uint32_t kind, flags;
	} streams[STREAM_LIMIT];
	struct tty_settings console_settings;
	struct tty_size console_size;
	bool has_console, has_broker;
	bool in_mount_namespace, in_user_namespace;
	bool create_workdir; /* otherwise a missing one means "/" */
	bool strace, debug;
	bool host_network, captures;
	bool is_shut_in; /* its only way out is the warden, now or later */
	bool has_egress; /* BOOT_FD_EGRESS is there */
	struct network_plan network;
	bool wants_tallies;
	bool is_container; /* an OCI one: its command is pid 1, and waits for COMMAND_START */
	bool takes_members; /* a pod, into whose mount namespace more trees will come */
	bool shares_pids; /* a member that is in the pod's pid namespace */
	bool no_new_privs;
	bool restores, is_copy; /* from BOOT_FD_STATE and BOOT_FD_PAGES; and as a fork */
	bool holds_restored; /* its tasks never run guest code again */
	bool needs_workdir; /* a missing one is an error */
	bool outlives_command; /* then the sandbox still answers, with no process left in it */
	bool tells_of_changes; /* with REPORT_CHANGED */
	bool is_detached; /* a later job that goes on when its socket closes */
	bool has_changes; /* kept ones, to start from */
	uint8_t platform; /* a platform_kind */
	uint32_t host_watches; /* how many of the user's inotify watches it may take, or 0 for any number */
};

/* One step in building the guest's tree. Missing folders on the way to `path` are created. */
enum node_kind {
	NODE_COW, /* these three mount the host tree `source` */
	NODE_READ_ONLY,
	NODE_SHARED,
	NODE_TMP,
	NODE_PROC,
	NODE_SYS,
	NODE_DEV,
	NODE_DEVICE, /* replaces what is there */
	NODE_MASK, /* these two pass over a missing path */
	NODE_FREEZE, /* makes it read-only */
	NODE_FOLDER, /* these three leave alone what is there already */
	NODE_LINK, /* to `source` */
	NODE_FILE, /* that holds `source`; an empty file is filled too */
	NODE_KINDS,
};

struct node_settings {
	uint32_t kind;
	uint32_t mode; /* of a NODE_TMP or NODE_FOLDER; with its type, of a NODE_DEVICE */
	uint32_t uid, gid; /* own what is created; in a host tree, they stand for the host user */
	bool is_file; /* a host tree that is one regular file */
	bool is_project; /* the current folder, whose changes are reported */
	bool is_shallow; /* a host tree without the mounts below it */
	bool is_cover; /* a NODE_FILE that is mounted over the file that is there, if one is */
	bool is_addition; /* a NODE_FILE that goes at the end of the file that is there, if one is and it is in memory
			   */
	bool is_renewed; /* a NODE_FILE that a restored sandbox gets too */
	bool has_flags; /* otherwise the mount has the usual ones of its kind */
	uint32_t flags; /* MOUNT_* */
	uint64_t size; /* of a NODE_TMP, or 0 */
	uint64_t device;
};

struct boot_node {
	struct node_settings is;
	const char *path, *source;
};

static inline bool node_is_tree(const struct boot_node *node)
{
	return node->is.kind <= NODE_SHARED;
}

/* Once it has an item, a NULL follows the last. */
struct strings {
	const char **items;
	uint32_t count;
};

/* The first character of a rule; the pattern of hidden_add() follows. */
#define RULE_HIDE '-'
#define RULE_SHOW '+'

struct boot_message {
	struct boot_settings settings;
	const char *hostname, *workdir, *strace_calls;
	struct strings argv; /* may be empty for the first job, which then lasts until the sandbox is killed */
	struct strings envp, rules;
	struct strings sysctls; /* names and values in turn */
	uint32_t *groups;
	uint32_t group_count;
	struct boot_node *nodes; /* the first is the root; a job without any joins a container */
	uint32_t node_count;
	uint64_t *filter; /* the guest's seccomp program */
	uint32_t filter_length;
};

static inline bool boot_shares_a_tree(const struct boot_message *message)
{
	for (uint32_t i = 0; i < message->node_count; i++)
		if (message->nodes[i].is.kind == NODE_SHARED)
			return true;
	return message->settings.takes_members;
}

/* The strings point into the cursor's memory. -EPROTO for another version, -EBADMSG for damage.
 * Free the message whatever the result. */
MUST_USE int boot_message_parse(struct cursor bytes, struct boot_message *message);
void boot_message_free(struct boot_message *message);
