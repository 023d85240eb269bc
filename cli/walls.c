/* Puts up the walls that a new process cannot put up after exec. There is no network namespace: it costs
 * more than all the rest, and the filter gives the sentry no way to make a socket, unless the user shares
 * the host's network. */
#include "cli/walls.h"

#include <linux/close_range.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/prctl.h>

#include "cli/paths.h"
#include "sentry/boot/trees.h"

#define DETACH 2 /* MNT_DETACH, whose header clashes with linux/mount.h */
#define ID_MAP_SIZE sizeof("4294967295 4294967295 1")
#define CAPS_TO_READ (1u << CAP_DAC_OVERRIDE)
#define CAPS_TO_CHANGE (CAPS_TO_READ | 1u << CAP_CHOWN | 1u << CAP_FOWNER | 1u << CAP_FSETID)

const char *covered_part(const struct boot_node *shared, const struct boot_node *other)
{
	if (shared->is.kind != NODE_SHARED || !node_is_tree(other) || other->is.kind == NODE_SHARED)
		return NULL;
	const char *on_host = path_below(other->source, shared->source),
		   *in_guest = path_below(other->path, shared->path);
	return on_host && in_guest && *on_host && strcmp(on_host, in_guest) == 0 ? on_host : NULL;
}

int isolation_flags(enum isolation isolation)
{
	if (isolation == NO_NAMESPACES)
		return 0;
	return CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
	       (isolation == USER_NAMESPACES ? CLONE_NEWUSER : 0);
}

static int write_setting(const char *file, const char *text)
{
	AUTO_CLOSE int fd = (int)host_call(openat, AT_FDCWD, file, O_WRONLY | O_CLOEXEC);
	return fd < 0 ? fd : (int)min(host_call(write, fd, text, strlen(text)), 0);
}

static int map_to_itself(const char *file, uint32_t id)
{
	char line[ID_MAP_SIZE];
	snprintf(line, sizeof(line), "%u %u 1", id, id);
	return write_setting(file, line);
}

static int map_ids(const struct boot_settings *settings)
{
	return write_setting("/proc/self/setgroups", "deny")
		       ?: map_to_itself("/proc/self/gid_map", settings->host_gid)
		       ?: map_to_itself("/proc/self/uid_map", settings->host_uid);
}

static int restrict_mount(int fd, uint64_t attributes, unsigned flags)
{
	struct mount_attr change = { .attr_set = attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
				     .propagation = MS_PRIVATE };
	return (int)host_call(mount_setattr, fd, "", AT_EMPTY_PATH | flags, &change, sizeof(change));
}

int walls_copy_tree(const struct boot_node *node, const char **culprit)
{
	AUTO_CLOSE int source = tree_open(node->source, O_PATH);
	if (source < 0 && culprit)
		*culprit = node->source;
	if (source < 0)
		return source;
	const int flags = AT_EMPTY_PATH | OPEN_TREE_CLONE | O_CLOEXEC;
	int copy = (int)host_call(open_tree, source, "", flags | (node->is.is_shallow ? 0 : AT_RECURSIVE));
	/* A user namespace may not uncover what the mounts below hide. That is no reason to go without it. */
	if (copy == -EINVAL && node->is.is_shallow && culprit)
		*culprit = node->source;
	int err =
		copy < 0 ? 0 : restrict_mount(copy, node->is.kind == NODE_SHARED ? 0 : MOUNT_ATTR_RDONLY, AT_RECURSIVE);
	if (err < 0)
		host_close(copy);
	return err ?: copy;
}

int walls_make_mount_point(int root, const char *name, bool is_file)
{
	return (int)(is_file ? host_call(mknodat, root, name, S_IFREG, 0) : host_call(mkdirat, root, name, 0));
}

/* Mounts a copy of the node's tree on `name` in `folder`. */
static int graft(const struct boot_node *node, int folder, const char *name, const char **culprit)
{
	AUTO_CLOSE int copy = walls_copy_tree(node, culprit);
	return copy < 0 ? copy : (int)host_call(move_mount, copy, "", folder, name, MOVE_MOUNT_F_EMPTY_PATH);
}

