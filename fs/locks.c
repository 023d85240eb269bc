/* Each inode keeps its locks in lists ordered by start. One owner's locks never overlap, and those
 * of one type never touch.
 *
 * On a shared mount the host holds, on one descriptor, the union of what all guests hold. A request
 * is first checked against the guests, so the host only has to judge it against host processes. */
#include "fs/locks.h"

#include <sys/file.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/hook.h"
#include "fs/lock_set.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/host.h"

/* A longer cycle of waiters goes unnoticed, as on Linux. */
#define DEADLOCK_SEARCH_STEPS 32
/* The host cannot tell us when its lock goes without blocking us, so we ask again and again. */
#define FIRST_RETRY MILLISECOND
#define SLOWEST_RETRY (100 * MILLISECOND)

struct lock_waiter {
	struct list node, posix_node;
	struct lock_set *set;
	const struct file_lock *request;
	const void *awaited_owner;
	struct caller *caller;
};

static struct list posix_waiters, all_sets;

static struct list *list_of(struct lock_set *set, enum lock_kind kind)
{
	return kind == LOCK_KIND_FLOCK ? &set->flocks : &set->ranges;
}

static bool overlap(const struct file_lock *a, const struct file_lock *b)
{
	return a->start <= b->last && b->start <= a->last;
}

static const struct file_lock *find_conflict(struct lock_set *set, const struct file_lock *request)
{
	if (!set || request->type == F_UNLCK)
		return NULL;
	list_for_each(list_of(set, request->kind), struct held_lock, held, node) {
		const struct file_lock *lock = &held->lock;
		if (lock->owner != request->owner && overlap(lock, request) &&
		    (lock->type == F_WRLCK || request->type == F_WRLCK))
			return lock;
	}
	return NULL;
}

/* The host's side. */

static int mirror_fd(struct file *file)
{
	return file->ops->lock_fd ? file->ops->lock_fd(file) : -1;
}

static struct flock host_range(int type, int64_t start, int64_t last)
{
	return (struct flock){
		.l_type = (short)type,
		.l_whence = SEEK_SET,
		.l_start = start,
		.l_len = last == LOCK_END_OF_FILE ? 0 : last - start + 1,
	};
}

static int host_set(int fd, enum lock_kind kind, int type, int64_t start, int64_t last)
{
	if (kind == LOCK_KIND_FLOCK)
		return (int)host_call(flock, fd,
				      (type == F_UNLCK	 ? LOCK_UN
				       : type == F_WRLCK ? LOCK_EX
							 : LOCK_SH) |
					      LOCK_NB);
	struct flock range = host_range(type, start, last);
	return (int)host_call(fcntl, fd, F_OFD_SETLK, &range);
}

/* Gives up the parts of a range that no guest holds any more. */
static void host_unlock_gaps(int fd, struct lock_set *set, const struct file_lock *range)
{
	int64_t start = range->start;
	list_for_each(list_of(set, range->kind), struct held_lock, held, node) {
		const struct file_lock *lock = &held->lock;
		if (lock->last < start || lock->start > range->last)
			continue;
		if (lock->start > start)
			host_set(fd, range->kind, F_UNLCK, start, lock->start - 1);
		if (lock->last >= range->last)
			return;
		start = lock->last + 1;
	}
	host_set(fd, range->kind, F_UNLCK, start, range->last);
}

static int host_test(int fd, struct file_lock *request)
{
	struct flock range = host_range(request->type, request->start, request->last);
	int err = (int)host_call(fcntl, fd, F_OFD_GETLK, &range);
	if (err < 0)
		return err;
	request->type = range.l_type;
	request->start = range.l_start;
	request->last = range.l_len ? range.l_start + (range.l_len - 1) : LOCK_END_OF_FILE;
	request->pid = min(range.l_pid, 0); /* host processes have no number here */
	return 0;
}

/* Changing the lists. */

static void insert(struct list *locks, struct held_lock *new)
{
	struct list *position = locks;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed lock has left the list */
	list_for_each(locks, struct held_lock, held, node) {
		if (held->lock.start > new->lock.start)
			break;
		position = &held->node;
	}
	list_insert_after(position, &new->node);
}

static void remove_lock(struct held_lock *held)
{
	list_remove(&held->node);
	kfree(held);
}

/* Whether the request lies strictly inside a lock of its owner's, which must then become two. */
static bool splits_a_lock(struct list *locks, const struct file_lock *request)
{
	list_for_each(locks, struct held_lock, held, node)
		if (held->lock.owner == request->owner && held->lock.start < request->start &&
		    held->lock.last > request->last)
			return true;
	return false;
}

