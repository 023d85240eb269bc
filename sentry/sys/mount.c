/* The calls that mount and unmount. No guest mount reaches the host: it is a file system of the
 * sentry's own, or another view of what the guest sees already. */
#include "generated/calls/mount.h"

#include <linux/mount.h>
#include <stdlib.h>
#include <string.h>

#include "fs/filesystems.h"
#include "fs/mount.h"
#include "fs/tty/pty.h"
#include "sentry/ns/ns.h"
#include "sentry/pseudofs.h"
#include "sentry/sys/at.h"

#define ABI_MNT_FORCE 1
#define ABI_MNT_DETACH 2
#define ABI_UMOUNT_NOFOLLOW 8
#define PROPAGATION_FLAGS (MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE)
_Static_assert(MOUNT_READ_ONLY == MS_RDONLY && MOUNT_NO_SUID == MS_NOSUID && MOUNT_NO_DEV == MS_NODEV &&
		       MOUNT_NO_EXEC == MS_NOEXEC,
	       "mount flags");

static int parse_number(const char *text, int base, uint32_t *out)
{
	char *end;
	unsigned long number = strtoul(text, &end, base);
	if (end == text || *end || number >= UINT32_MAX)
		return -EINVAL;
	*out = number;
	return 0;
}

static int parse_id(const char *text, enum id_kind kind, uint32_t *out)
{
	uint32_t id;
	if (parse_number(text, 0, &id) < 0)
		return -EINVAL;
	*out = id_to_stored(current->cred->users, kind, id);
	return *out == UNMAPPED_ID ? -EINVAL : 0;
}

static int parse_tmpfs_option(char *option, struct inode_spec *root)
{
	const char *key = strsep(&option, "="), *value = option ?: "";
	if (strcmp(key, "mode") == 0)
		return parse_number(value, 8, &root->mode);
	if (strcmp(key, "uid") == 0)
		return parse_id(value, ID_USER, &root->uid);
	if (strcmp(key, "gid") == 0)
		return parse_id(value, ID_GROUP, &root->gid);
	/* The sandbox's disk limit applies instead of these. */
	bool is_size = strcmp(key, "size") == 0 || strcmp(key, "nr_blocks") == 0 || strcmp(key, "nr_inodes") == 0;
	return is_size || !*key ? 0 : -EINVAL;
}

static int tmpfs_from_options(char *options, struct inode **out)
{
	struct inode_spec root = { .mode = ACCESSPERMS | S_ISVTX,
				   .uid = current->cred->fsuid,
				   .gid = current->cred->fsgid };
	for (char *option; (option = strsep(&options, ","));) {
		int err = parse_tmpfs_option(option, &root);
		if (err < 0)
			return err;
	}
	root.mode = S_IFDIR | (root.mode & ALLPERMS);
	return tmpfs_new(&root, out);
}

static int procfs_of_task(const struct task *t, struct inode **out)
{
	return task_capable_in_own(t, NAMESPACE_PID, CAP_SYS_ADMIN) ? procfs_new_for(t->process->pids, out) : -EPERM;
}

static int file_system_new(const struct task *t, const char *type, char *options, struct inode **out)
{
	if (strcmp(type, "tmpfs") == 0)
		return tmpfs_from_options(options, out);
	if (strcmp(type, "proc") == 0)
		return *options ? -EINVAL : procfs_of_task(t, out);
	if (strcmp(type, "sysfs") == 0)
		return *options ? -EINVAL : cred_capable(t->caller.cred, CAP_SYS_ADMIN) ? sysfs_new(out) : -EPERM;
	if (strcmp(type, "devpts") == 0)
		return devpts_new(out);
	return -ENODEV;
}

/* A null pointer gives an empty string. */
static int get_optional(struct task *t, gptr_str p, char text[static PATH_MAX])
{
	*text = '\0';
	int64_t length = p.addr ? get_string(t, p, text, PATH_MAX) : 0;
	if (length == -ENAMETOOLONG)
		return -EINVAL;
	return length < 0 ? (int)length : 0;
}

static int mount_new_file_system(struct task *t, const struct path *at, gptr_str source, gptr_str type, uint32_t flags,
				 gptr_str options)
{
	if (!type.addr)
		return -EINVAL;
	char source_text[PATH_MAX], type_text[PATH_MAX], options_text[PATH_MAX];
	int err = get_optional(t, type, type_text) ?: get_optional(t, source, source_text);
	if (err < 0)
		return err;
	AUTO(inode) *root = NULL;
	err = get_optional(t, options, options_text) ?: file_system_new(t, type_text, options_text, &root);
	return err ?: mount_attach(at, root, *source_text ? source_text : "none", flags | MOUNT_BY_GUEST);
}