static int add_tree(const struct boot_message *message, uint32_t index, int root, const char **culprit)
{
	const struct boot_node *node = &message->nodes[index];
	struct tree_name name = tree_name(index);
	int err = walls_make_mount_point(root, name.text, node->is.is_file) ?: graft(node, root, name.text, culprit);
	for (uint32_t i = 0; i < message->node_count && err == 0; i++) {
		const char *part = covered_part(node, &message->nodes[i]);
		if (part)
			err = graft(&message->nodes[i], root, format_string("%s/%s", name.text, part), culprit);
	}
	return err;
}

/* An empty file system, mounted on top of the old root. Paths still start from the old one. */
static int new_root(void)
{
	AUTO_CLOSE int context = (int)host_call(fsopen, "tmpfs", FSOPEN_CLOEXEC);
	if (context < 0)
		return context;
	int err = (int)host_call(fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	int root = err ?: (int)host_call(fsmount, context, FSMOUNT_CLOEXEC, 0);
	if (root < 0)
		return root;
	return (int)host_call(move_mount, root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) ?: root;
}

static int enter_root(int root)
{
	return restrict_mount(root, MOUNT_ATTR_RDONLY, 0)
		       ?: (int)host_call(fchdir, root)
		       ?: (int)host_call(pivot_root, ".", ".")
		       ?: (int)host_call(umount2, ".", DETACH) ?: (int)host_call(chdir, "/");
}

int walls_enter_namespaces(const struct boot_message *message, const char **culprit)
{
	int err = message->settings.in_user_namespace ? map_ids(&message->settings) : 0;
	err = err ?: (int)host_call(mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
	AUTO_CLOSE int root = err ?: new_root();
	if (root < 0)
		return root;
	/* Keeps the new root out of the copy of a tree that is all of "/". */
	struct mount_attr unbindable = { .propagation = MS_UNBINDABLE };
	err = (int)host_call(mount_setattr, root, "", AT_EMPTY_PATH, &unbindable, sizeof(unbindable));
	for (uint32_t i = 0; i < message->node_count && err == 0; i++)
		if (node_is_tree(&message->nodes[i]))
			err = add_tree(message, i, root, culprit);
	return err ?: enter_root(root);
}

int walls_drop_privileges(bool changes_files)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 }, kept[_LINUX_CAPABILITY_U32S_3] = { 0 };
	int err = (int)host_call(capget, &header, held);
	if (host_call(geteuid) == 0)
		kept[0].effective = kept[0].permitted =
			held[0].permitted & (changes_files ? CAPS_TO_CHANGE : CAPS_TO_READ);
	/* With no_new_privs, exec gives root nothing back, whatever the bounding set holds. */
	return err ?: (int)host_call(capset, &header, kept) ?: (int)host_call(prctl, PR_SET_NO_NEW_PRIVS, 1);
}

int walls_tie_to_cli(int cli_pidfd)
{
	int err = (int)min(host_call(setsid), 0) ?: (int)host_call(prctl, PR_SET_PDEATHSIG, SIGKILL);
	struct pollfd cli = { .fd = cli_pidfd, .events = POLLIN };
	return err ?: host_call(poll, &cli, 1, 0) == 0 ? 0 : -ESRCH;
}

int walls_arrange_descriptors(const int fds[BOOT_FD_COUNT], int *spare)
{
	int moved[BOOT_FD_COUNT];
	*spare = (int)host_call(fcntl, *spare, F_DUPFD_CLOEXEC, BOOT_FD_COUNT);
	if (*spare < 0)
		return *spare;
	for (int i = 0; i < BOOT_FD_COUNT; i++) {
		moved[i] = fds[i] < 0 ? -1 : (int)host_call(fcntl, fds[i], F_DUPFD_CLOEXEC, BOOT_FD_COUNT);
		if (fds[i] >= 0 && moved[i] < 0)
			return moved[i];
	}
	for (int i = 0; i < BOOT_FD_COUNT; i++) {
		if (moved[i] < 0)
			host_close(i);
		else if (host_call(dup2, moved[i], i) < 0)
			return -EBADF;
	}
	return (int)host_call(close_range, BOOT_FD_COUNT, UINT32_MAX, CLOSE_RANGE_CLOEXEC);
}
