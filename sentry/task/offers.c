/* A task's offers: its latest descriptor, its signal actions, and the folders that it has lately resolved. */
#include "sentry/task/offers.h"

#include <string.h>

#include "fs/dentry.h"
#include "fs/offers.h"
#include "sentry/signal/internal.h"
#include "sentry/sys/stat.h"

_Static_assert(sizeof(struct offered_stat) == sizeof(struct abi_stat), "a stat is copied whole");
_Static_assert(sizeof(struct offered_action) == sizeof(struct abi_sigaction) && OFFERED_SIGNALS == SIGNAL_COUNT,
	       "the actions are copied whole");

static struct list offering;
static uint64_t folders_version = 1;

/* A store would take the cache line from a guest that spins on another core. */
#define UPDATE(place, value)                        \
	do {                                        \
		__typeof__(place) wanted = (value); \
		if (READ_ONCE(place) != wanted)     \
			WRITE_ONCE(place, wanted);  \
	} while (0)

static void enlist(struct task *t)
{
	if (!list_linked(&t->offers.node))
		list_append(&offering, &t->offers.node);
}

/* Whether nobody could be waiting for its close or its room, or could move its offset. */
static bool is_alone(const struct file *file)
{
	const struct inode *inode = file->inode;
	const struct dentry *parent = file->path.dentry->parent;
	return file->ref.count == 1 && inode->nlink && list_empty(&file->hooks) && !inode->locks &&
	       list_empty(&inode->watches) && (!parent || list_empty(&parent->inode->watches));
}

static bool can_offer(const struct file *file)
{
	enum file_store store = file->ops->store;
	return (store == STORED_HERE || (store == STORED_ON_HOST && !(file->mode & FILE_WRITABLE))) && is_alone(file);
}

static void offer_descriptor(struct task *t, struct descriptor_offer *offer)
{
	uint32_t fd = t->offers.fd, state = OFFER_STANDS | t->offers.end;
	struct file *file = fdtable_peek_own(t->fds, fd);
	if (!file || !can_offer(file)) {
		UPDATE(offer->state, 0);
		return;
	}
	if (fdtable_is_close_on_exec(t->fds, fd))
		state |= OFFER_CLOSES_ON_EXEC;
	if (file->ops->store == STORED_HERE && inode_refresh(file->inode) == 0) {
		struct abi_stat stat = stat_of(file->inode);
		memcpy(&offer->stat, &stat, sizeof(stat));
		state |= OFFER_KNOWS_STAT;
	}
	if (!(state & OFFER_KNOWS_STAT) || file->offset != file->inode->size)
		state &= ~(uint32_t)OFFER_AT_END_OF_FILE;
	UPDATE(offer->fd, fd);
	UPDATE(offer->flags, file_status_flags(file));
	UPDATE(offer->offset, file->offset);
	UPDATE(offer->state, state);
	inode_cancel_offer(file->inode);
	file->inode->offer_state = &offer->state;
	t->offers.end = state & (OFFER_AT_END_OF_FILE | OFFER_AT_END_OF_FOLDER);
	t->offers.file = file;
	enlist(t);
}

static void settle_descriptor(struct task *t, uint32_t state)
{
	struct inode *inode = TAKE(t->offers.file)->inode;
	if (inode->offer_state == &t->offers.standing->descriptor.state)
		inode->offer_state = NULL;
	if (t->offers.end & ~state & OFFER_AT_END_OF_FILE)
		t->usage.read.calls++;
	if (state & OFFER_CLOSED)
		fdtable_close(t->fds, t->offers.fd);
	else
		fdtable_set_close_on_exec(t->fds, t->offers.fd, state & OFFER_CLOSES_ON_EXEC);
}

void offers_settle_descriptor(struct task *t)
{
	if (t->offers.file)
		settle_descriptor(t, __atomic_exchange_n(&t->offers.standing->descriptor.state, 0, __ATOMIC_SEQ_CST));
}

void offers_settle_descriptors(void)
{
	list_for_each(&offering, struct task, t, offers.node) {
		if (!t->offers.standing || !t->offers.folders_version)
			list_remove(&t->offers.node);
		offers_settle_descriptor(t);
	}
}