static int bind_or_move(struct task *t, const struct path *at, gptr_str source, uint64_t flags)
{
	if (!source.addr)
		return -EINVAL;
	AUTO_PATH from = { 0 };
	int err = at_lookup(t, AT_FDCWD, source, LOOKUP_FOLLOW, &from);
	return err ?: flags & MS_BIND ? mount_copy(at, &from, flags & MS_REC) : mount_move(at, &from);
}

/* No mount is shared, and one that is made a slave without being shared stays as it is. */
static int set_propagation(const struct path *at, uint64_t flags)
{
	uint64_t kind = flags & ~(MS_REC | MS_SILENT);
	if (kind == MS_PRIVATE || kind == MS_UNBINDABLE)
		return mount_set_unbindable(at, kind == MS_UNBINDABLE, flags & MS_REC);
	return path_is_mount_root(at) && kind == MS_SLAVE ? 0 : -EINVAL;
}

static int find_target(struct task *t, gptr_str name, uint32_t lookup, struct path *out)
{
	int err = at_lookup(t, AT_FDCWD, name, lookup, out);
	if (err < 0)
		return err;
	if (!task_capable_in_own(t, NAMESPACE_MOUNT, CAP_SYS_ADMIN))
		return -EPERM;
	/* A descriptor or /proc can lead into another namespace, over which that right does not reach. */
	return fs_context_holds(t->fs, out) ? 0 : -EINVAL;
}

int64_t sys_mount(struct task *t, gptr_str source, gptr_str target, gptr_str type, uint64_t flags, gptr_str options)
{
	AUTO_PATH at = { 0 };
	int err = find_target(t, target, LOOKUP_FOLLOW, &at);
	if (err < 0)
		return err;
	if ((flags & MS_MGC_MSK) == MS_MGC_VAL)
		flags &= ~(uint64_t)MS_MGC_MSK;
	if (flags & MS_REMOUNT)
		return mount_set_flags(&at, flags & MOUNT_RESTRICTIONS);
	if (flags & MS_BIND)
		return bind_or_move(t, &at, source, flags);
	if (flags & PROPAGATION_FLAGS)
		return set_propagation(&at, flags);
	if (flags & MS_MOVE)
		return bind_or_move(t, &at, source, flags);
	if (flags & MS_NOSYMFOLLOW)
		return -EINVAL;
	return mount_new_file_system(t, &at, source, type, flags & MOUNT_RESTRICTIONS, options);
}

int64_t sys_umount2(struct task *t, gptr_str target, uint32_t flags)
{
	if (flags & ~(ABI_MNT_FORCE | ABI_MNT_DETACH | ABI_UMOUNT_NOFOLLOW))
		return -EINVAL;
	AUTO_PATH root = { 0 };
	int err = find_target(t, target, flags & ABI_UMOUNT_NOFOLLOW ? 0 : LOOKUP_FOLLOW, &root);
	return err ?: mount_detach(&root, flags & ABI_MNT_DETACH);
}

static void replace_root(struct path *place, const struct path *old, const struct path *successor)
{
	if (path_equal(place, old))
		path_set(place, successor);
}

int64_t sys_pivot_root(struct task *t, gptr_str new_root, gptr_str put_old)
{
	if (!task_capable_in_own(t, NAMESPACE_MOUNT, CAP_SYS_ADMIN))
		return -EPERM;
	AUTO_PATH successor = { 0 };
	AUTO_PATH place = { 0 };
	int err = find_target(t, new_root, LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &successor)
			  ?: find_target(t, put_old, LOOKUP_FOLLOW | LOOKUP_DIRECTORY, &place);
	if (err < 0)
		return err;
	AUTO_PATH old = path_copy(&t->fs->root);
	err = mount_pivot(&old, &successor, &place);
	if (err < 0)
		return err;
	for (struct task *task = task_after(0); task; task = task_after(task->tid)) {
		if (!task->fs)
			continue;
		replace_root(&task->fs->root, &old, &successor);
		replace_root(&task->fs->cwd, &old, &successor);
	}
	return 0;
}