/* Takes the range out of its owner's locks, and returns whether any was in it. `spare` is used up
 * if one is split. */
static bool carve(struct list *locks, const struct file_lock *range, struct held_lock *spare)
{
	bool changed = false;
	struct held_lock *tail = NULL;
	list_for_each(locks, struct held_lock, held, node) {
		if (held->lock.owner != range->owner || !overlap(&held->lock, range))
			continue;
		changed = true;
		bool keeps_head = held->lock.start < range->start;
		if (held->lock.last > range->last) {
			tail = keeps_head ? spare : held;
			ASSERT(tail);
			tail->lock = held->lock;
		}
		if (keeps_head)
			held->lock.last = range->start - 1;
		else if (held != tail)
			remove_lock(held);
	}
	if (tail) {
		tail->lock.start = range->last + 1;
		list_remove(&tail->node);
		insert(locks, tail);
	}
	return changed;
}

static void insert_merged(struct list *locks, struct held_lock *new)
{
	struct file_lock *lock = &new->lock;
	list_for_each(locks, struct held_lock, held, node) {
		if (held->lock.owner != lock->owner || held->lock.type != lock->type)
			continue;
		if (held->lock.last != lock->start - 1 && held->lock.start - 1 != lock->last)
			continue;
		lock->start = min(lock->start, held->lock.start);
		lock->last = max(lock->last, held->lock.last);
		remove_lock(held);
	}
	insert(locks, new);
}

static void wake_unblocked(struct lock_set *set)
{
	list_for_each(&set->waiters, struct lock_waiter, waiter, node) {
		const struct file_lock *blocker = find_conflict(set, waiter->request);
		/* Waiting for another owner may close a cycle, which the waiter must look for. */
		if (!blocker || (blocker->kind == LOCK_KIND_POSIX && blocker->owner != waiter->awaited_owner))
			caller_wake(waiter->caller);
	}
}

/* Carries out a request that conflicts with no guest. -EAGAIN if it does with a host process. */
static int apply(struct file *file, const struct file_lock *request)
{
	struct lock_set *set = file->inode->locks;
	struct list *locks = list_of(set, request->kind);
	bool locking = request->type != F_UNLCK, splitting = splits_a_lock(locks, request);
	AUTO_FREE struct held_lock *new = locking ? kalloc(sizeof(*new)) : NULL;
	AUTO_FREE struct held_lock *spare = splitting ? kalloc(sizeof(*spare)) : NULL;
	if ((locking && !new) || (splitting && !spare))
		return -ENOLCK;
	int fd = mirror_fd(file);
	int err = locking && fd >= 0 ? host_set(fd, request->kind, request->type, request->start, request->last) : 0;
	if (err < 0)
		return err;
	bool changed = carve(locks, request, TAKE(spare));
	if (locking) {
		new->lock = *request;
		insert_merged(locks, TAKE(new));
	} else if (changed && fd >= 0) {
		host_unlock_gaps(fd, set, request);
	}
	if (changed)
		wake_unblocked(set);
	return 0;
}

static int make_set(struct inode *inode)
{
	if (inode->locks)
		return 0;
	inode->locks = kalloc(sizeof(*inode->locks));
	if (!inode->locks)
		return -ENOLCK;
	inode->locks->inode = inode;
	list_append(&all_sets, &inode->locks->node);
	return 0;
}

static void free_if_unused(struct inode *inode)
{
	struct lock_set *set = inode->locks;
	if (set && list_empty(&set->ranges) && list_empty(&set->flocks) && list_empty(&set->waiters)) {
		list_remove(&set->node);
		kfree(set);
		inode->locks = NULL;
	}
}

/* Needs no memory, since a request for everything splits nothing. */
static void unlock_all(struct file *file, enum lock_kind kind, const void *owner)
{
	apply(file, &(struct file_lock){ .kind = kind, .owner = owner, .type = F_UNLCK, .last = LOCK_END_OF_FILE });
}

void locks_release(struct file *file, const void *owner)
{
	if (!file->inode->locks)
		return;
	unlock_all(file, LOCK_KIND_POSIX, owner);
	unlock_all(file, LOCK_KIND_FLOCK, owner);
	free_if_unused(file->inode);
}

static void owner_closing(struct file_hook *hook, struct file *file)
{
	kfree(hook);
	locks_release(file, file);
}

