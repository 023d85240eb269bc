/* Serves the requests of platform/base/change_request.h, one at a time. Each place is resolved anew from
 * its tree's root, beneath it and through no symlink. */
#include "cli/broker.h"

#include <limits.h>
#include <linux/filter.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "cli/paths.h"
#include "cli/walls.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/trees.h"

#define SOCKET_FD 0
#define LONGEST_REQUEST (sizeof(struct change) + (size_t)4 * PATH_MAX)
#define OPEN_FLAGS_ALLOWED (O_ACCMODE | O_APPEND | O_CREAT | O_EXCL | O_TRUNC)

extern const struct sock_fprog filter_broker;

static const struct boot_message *boot;
static int *roots; /* of each shared tree, or of the folder that holds a single file; -1 for other nodes */

struct place {
	const char *folder, *name;
};

static bool is_component(const char *name, size_t length)
{
	return length > 0 && !memchr(name, '/', length) && !(length <= 2 && strspn(name, ".") >= length);
}

/* One spelling for each place, so that places can be compared as text. */
static bool is_plain(const struct place *place)
{
	for (const char *rest = place->folder; *rest;) {
		size_t length = strcspn(rest, "/");
		if (!is_component(rest, length))
			return false;
		rest += length + (rest[length] && rest[length + 1]);
	}
	return strcmp(place->name, ".") == 0 || is_component(place->name, strlen(place->name));
}

/* To rename a folder above a covered part would move that part out from under its cover. */
static bool is_covered(const struct change *change, const struct place *place)
{
	char path[LONGEST_REQUEST];
	bool is_folder = strcmp(place->name, ".") == 0;
	snprintf(path, sizeof(path), "%s%s%s", place->folder, *place->folder && !is_folder ? "/" : "",
		 is_folder ? "" : place->name);
	for (uint32_t i = 0; i < boot->node_count; i++) {
		const char *part = covered_part(&boot->nodes[change->tree], &boot->nodes[i]);
		if (part && (path_below(path, part) || (change->kind == CHANGE_RENAME && path_below(part, path))))
			return true;
	}
	return false;
}

/* Through these, a write would change a process or the kernel. */
static bool is_kernel_folder(int fd)
{
	struct statfs status = { 0 };
	return host_call(fstatfs, fd, &status) < 0 || status.f_type == PROC_SUPER_MAGIC || status.f_type == SYSFS_MAGIC;
}