/* A change of an action does nothing else while no signal is pending or muted. */
static void offer_actions(struct task *t, struct actions_offer *offer)
{
	struct process *process = t->process;
	const struct signal_actions *actions = process->signals.actions;
	if (process->task_count > 1 || actions->ref.count > 1 || signal_pending(t) ||
	    !list_empty(&process->signals.muted)) {
		UPDATE(offer->state, 0);
		return;
	}
	if (READ_ONCE(offer->version) != actions->version) {
		memcpy(offer->of, actions->of, sizeof(offer->of));
		offer->known_flags = KNOWN_ACTION_FLAGS;
		offer->version = actions->version;
	}
	UPDATE(offer->state, OFFER_STANDS);
	process->signals.actions_holder = t;
}

static void settle_actions(struct task *t, uint32_t state)
{
	const struct actions_offer *offer = &t->offers.standing->actions;
	t->process->signals.actions_holder = NULL;
	for (uint32_t i = 0; i < min(state / OFFER_ACTION_CHANGE, (uint32_t)ACTION_CHANGES_MAX); i++) {
		struct abi_sigaction action;
		uint64_t signo = READ_ONCE(offer->changes[i].signo);
		memcpy(&action, &offer->changes[i].action, sizeof(action));
		__atomic_signal_fence(__ATOMIC_SEQ_CST); /* from here on, only the copy */
		if (signo - 1 < SIGNAL_COUNT && !(SIGNAL_BIT(signo) & UNBLOCKABLE_SIGNALS))
			signal_set_action(t->process, (int)signo, &action);
	}
}

void offers_settle_actions(struct task *t)
{
	settle_actions(t, __atomic_exchange_n(&t->offers.standing->actions.state, 0, __ATOMIC_SEQ_CST));
}

void offers_cancel_folders(void)
{
	folders_version++;
	list_for_each(&offering, struct task, t, offers.node) {
		if (t->offers.standing)
			__atomic_store_n(&t->offers.standing->folders.state, 0, __ATOMIC_SEQ_CST);
		t->offers.folders_version = 0;
		if (!t->offers.file)
			list_remove(&t->offers.node);
	}
}

void offers_note_end(struct task *t, uint32_t fd, uint32_t end)
{
	const struct file *file = fdtable_peek_own(t->fds, fd);
	if (file && file->ops->store) {
		t->offers.fd = fd;
		t->offers.end = end;
	}
}

void offers_note_folder(struct task *t, const char *name)
{
	struct offers *offers = context_offers(t->context);
	size_t size = strlen(name) + 1;
	AUTO_PATH path = { 0 };
	if (!offers || *name != '/' || size > OFFERED_PATH_SIZE ||
	    vfs_lookup(t->fs, NULL, name, LOOKUP_DIRECTORY | LOOKUP_NO_SYMLINKS | LOOKUP_STILL, &path) < 0)
		return;
	struct folders_offer *offer = &offers->folders;
	if (t->offers.folders_version != folders_version || !READ_ONCE(offer->state))
		memset(offer->paths, 0, sizeof(offer->paths));
	/* A path stands for its parents too. The guest's text decides only which entry goes. */
	uint32_t latest = t->offers.next_folder % OFFERED_FOLDERS;
	size_t parent_length = (size_t)(strrchr(name, '/') - name);
	if (memcmp(offer->paths[latest], name, parent_length) != 0 || offer->paths[latest][parent_length])
		latest = ++t->offers.next_folder % OFFERED_FOLDERS;
	memcpy(offer->paths[latest], name, size);
	offer->state = OFFER_STANDS;
	t->offers.folders_version = folders_version;
}

void offers_make(struct task *t)
{
	struct offers *offers = t->offers.standing = context_offers(t->context);
	if (!offers)
		return;
	offer_descriptor(t, &offers->descriptor);
	offer_actions(t, &offers->actions);
	if (t->offers.folders_version == folders_version)
		enlist(t);
	else
		UPDATE(offers->folders.state, 0);
}

void offers_settle(struct task *t)
{
	const struct offers *offers = t->offers.standing;
	if (t->offers.file)
		settle_descriptor(t, READ_ONCE(offers->descriptor.state));
	if (t->process->signals.actions_holder == t)
		settle_actions(t, READ_ONCE(offers->actions.state));
	t->offers.standing = NULL;
	t->offers.end = 0;
}

void offers_release_task(struct task *t)
{
	list_remove(&t->offers.node);
}