static int release_on_close(struct file *file)
{
	if (file_find_hook(file, owner_closing))
		return 0;
	struct file_hook *hook = kalloc(sizeof(*hook));
	if (!hook)
		return -ENOLCK;
	hook->closing = owner_closing;
	list_append(&file->hooks, &hook->node);
	return 0;
}

/* Waiting. */

/* The lock that an owner is waiting for, if any. */
static const struct file_lock *blocker_of(const void *owner)
{
	list_for_each(&posix_waiters, struct lock_waiter, waiter, posix_node)
		if (waiter->request->owner == owner)
			return find_conflict(waiter->set, waiter->request);
	return NULL;
}

static bool would_deadlock(const struct file_lock *request, const struct file_lock *blocker)
{
	for (int step = 0; blocker && step < DEADLOCK_SEARCH_STEPS; step++, blocker = blocker_of(blocker->owner))
		if (blocker->owner == request->owner)
			return true;
	return false;
}

static int await_change(struct lock_set *set, const struct file_lock *request, const struct file_lock *blocker,
			nanos deadline)
{
	struct lock_waiter waiter = {
		.set = set, .request = request, .awaited_owner = blocker ? blocker->owner : NULL, .caller = current
	};
	list_append(&set->waiters, &waiter.node);
	if (request->kind == LOCK_KIND_POSIX)
		list_append(&posix_waiters, &waiter.posix_node);
	int err = caller_sleep(deadline);
	list_remove(&waiter.node);
	list_remove(&waiter.posix_node);
	return err == -ETIMEDOUT ? 0 : err;
}

static int acquire(struct file *file, const struct file_lock *request, bool wait)
{
	struct lock_set *set = file->inode->locks;
	for (nanos retry = FIRST_RETRY;; retry = min(retry * 2, SLOWEST_RETRY)) {
		const struct file_lock *blocker = find_conflict(set, request);
		int err = blocker ? -EAGAIN : apply(file, request);
		if (err != -EAGAIN)
			return err;
		/* flock() gives up the old lock when it cannot convert it. */
		if (request->kind == LOCK_KIND_FLOCK)
			unlock_all(file, LOCK_KIND_FLOCK, request->owner);
		if (!wait)
			return -EAGAIN;
		if (request->kind == LOCK_KIND_POSIX && would_deadlock(request, blocker))
			return -EDEADLK;
		err = await_change(set, request, blocker, blocker ? FOREVER : deadline_after(retry));
		if (err < 0)
			return err;
	}
}

int locks_set(struct file *file, const struct file_lock *request, bool wait)
{
	struct inode *inode = file->inode;
	if (!inode->locks && request->type == F_UNLCK)
		return 0;
	if (request->kind != LOCK_KIND_POSIX && release_on_close(file) < 0)
		return -ENOLCK;
	int err = make_set(inode) ?: acquire(file, request, wait);
	free_if_unused(inode);
	return err;
}

int locks_test(struct file *file, struct file_lock *request)
{
	const struct file_lock *blocker = find_conflict(file->inode->locks, request);
	if (blocker) {
		*request = *blocker;
		return 0;
	}
	int fd = mirror_fd(file);
	if (fd >= 0)
		return host_test(fd, request);
	request->type = F_UNLCK;
	return 0;
}

static void describe(const struct lock_set *set, const struct file_lock *lock, struct text *out)
{
	static const char *const kinds[] = {
		[LOCK_KIND_POSIX] = "POSIX", [LOCK_KIND_OFD] = "OFDLCK", [LOCK_KIND_FLOCK] = "FLOCK"
	};
	uint64_t dev = set->inode->sb->dev;
	text_printf(out, "%-6s ADVISORY  %s %d %02x:%02x:%lu %ld ", kinds[lock->kind],
		    lock->type == F_WRLCK ? "WRITE" : "READ", lock->pid, major(dev), minor(dev), set->inode->ino,
		    lock->start);
	if (lock->last == LOCK_END_OF_FILE)
		text_puts(out, "EOF\n");
	else
		text_printf(out, "%ld\n", lock->last);
}

/* A waiter follows the locks on its file, and has the number of the last. */
void locks_describe(struct text *out)
{
	uint32_t number = 0;
	list_for_each(&all_sets, struct lock_set, set, node) {
		struct list *lists[] = { &set->ranges, &set->flocks };
		for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
			list_for_each(lists[i], struct held_lock, held, node) {
				text_printf(out, "%u: ", ++number);
				describe(set, &held->lock, out);
			}
		}
		list_for_each(&set->waiters, struct lock_waiter, waiter, node) {
			text_printf(out, "%u: -> ", number);
			describe(set, waiter->request, out);
		}
	}
}
