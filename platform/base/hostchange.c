/* Makes a change to a shared tree, or asks the broker to. */
#include "platform/base/hostchange.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "platform/base/change_request.h"
#include "platform/base/host.h"

static int broker = -1;

void hostchange_use_broker(int socket)
{
	broker = socket;
}

/* Before Linux 6.6 no chmod by name can be told not to follow a symlink. A host process that swaps one
 * in meanwhile can lead it only within the mount namespace; the broker, which has none, goes by descriptor.
 * A final slash keeps a folder's mode, which may have setgid, from a file that takes its place. */
static int change_mode(int dir, const char *name, uint32_t mode)
{
	struct statx status = { 0 };
	int err = (int)host_call(statx, dir, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status);
	if (err < 0 || S_ISLNK(status.stx_mode))
		return err ?: -EOPNOTSUPP;
	char exact[NAME_MAX + sizeof("/")];
	if (snprintf(exact, sizeof(exact), "%s%s", name, mode & S_ISGID ? "/" : "") >= (int)sizeof(exact))
		return -ENAMETOOLONG;
	return (int)host_call(fchmodat, dir, exact, mode);
}

int change_apply(const struct change *change, int dir, const char *name, int other_dir, const char *other_name)
{
	switch (change->kind) {
	case CHANGE_OPEN:
		return (int)host_call(openat, dir, name, change->flags | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC,
				      change->mode);
	case CHANGE_MKDIR:
		return (int)host_call(mkdirat, dir, name, change->mode);
	case CHANGE_MKNOD:
		if (!S_ISFIFO(change->mode) && !S_ISSOCK(change->mode))
			return -EPERM;
		return (int)host_call(mknodat, dir, name, change->mode, 0);
	case CHANGE_SYMLINK:
		return (int)host_call(symlinkat, other_name, dir, name);
	case CHANGE_LINK:
		return (int)host_call(linkat, dir, name, other_dir, other_name, 0);
	case CHANGE_UNLINK:
		return (int)host_call(unlinkat, dir, name, change->flags);
	case CHANGE_RENAME:
		if (change->flags & ~(uint32_t)RENAME_FLAGS_ALLOWED)
			return -EINVAL;
		return (int)host_call(renameat2, dir, name, other_dir, other_name, change->flags);
	case CHANGE_CHMOD:
		return change_mode(dir, name, change->mode);
	case CHANGE_CHOWN:
		return (int)host_call(fchownat, dir, name, change->uid, change->gid, AT_SYMLINK_NOFOLLOW);
	case CHANGE_UTIMES:
		return (int)host_call(utimensat, dir, name, change->times, AT_SYMLINK_NOFOLLOW);
	default:
		return -EINVAL;
	}
}

static int receive_answer(bool with_descriptor)
{
	int32_t result = 0;
	union descriptor_space space = { 0 };
	struct iovec part = { &result, sizeof(result) };
	struct msghdr answer = {
		.msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)
	};
	int64_t length;
	while ((length = host_call(recvmsg, broker, &answer, MSG_CMSG_CLOEXEC)) == -EINTR)
		;
	if (length != sizeof(result))
		return -EIO;
	if (result < 0 || !with_descriptor)
		return result;
	if (answer.msg_controllen < CMSG_LEN(sizeof(result)))
		return -EMFILE;
	memcpy(&result, CMSG_DATA(&space.header), sizeof(result));
	return result;
}

static struct iovec string_part(const char *string)
{
	return (struct iovec){ (char *)(string ?: ""), strlen(string ?: "") + 1 };
}

static int ask_broker(const struct change *change, const struct host_place *place, const struct host_place *other)
{
	struct iovec parts[] = {
		{ (void *)change, sizeof(*change) }, string_part(place->dir_path), string_part(place->name),
		string_part(other->dir_path),	     string_part(other->name),
	};
	int64_t sent;
	while ((sent = host_writev(broker, parts, ARRAY_SIZE(parts), HOST_POSITION)) == -EINTR)
		;
	return sent < 0 ? -EIO : receive_answer(change->kind == CHANGE_OPEN);
}

/* `other` is NULL for a change in one place. */
static int make_change(struct change change, const struct host_place *place, const struct host_place *other)
{
	const struct host_place nowhere = { .tree = place->tree, .dir_fd = -1 };
	other = other ?: &nowhere;
	if (other->tree != place->tree)
		return -EXDEV;
	change.tree = place->tree;
	if (broker >= 0)
		return ask_broker(&change, place, other);
	if (place->dir_fd < 0)
		return change_apply(&change, AT_FDCWD, tree_name(place->tree).text, other->dir_fd, other->name);
	return change_apply(&change, place->dir_fd, place->name, other->dir_fd, other->name);
}

int hostchange_open(const struct host_place *place, int flags, uint32_t mode)
{
	return make_change((struct change){ .kind = CHANGE_OPEN, .flags = (uint32_t)flags, .mode = mode }, place, NULL);
}

int hostchange_mkdir(const struct host_place *place, uint32_t mode)
{
	return make_change((struct change){ .kind = CHANGE_MKDIR, .mode = mode }, place, NULL);
}

int hostchange_mknod(const struct host_place *place, uint32_t mode)
{
	return make_change((struct change){ .kind = CHANGE_MKNOD, .mode = mode }, place, NULL);
}

int hostchange_symlink(const struct host_place *place, const char *target)
{
	struct host_place other = { .tree = place->tree, .dir_fd = -1, .name = target };
	return make_change((struct change){ .kind = CHANGE_SYMLINK }, place, &other);
}

int hostchange_link(const struct host_place *from, const struct host_place *to)
{
	return make_change((struct change){ .kind = CHANGE_LINK }, from, to);
}

int hostchange_unlink(const struct host_place *place, int flags)
{
	return make_change((struct change){ .kind = CHANGE_UNLINK, .flags = (uint32_t)flags }, place, NULL);
}

int hostchange_rename(const struct host_place *from, const struct host_place *to, uint32_t flags)
{
	return make_change((struct change){ .kind = CHANGE_RENAME, .flags = flags }, from, to);
}

int hostchange_chmod(const struct host_place *place, uint32_t mode)
{
	return make_change((struct change){ .kind = CHANGE_CHMOD, .mode = mode }, place, NULL);
}

int hostchange_chown(const struct host_place *place, uint32_t uid, uint32_t gid)
{
	return make_change((struct change){ .kind = CHANGE_CHOWN, .uid = uid, .gid = gid }, place, NULL);
}

int hostchange_utimes(const struct host_place *place, const struct timespec times[2])
{
	return make_change((struct change){ .kind = CHANGE_UTIMES, .times = { times[0], times[1] } }, place, NULL);
}
