/* Control messages: parsing what a guest sends, and laying out what it receives. */
#include "net/message.h"

#include "platform/base/alloc.h"
#include "platform/base/caller.h"

#define CONTROL_ALIGNMENT 8
#define NO_ID UINT32_MAX

struct abi_cmsghdr {
	uint64_t length; /* with this header, without padding */
	int32_t level, type;
};
_Static_assert(sizeof(struct abi_cmsghdr) == 16, "cmsghdr");

static size_t bundle_size(size_t count)
{
	return sizeof(struct bundle) + count * sizeof(struct file *);
}

struct bundle *bundle_copy(const struct bundle *bundle)
{
	struct bundle *copy = kalloc(bundle_size(bundle->count));
	for (; copy && copy->count < bundle->count; copy->count++)
		copy->files[copy->count] = file_ref(bundle->files[copy->count]);
	return copy;
}

void bundle_free(struct bundle *bundle)
{
	if (likely(!bundle))
		return;
	for (uint32_t i = 0; i < bundle->count; i++)
		file_unref(bundle->files[i]);
	kfree(bundle);
}

void message_release(struct message *message)
{
	bundle_free(TAKE(message->files));
}

struct abi_ucred caller_credentials(void)
{
	return (struct abi_ucred){ caller_ops->ids().pid, current->cred->uid, current->cred->gid };
}

struct abi_ucred credentials_shown(struct abi_ucred stored)
{
	return (struct abi_ucred){ caller_ops->pid_shown(stored.pid), uid_shown(current->cred, stored.uid),
				   gid_shown(current->cred, stored.gid) };
}

static size_t padding_after(size_t length)
{
	return align_up(length, CONTROL_ALIGNMENT) - length;
}

bool control_next(struct cursor *control, struct control_item *item)
{
	struct cursor rest = *control;
	struct abi_cmsghdr header;
	if (!cursor_read(&rest, &header, sizeof(header)) || header.length < sizeof(header) ||
	    !cursor_take(&rest, header.length - sizeof(header), &item->data))
		return false;
	item->level = header.level;
	item->type = header.type;
	/* The last one needs no padding. */
	*control = cursor_skip(&rest, padding_after(header.length)) ? rest : (struct cursor){ 0 };
	return true;
}

static int gather_files(struct message *message, struct cursor numbers, const struct fdtable *fds)
{
	size_t held = message->files ? message->files->count : 0;
	size_t total = held + numbers.left / sizeof(uint32_t);
	/* A send that was saved part done has passed them on, and they may be closed by now. */
	if (total == held || current->progress.bytes)
		return 0;
	if (total > BUNDLE_MAX)
		return -EINVAL;
	struct bundle *bundle = krealloc(message->files, held ? bundle_size(held) : 0, bundle_size(total));
	if (!bundle)
		return -ENOMEM;
	message->files = bundle;
	for (uint32_t fd; cursor_read(&numbers, &fd, sizeof(fd)); bundle->count++) {
		bundle->files[bundle->count] = fdtable_get_any(fds, fd);
		if (!bundle->files[bundle->count])
			return -EBADF;
	}
	return 0;
}

static bool may_claim(struct abi_ucred claim)
{
	const struct cred *cred = current->cred;
	bool own_uid = claim.uid == cred->uid || claim.uid == cred->euid || claim.uid == cred->suid;
	bool own_gid = claim.gid == cred->gid || claim.gid == cred->egid || claim.gid == cred->sgid;
	return (claim.pid == caller_ops->ids().pid || cred_capable(cred, CAP_SYS_ADMIN)) &&
	       (own_uid || cred_capable_here(cred, CAP_SETUID)) && (own_gid || cred_capable_here(cred, CAP_SETGID));
}

static int gather_credentials(struct message *message, struct cursor data)
{
	struct abi_ucred claim;
	if (!cursor_read(&data, &claim, sizeof(claim)) || data.left)
		return -EINVAL;
	claim.pid = caller_ops->pid_meant(claim.pid);
	claim.uid = id_to_stored(current->cred->users, ID_USER, claim.uid);
	claim.gid = id_to_stored(current->cred->users, ID_GROUP, claim.gid);
	if (claim.uid == NO_ID || claim.gid == NO_ID)
		return -EINVAL;
	if (!may_claim(claim))
		return -EPERM;
	message->credentials = claim;
	message->has_credentials = true;
	return 0;
}

int control_parse(struct message *message, int family, const struct fdtable *fds)
{
	struct cursor control = message->control;
	for (struct control_item item; control_next(&control, &item);) {
		if (item.level != SOL_SOCKET || (family != AF_UNIX && family != AF_NETLINK))
			continue;
		int err = -EINVAL;
		if (item.type == SCM_RIGHTS && family == AF_UNIX)
			err = gather_files(message, item.data, fds);
		else if (item.type == SCM_CREDENTIALS)
			err = gather_credentials(message, item.data);
		if (err < 0)
			return err;
	}
	return control.left < sizeof(struct abi_cmsghdr) ? 0 : -EINVAL;
}

/* False if the guest got none of it. */
static bool put_item(struct message *message, int level, int type, const void *data, size_t length)
{
	struct iter room = message->control_room;
	struct abi_cmsghdr header = { min(sizeof(header) + length, room.left), level, type };
	if (header.length < sizeof(header) + length)
		message->result_flags |= MSG_CTRUNC;
	if (header.length < sizeof(header) || iter_put_all(&room, &header, sizeof(header)) < 0 ||
	    iter_put_all(&room, data, header.length - sizeof(header)) < 0)
		return false;
	iter_skip(&room, padding_after(length));
	message->control_room = room;
	return true;
}

void control_put(struct message *message, int level, int type, const void *data, size_t length)
{
	put_item(message, level, type, data, length);
}

static void put_files(struct message *message, struct fdtable *fds)
{
	const struct bundle *bundle = message->files;
	size_t room = message->control_room.left - min(message->control_room.left, sizeof(struct abi_cmsghdr));
	int32_t numbers[BUNDLE_MAX];
	uint32_t count = 0;
	for (; count < bundle->count && count < room / sizeof(*numbers); count++) {
		numbers[count] = fdtable_add(fds, bundle->files[count], 0, message->flags & MSG_CMSG_CLOEXEC);
		if (numbers[count] < 0)
			break;
	}
	if (count && !put_item(message, SOL_SOCKET, SCM_RIGHTS, numbers, count * sizeof(*numbers)))
		while (count)
			fdtable_close(fds, numbers[--count]);
	if (count < bundle->count)
		message->result_flags |= MSG_CTRUNC;
}

void control_finish(struct message *message, struct fdtable *fds)
{
	if (message->has_credentials) {
		struct abi_ucred shown = credentials_shown(message->credentials);
		control_put(message, SOL_SOCKET, SCM_CREDENTIALS, &shown, sizeof(shown));
	}
	if (message->files)
		put_files(message, fds);
}
