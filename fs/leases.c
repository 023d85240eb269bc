/* Each lease hangs from its open file, and is listed on the inode. */
#include "fs/leases.h"

#include "fs/hook.h"
#include "fs/offers.h"
#include "fs/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"

struct lease {
	struct file_hook hook;
	struct list node;
	struct file *file;
	uint32_t fd;
	const struct lease_ops *ops;
	int type, target; /* they differ while it is being broken */
	nanos deadline;
};

/* Leases are too rare for a queue on each inode. */
static struct waitq changes;

static void lease_free(struct file_hook *hook, UNUSED struct file *file)
{
	struct lease *lease = container_of(hook, struct lease, hook);
	list_remove(&hook->node);
	list_remove(&lease->node);
	kfree(lease);
	waitq_wake(&changes, ANY_EVENT);
}

static struct lease *lease_of(struct file *file)
{
	struct file_hook *hook = file_find_hook(file, lease_free);
	return hook ? container_of(hook, struct lease, hook) : NULL;
}

static struct lease *lease_new(struct file *file, uint32_t fd, const struct lease_ops *ops)
{
	struct lease *lease = kalloc(sizeof(*lease));
	if (!lease)
		return NULL;
	*lease = (struct lease){
		.hook = { .closing = lease_free, .saved = ops->saved }, .file = file, .fd = fd, .ops = ops
	};
	list_append(&file->hooks, &lease->hook.node);
	list_append(&file->inode->leases, &lease->node);
	return lease;
}

static void change_type(struct lease *lease, int type)
{
	lease->type = type;
	if (type == F_UNLCK)
		lease_free(&lease->hook, lease->file);
	else
		waitq_wake(&changes, ANY_EVENT);
}

static bool is_contested(const struct file *file, int type)
{
	const struct inode *inode = file->inode;
	list_for_each(&inode->leases, struct lease, lease, node)
		if (lease->file != file && (type == F_WRLCK || lease->type == F_WRLCK || lease->target == F_UNLCK))
			return true;
	return type == F_RDLCK ? inode->writers > 0 : inode->opens > (file->opened ? 1 : 0);
}

int lease_set(struct file *file, int type, uint32_t fd, const struct lease_ops *ops)
{
	if (current->cred->fsuid != file->inode->uid && !cred_capable(current->cred, CAP_LEASE))
		return -EACCES;
	if (!S_ISREG(file->inode->mode) || (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK))
		return -EINVAL;
	files_settle_offers();
	struct lease *lease = lease_of(file);
	if (type == F_UNLCK ? !lease : is_contested(file, type))
		return -EAGAIN;
	if (lease && lease->target != lease->type) {
		if (type == F_WRLCK || (type == F_RDLCK && lease->target == F_UNLCK))
			return -EAGAIN;
	} else if (!lease) {
		lease = lease_new(file, fd, ops);
		if (!lease)
			return -ENOMEM;
	}
	lease->target = type;
	change_type(lease, type);
	return 0;
}

int lease_get(struct file *file)
{
	const struct lease *lease = lease_of(file);
	return lease ? lease->target : F_UNLCK;
}

/* Gives the first time at which a lease that is in the way runs out, or FOREVER if there is none. */
static nanos press_holders(struct inode *inode, bool write)
{
	nanos now = clock_monotonic(), soonest = FOREVER;
	int target = write ? F_UNLCK : F_RDLCK;
	list_for_each(&inode->leases, struct lease, lease, node) {
		if (!write && lease->type != F_WRLCK)
			continue;
		if (lease->target != target && lease->target != F_UNLCK) {
			lease->target = target;
			lease->deadline = now + LEASE_BREAK_SECONDS * SECOND;
			lease->ops->warn(lease->file, lease->fd);
		}
		if (lease->deadline > now)
			soonest = min(soonest, lease->deadline);
		else
			change_type(lease, lease->target);
	}
	return soonest;
}

int leases_break(struct inode *inode, bool write, bool nonblocking)
{
	for (nanos deadline; !list_empty(&inode->leases) && (deadline = press_holders(inode, write)) != FOREVER;) {
		int err = nonblocking ? -EAGAIN : waitq_wait(&changes, ANY_EVENT, deadline);
		if (err < 0 && err != -ETIMEDOUT)
			return err;
	}
	return 0;
}

static const struct saved_member lease_members[] = {
	SAVED_NUMBER("fd", struct lease, fd),
	SAVED_BOUNDED("type", struct lease, type, F_WRLCK),
	SAVED_BOUNDED("target", struct lease, target, F_UNLCK),
	SAVED_BOUNDED("deadline", struct lease, deadline, FOREVER - 1),
	{ 0 },
};

void lease_save(void *object)
{
	const struct lease *lease = container_of(object, struct lease, hook);
	save_file("file", lease->file);
	save_members(lease_members, lease);
}

void *lease_load(const struct record *record, const struct lease_ops *ops)
{
	struct lease *lease = load_allocated(lease_new(load_object(record, "file", "file"), 0, ops));
	load_members(record, lease_members, lease);
	return lease;
}