static int open_folder(const struct change *change, const struct place *place)
{
	if (!is_plain(place))
		return -EINVAL;
	if (is_covered(change, place))
		return -EROFS;
	struct open_how how = { .flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	int fd = (int)host_call(openat2, roots[change->tree], *place->folder ? place->folder : ".", &how, sizeof(how));
	if (fd < 0 || !is_kernel_folder(fd))
		return fd;
	host_close(fd);
	return -EACCES;
}

/* The S_IF* type of an entry, or of the descriptor itself if the name is empty; 0 if there is none. */
static uint32_t type_of(int fd, const char *name)
{
	struct statx status = { 0 };
	host_call(statx, fd, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_TYPE, &status);
	return status.stx_mode & S_IFMT;
}

/* Checked before, since to open a device is to use it, and after, since the entry may have been swapped. */
static int open_regular(struct change change, int folder, const char *name)
{
	uint32_t type = type_of(folder, name);
	if (type && type != S_IFREG)
		return change.flags & O_EXCL ? -EEXIST : -EACCES;
	change.flags = (change.flags & OPEN_FLAGS_ALLOWED) | O_NONBLOCK;
	int fd = change_apply(&change, folder, name, -1, NULL);
	if (fd < 0 || type_of(fd, "") == S_IFREG)
		return fd;
	host_close(fd);
	return -EACCES;
}

static int change_mode(int folder, const char *name, uint32_t mode)
{
	AUTO_CLOSE int fd = (int)host_call(openat, folder, name, O_PATH | O_NOFOLLOW);
	if (fd < 0)
		return fd;
	uint32_t type = type_of(fd, "");
	if (type == S_IFLNK)
		return -EOPNOTSUPP;
	if (type != S_IFDIR && (mode & S_ISGID))
		return -ENOTDIR;
	char link[sizeof("/proc/self/fd/2147483647")];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return (int)host_call(fchmodat, AT_FDCWD, link, mode);
}

static int change_entry(const struct change *change, int folder, const char *name, const char *target)
{
	if (change->kind == CHANGE_OPEN)
		return open_regular(*change, folder, name);
	if (change->kind == CHANGE_CHMOD)
		return change_mode(folder, name, change->mode);
	return change_apply(change, folder, name, -1, target);
}

static int change_single_file(struct change change)
{
	if (change.kind != CHANGE_OPEN && change.kind != CHANGE_CHMOD && change.kind != CHANGE_CHOWN &&
	    change.kind != CHANGE_UTIMES)
		return -EPERM;
	change.flags &= ~(uint32_t)O_CREAT;
	return change_entry(&change, roots[change.tree], strrchr(boot->nodes[change.tree].source, '/') + 1, NULL);
}

static int serve(struct cursor request, struct change *change)
{
	struct place place, other;
	if (!cursor_read(&request, change, sizeof(*change)) || !cursor_string(&request, &place.folder) ||
	    !cursor_string(&request, &place.name) || !cursor_string(&request, &other.folder) ||
	    !cursor_string(&request, &other.name) || request.left > 0)
		return -ENAMETOOLONG;
	if (change->tree >= boot->node_count || roots[change->tree] < 0)
		return -EROFS;
	if (boot->nodes[change->tree].is.is_file)
		return change_single_file(*change);

	AUTO_CLOSE int folder = open_folder(change, &place);
	if (folder < 0)
		return folder;
	if (change->kind != CHANGE_LINK && change->kind != CHANGE_RENAME)
		return change_entry(change, folder, place.name, other.name);
	AUTO_CLOSE int other_folder = open_folder(change, &other);
	return other_folder < 0 ? other_folder : change_apply(change, folder, place.name, other_folder, other.name);
}

/* With `is_descriptor`, a result that is no error is sent along and closed. */
static void answer(int32_t result, bool is_descriptor)
{
	AUTO_CLOSE int fd = is_descriptor ? result : -1;
	union descriptor_space space = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec part = { &result, sizeof(result) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd >= 0) {
		memcpy(CMSG_DATA(&space.header), &fd, sizeof(fd));
		message.msg_control = &space;
		message.msg_controllen = sizeof(space);
	}
	host_call(sendmsg, SOCKET_FD, &message, MSG_NOSIGNAL);
}

static int open_roots(int *trees)
{
	for (uint32_t i = 0; i < boot->node_count; i++) {
		const struct boot_node *node = &boot->nodes[i];
		trees[i] = roots[i] = -1;
		if (node->is.kind != NODE_SHARED)
			continue;
		trees[i] = tree_open(node->source, O_PATH);
		roots[i] = node->is.is_file ? tree_open(path_parent(node->source), O_PATH) : trees[i];
		if (trees[i] < 0 || roots[i] < 0)
			return min(trees[i], roots[i]);
	}
	return 0;
}

static int confine(int socket, int cli_pidfd)
{
	int *trees = resize_array(NULL, boot->node_count, sizeof(*trees));
	roots = resize_array(NULL, boot->node_count, sizeof(*roots));
	umask(0);
	int err = (int)host_call(dup2, socket, SOCKET_FD) ?: walls_drop_privileges(true) ?: walls_tie_to_cli(cli_pidfd)
		?: (int)host_call(close_range, SOCKET_FD + 1, UINT32_MAX, 0) ?: open_roots(trees) ?: landlock_confine(boot, trees, true);
	free(trees);
	return err ?: (int)host_call(seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter_broker);
}

static _Noreturn void run(int socket, int cli_pidfd)
{
	prctl(PR_SET_NAME, "kordon-broker");
	int err = confine(socket, cli_pidfd);
	answer(err, false);
	static uint8_t request[LONGEST_REQUEST];
	for (int64_t length; err == 0 && (length = host_call(read, SOCKET_FD, request, sizeof(request))) > 0;) {
		struct change change = { 0 };
		int result = serve((struct cursor){ request, (size_t)length }, &change);
		answer(result, change.kind == CHANGE_OPEN);
	}
	_exit(EXIT_SUCCESS);
}

int broker_start(const struct boot_message *message, int cli_pidfd, int *pid)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "create a socket");
	boot = message;
	*pid = must(fork(), "start the broker");
	if (*pid == 0)
		run(ends[1], cli_pidfd);
	close(ends[1]);
	int32_t result = -EIO;
	if (read(ends[0], &result, sizeof(result)) != sizeof(result) || result < 0)
		die("cannot confine the broker, which writes to rw mounts on this host: %s", strerror(-result));
	return ends[0];
}
