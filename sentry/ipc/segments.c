/* System V shared memory, and its calls. Each shmat() maps a file of its own, which only mappings
 * refer to, so the references to those files are the segment's attachments. */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/shm.h>

#include "generated/calls/sysvipc.h"
#include "sentry/ipc/object.h"

struct segment {
	struct ipc_object object;
	struct abi_shmid status;
	struct pageset *pages; /* NULL once it is removed */
	struct list attachments;
};

struct attachment {
	struct inode inode;
	struct list node;
	struct segment *segment; /* owns a reference */
	const struct file *file;
	bool mapped;
};

static struct segment *segment_of(const struct ipc_object *object)
{
	return container_of(object, struct segment, object);
}

uint64_t segment_resident_pages(const struct ipc_object *object)
{
	return segment_of(object)->pages->pages;
}

static int segment_create(struct task *t, uint64_t size, uint32_t flags, struct ipc_object **out)
{
	if (size == 0 || size > ipc_namespace_of(t)->segment_size || size > INT64_MAX - PAGE_BYTES)
		return -EINVAL;
	if (flags & SHM_HUGETLB)
		return cred_capable(t->caller.cred, CAP_IPC_LOCK) ? -ENOMEM : -EPERM;
	AUTO_FREE struct segment *segment = kalloc(sizeof(*segment));
	if (!segment || !(segment->pages = pageset_new(NULL)))
		return -ENOMEM;
	pageset_resize(segment->pages, page_up(size));
	segment->object.weight = page_up(size) / PAGE_BYTES;
	segment->status.size = size;
	segment->status.creator = t->process->pid;
	*out = &TAKE(segment)->object;
	return 0;
}

static void segment_stat(const struct ipc_object *object, union abi_ipc_status *out)
{
	out->segment = segment_of(object)->status;
	out->segment.creator = caller_ops->pid_shown(out->segment.creator);
	out->segment.last_user = caller_ops->pid_shown(out->segment.last_user);
	out->segment.change_time = object->change_time;
	list_for_each(&segment_of(object)->attachments, struct attachment, attachment, node)
		out->segment.attachments += attachment->file->ref.count;
}

static int segment_report(struct task *t, bool limits, uint64_t addr)
{
	const struct ipc_namespace *ns = ipc_namespace_of(t);
	const struct ipc_table *table = &ns->segments;
	if (limits) {
		const struct abi_shm_limits most = { ns->segment_size, 1, table->most, table->most,
						     .pages = table->most_weight };
		return guest_write(t, addr, &most, sizeof(most));
	}
	struct abi_shm_usage usage = { .segments = (int32_t)table->count, .pages = table->weight };
	ipc_for_each(table, object)
		usage.resident += segment_resident_pages(object);
	return guest_write(t, addr, &usage, sizeof(usage));
}

static bool segment_lingers(struct ipc_object *object)
{
	object->perm.mode |= SHM_DEST;
	return !list_empty(&segment_of(object)->attachments);
}

static void segment_removed(struct ipc_object *object)
{
	pageset_unref(TAKE(segment_of(object)->pages));
}

static void segment_save(void *object)
{
	const struct segment *segment = object;
	save_ipc_object(object);
	save_bytes("status", &segment->status, sizeof(segment->status));
	save_needed("contents", &saved_pageset, segment->pages);
}

static void *segment_load(const struct record *record)
{
	struct segment *segment = load_ipc_object(record, &ipc_segment_kind, sizeof(*segment));
	load_exactly(record, "status", &segment->status, sizeof(segment->status));
	segment->object.weight = page_up(segment->object.size) / PAGE_BYTES;
	segment->pages = pageset_ref(load_optional(record, "contents", "pageset"));
	return segment;
}

/* Only one that was removed has no pages. */
static void segment_check(UNUSED const struct record *record, void *object)
{
	const struct segment *segment = object;
	LOAD_CHECK(segment->pages || !segment->object.table);
}

SAVED_IPC_TYPE(saved_segment, "shared-segment", .save = segment_save, .create = segment_load, .link = segment_check);

const struct ipc_kind ipc_segment_kind = {
	.saved = &saved_segment,
	.table_offset = offsetof(struct ipc_namespace, segments),
	.stat_by_index = SHM_STAT,
	.status_size = sizeof(struct abi_shmid),
	.create = segment_create,
	.stat = segment_stat,
	.report = segment_report,
	.lingers = segment_lingers,
	.removed = segment_removed,
};

int64_t sys_shmget(struct task *t, int32_t key, uint64_t size, uint32_t flags)
{
	return ipc_get(t, &ipc_segment_kind, key, size, flags);
}

/* The sentry never pages anything out, so only the mark changes. */
static int set_locked(struct task *t, int32_t id, bool locked)
{
	struct ipc_object *object;
	int err = ipc_find(t, &ipc_segment_kind, id, 0, &object);
	if (err < 0)
		return err;
	uint64_t limit = t->process->limits[RLIMIT_MEMLOCK].soft;
	if (!cred_capable(t->caller.cred, CAP_IPC_LOCK)) {
		if (!ipc_is_owned(t, object) || (locked && limit == 0))
			return -EPERM;
		if (locked && object->weight > limit / PAGE_BYTES)
			return -ENOMEM;
	}
	object->perm.mode = locked ? object->perm.mode | SHM_LOCKED : object->perm.mode & ~SHM_LOCKED;
	return 0;
}

int64_t sys_shmctl(struct task *t, int32_t id, int32_t command, uint64_t argument)
{
	if (command == SHM_LOCK || command == SHM_UNLOCK)
		return set_locked(t, id, command == SHM_LOCK);
	return ipc_control(t, &ipc_segment_kind, id, command, argument);
}

