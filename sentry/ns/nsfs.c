/* The files that stand for namespaces, to which the links in /proc/PID/ns lead. */
#include <linux/magic.h>
#include <linux/nsfs.h>

#include "platform/base/alloc.h"
#include "sentry/ns/ns.h"
#include "sentry/saved.h"

struct handle {
	struct inode inode;
	struct namespace_base *base;
	enum namespace_kind kind;
};

static struct handle *handle_of(struct inode *inode)
{
	return container_of(inode, struct handle, inode);
}

static uint64_t number_of(const struct namespace_base *base, enum namespace_kind kind)
{
	return base ? base->number : FIRST_NAMESPACE_NUMBER + kind;
}

void namespace_describe(const struct namespace_base *base, enum namespace_kind kind, struct text *out)
{
	text_printf(out, "%s:[%lu]", namespace_types[kind].name, number_of(base, kind));
}

static int add_descriptor(void *base, enum namespace_kind kind)
{
	AUTO(file) *file = NULL;
	return namespace_open(base, kind, &file) ?: fdtable_add(current_task()->fds, file, 0, true);
}

/* A guest is given no namespace that lies around its own. */
static int open_owner(const struct handle *handle)
{
	struct user_namespace *owner = namespace_owner(handle->base), *own = current->cred->users, *outer = owner;
	while (outer && outer != own)
		outer = outer->base.owner;
	if (outer != own || (handle->kind == NAMESPACE_USER && !handle->base))
		return -EPERM;
	return add_descriptor(owner, NAMESPACE_USER);
}

static int open_parent(const struct handle *handle)
{
	if (handle->kind != NAMESPACE_PID)
		return handle->kind == NAMESPACE_USER ? open_owner(handle) : -EINVAL;
	const struct pid_namespace *pids = (struct pid_namespace *)handle->base;
	if (!pids || !pid_namespace_is_within(pids->parent, current_task()->process->pids))
		return -EPERM;
	return add_descriptor(pids->parent, NAMESPACE_PID);
}

static int put_creator(const struct handle *handle, const struct ioctl_arg *arg)
{
	if (handle->kind != NAMESPACE_USER)
		return -EINVAL;
	const struct user_namespace *users = (struct user_namespace *)handle->base;
	uint32_t uid = uid_shown(current->cred, users ? users->creator : 0);
	return ioctl_put(arg, &uid, sizeof(uid));
}

static int64_t handle_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	const struct handle *handle = handle_of(file->inode);
	switch (command) {
	case NS_GET_USERNS:
		return open_owner(handle);
	case NS_GET_PARENT:
		return open_parent(handle);
	case NS_GET_NSTYPE:
		return namespace_types[handle->kind].flag;
	case NS_GET_OWNER_UID:
		return put_creator(handle, arg);
	default:
		return -ENOTTY;
	}
}

static const struct file_ops handle_file_ops = { .saved = &saved_reopened_file, .ioctl = handle_ioctl };

static int handle_open(UNUSED struct inode *inode, struct file *file)
{
	if (file->mode & FILE_WRITABLE)
		return -EPERM;
	file->ops = &handle_file_ops;
	return 0;
}

static void handle_release(struct inode *inode)
{
	namespace_unref(handle_of(inode)->base);
	kfree(handle_of(inode));
}

static struct superblock *handle_superblock(void)
{
	static const struct superblock_ops ops = { .type = "nsfs", .magic = NSFS_MAGIC };
	static struct superblock sb;
	if (!sb.ops)
		superblock_init(&sb, &ops);
	return &sb;
}

static const struct inode_ops handle_inode_ops;

static void handle_save(void *inode)
{
	const struct handle *handle = handle_of(inode);
	save_inode_common(inode);
	save_int("clone-flag", namespace_types[handle->kind].flag);
	save_namespace(handle->base, handle->kind);
}

static void *handle_load(const struct record *record)
{
	struct handle *handle = load_allocated(kalloc(sizeof(*handle)));
	uint64_t flag = load_uint(record, "clone-flag", UINT32_MAX);
	while (namespace_types[handle->kind].flag != flag)
		LOAD_CHECK(++handle->kind < NAMESPACE_KINDS);
	load_inode_common(record, &handle->inode, handle_superblock(), &handle_inode_ops);
	LOAD_CHECK(S_ISREG(handle->inode.mode));
	return &handle->inode;
}

static void handle_link(const struct record *record, void *inode)
{
	struct handle *handle = handle_of(inode);
	handle->base = load_namespace(record, handle->kind);
	LOAD_CHECK(handle->base || handle->kind != NAMESPACE_MOUNT);
}

SAVED_INODE_TYPE(saved_handle, "namespace-handle", .save = handle_save, .create = handle_load, .link = handle_link);

static const struct inode_ops handle_inode_ops = { .saved = &saved_handle,
						   .open = handle_open,
						   .release = handle_release };

int namespace_open(struct namespace_base *base, enum namespace_kind kind, struct file **out)
{
	AUTO_TEXT name = { 0 };
	namespace_describe(base, kind, &name);
	struct handle *handle = name.failed ? NULL : kalloc(sizeof(*handle));
	if (!handle)
		return -ENOMEM;
	AUTO(inode) *inode = &handle->inode;
	inode_init(inode, handle_superblock(), &handle_inode_ops, number_of(base, kind),
		   &(struct inode_spec){ .mode = S_IFREG | 0444 });
	handle->base = namespace_ref(base);
	handle->kind = kind;
	return file_open_detached(inode, name.bytes, O_RDONLY, out);
}

bool namespace_of_file(const struct file *file, struct namespace_base **base, enum namespace_kind *kind)
{
	if (file->ops != &handle_file_ops)
		return false;
	*base = handle_of(file->inode)->base;
	*kind = handle_of(file->inode)->kind;
	return true;
}