static int attachment_map(struct file *file, UNUSED bool shared_write, struct map_source *out)
{
	const struct attachment *attachment = file->data;
	if (!attachment->segment->pages)
		return -EIDRM;
	out->pages = pageset_ref(attachment->segment->pages);
	return 0;
}

static void record_detach(struct segment *segment)
{
	segment->status.detach_time = ipc_now();
	segment->status.last_user = caller_ops->ids().pid ?: segment->status.last_user;
}

static void attachment_close(struct file *file)
{
	struct attachment *attachment = file->data;
	struct ipc_object *object = &attachment->segment->object;
	list_remove(&attachment->node);
	if (attachment->mapped)
		record_detach(attachment->segment);
	if (object->table && (object->perm.mode & SHM_DEST) && list_empty(&attachment->segment->attachments))
		ipc_remove(object);
}

static const struct file_ops attachment_ops = { .saved = &saved_reopened_file,
						.map = attachment_map,
						.release = attachment_close };

static int attachment_open(struct inode *inode, struct file *file)
{
	struct attachment *attachment = container_of(inode, struct attachment, inode);
	if (attachment->file)
		return -ENXIO;
	attachment->file = file;
	list_append(&attachment->segment->attachments, &attachment->node);
	file->ops = &attachment_ops;
	file->data = attachment;
	return 0;
}

static void attachment_free(struct inode *inode)
{
	struct attachment *attachment = container_of(inode, struct attachment, inode);
	ipc_object_unref(&attachment->segment->object);
	kfree(attachment);
}

static struct superblock *attachment_superblock(void)
{
	static const struct superblock_ops ops = { .type = "tmpfs", .magic = TMPFS_MAGIC };
	static struct superblock sb;
	if (!sb.ops)
		superblock_init(&sb, &ops);
	return &sb;
}

static const struct inode_ops attachment_inode_ops;

static void attachment_save(void *inode)
{
	save_inode_common(inode);
	save_needed("segment", &saved_segment, container_of(inode, struct attachment, inode)->segment);
}

static void *attachment_load(const struct record *record)
{
	struct attachment *attachment = load_allocated(kalloc(sizeof(*attachment)));
	attachment->segment = segment_of(ipc_object_ref(load_object(record, "segment", "shared-segment")));
	attachment->mapped = true;
	load_inode_common(record, &attachment->inode, attachment_superblock(), &attachment_inode_ops);
	LOAD_CHECK(S_ISREG(attachment->inode.mode));
	return &attachment->inode;
}

SAVED_INODE_TYPE(saved_attachment, "segment-attachment", .save = attachment_save, .create = attachment_load);

static const struct inode_ops attachment_inode_ops = { .saved = &saved_attachment,
						       .open = attachment_open,
						       .release = attachment_free };

static int attachment_new(struct ipc_object *object, uint32_t flags, struct file **out)
{
	struct attachment *attachment = kalloc(sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	attachment->segment = segment_of(ipc_object_ref(object));
	inode_init(&attachment->inode, attachment_superblock(), &attachment_inode_ops, (uint64_t)object->id,
		   &(struct inode_spec){ .mode = S_IFREG });
	AUTO(inode) *inode = &attachment->inode;
	char name[sizeof("/SYSV01234567 (deleted)")];
	snprintf(name, sizeof(name), "/SYSV%08x (deleted)", (uint32_t)object->perm.key);
	return file_open_detached(inode, name, flags, out);
}

int64_t sys_shmat(struct task *t, int32_t id, uint64_t address, uint32_t flags)
{
	uint32_t placement = !address ? 0 : flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE;
	if (flags & SHM_RND)
		address = page_down(address);
	if (address % PAGE_BYTES || (!address && (flags & SHM_REMAP)))
		return -EINVAL;
	bool writes = !(flags & SHM_RDONLY), executes = flags & SHM_EXEC;
	struct ipc_object *object;
	AUTO(file) *file = NULL;
	int err = ipc_find(t, &ipc_segment_kind, id, MAY_READ | (writes ? MAY_WRITE : 0) | (executes ? MAY_EXEC : 0),
			   &object)
			  ?: attachment_new(object, writes ? O_RDWR : O_RDONLY, &file);
	if (err != 0)
		return err;
	const struct map_request request = {
		.addr = address,
		.length = object->size,
		.prot = PROT_READ | (writes ? PROT_WRITE : 0) | (executes ? PROT_EXEC : 0),
		.flags = MAP_SHARED | placement,
		.file = file,
	};
	int64_t start = mm_map(t->mm, &request);
	if (start < 0)
		return start == -EEXIST ? -EINVAL : start;
	((struct attachment *)file->data)->mapped = true;
	segment_of(object)->status.attach_time = ipc_now();
	segment_of(object)->status.last_user = t->process->pid;
	return start;
}

/* Whether the mapping is a piece of a segment that was attached at `address`. */
static bool attached_at(const struct mapping_info *mapping, uint64_t address)
{
	return mapping->file && mapping->file->ops == &attachment_ops && mapping->start - mapping->offset == address;
}

int64_t sys_shmdt(struct task *t, uint64_t address)
{
	AUTO(file) *file = NULL;
	struct mapping_info mapping = { .end = address };
	for (uint64_t end = GUEST_TOP; mm_next_mapping(t->mm, mapping.end, &mapping) && mapping.start < end;) {
		if (!attached_at(&mapping, address) || (file && mapping.file != file))
			continue;
		if (!file)
			file = file_ref(mapping.file);
		struct segment *segment = ((struct attachment *)file->data)->segment;
		end = address + segment->object.size;
		record_detach(segment);
		int err = mm_unmap(t->mm, mapping.start, mapping.end - mapping.start);
		if (err < 0)
			return err;
	}
	return file ? 0 : -EINVAL;
}
