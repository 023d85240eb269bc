/* What /proc shows of the reader's IPC namespace. */
#include <stdlib.h>
#include <string.h>

#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/object.h"

#define LIMITS_PER_FILE 4
#define BLANKS " \t\n"

static struct ipc_namespace *own_namespace(void)
{
	return ipc_namespace_of(current_task());
}

static void add_name(struct text *out, const struct ipc_object *object)
{
	text_printf(out, "%10d %10d  %4o ", object->perm.key, object->id, object->perm.mode);
}

static void add_owners(struct text *out, const struct abi_ipc_perm *perm)
{
	text_printf(out, " %5u %5u %5u %5u ", perm->uid, perm->gid, perm->creator_uid, perm->creator_gid);
}

static int show_queues(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	text_puts(out, "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid      "
		       "stime      rtime      ctime\n");
	ipc_for_each(&own_namespace()->queues, object) {
		union abi_ipc_status status;
		const struct abi_msqid *queue = &status.queue;
		ipc_stat(object, &status);
		add_name(out, object);
		text_printf(out, " %10lu %10lu %5d %5d", queue->bytes, queue->count, queue->sender, queue->receiver);
		add_owners(out, &status.perm);
		text_printf(out, "%10ld %10ld %10ld\n", queue->send_time, queue->receive_time, queue->change_time);
	}
	return 0;
}

static int show_sets(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	text_puts(out, "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime\n");
	ipc_for_each(&own_namespace()->sets, object) {
		union abi_ipc_status status;
		ipc_stat(object, &status);
		add_name(out, object);
		text_printf(out, "%10lu", status.set.count);
		add_owners(out, &status.perm);
		text_printf(out, "%10ld %10ld\n", status.set.operation_time, status.set.change_time);
	}
	return 0;
}

static int show_segments(UNUSED const struct pseudo_subject *subject, struct text *out)
{
	text_puts(out, "       key      shmid perms                  size  cpid  lpid nattch   uid   gid  cuid  cgid   "
		       "   atime      dtime      ctime                   rss                  swap\n");
	ipc_for_each(&own_namespace()->segments, object) {
		union abi_ipc_status status;
		const struct abi_shmid *segment = &status.segment;
		ipc_stat(object, &status);
		add_name(out, object);
		text_printf(out, "%21lu %5d %5d  %5lu", segment->size, segment->creator, segment->last_user,
			    segment->attachments);
		add_owners(out, &status.perm);
		text_printf(out, "%10ld %10ld %10ld %21lu %21d\n", segment->attach_time, segment->detach_time,
			    segment->change_time, segment_resident_pages(object) * PAGE_BYTES, 0);
	}
	return 0;
}

const struct pseudo_entry proc_sysvipc[] = {
	PSEUDO_FILE("msg", .show = show_queues),
	PSEUDO_FILE("sem", .show = show_sets),
	PSEUDO_FILE("shm", .show = show_segments),
	{ 0 },
};

/* One number of a file. A list of them ends with a zeroed one. */
struct setting {
	size_t offset;
	uint64_t most;
};
#define SETTING(field, most)                                \
	{                                                   \
		offsetof(struct ipc_namespace, field), most \
	}

static uint64_t *value_of(const struct setting *setting)
{
	return (void *)((char *)own_namespace() + setting->offset);
}

static int show_settings(const struct setting *settings, struct text *out)
{
	for (; settings->most; settings++)
		text_printf(out, "%lu%c", *value_of(settings), settings[1].most ? '\t' : '\n');
	return 0;
}

static int store_settings(const struct setting *settings, const char *text)
{
	uint64_t values[LIMITS_PER_FILE];
	size_t count = 0;
	for (text += strspn(text, BLANKS); *text && settings[count].most; count++) {
		char *end;
		values[count] = strtoul(text, &end, 0);
		if (end == text || *text == '-' || !strchr(BLANKS, *end) || values[count] > settings[count].most)
			return -EINVAL;
		text = end + strspn(end, BLANKS);
	}
	for (size_t i = 0; i < count; i++)
		*value_of(&settings[i]) = values[i];
	return count ? 0 : -EINVAL;
}

#define DEFINE_LIMITS(name, ...)                                                               \
	static const struct setting name[] = { __VA_ARGS__, { 0 } };                           \
	static int show_##name(UNUSED const struct pseudo_subject *subject, struct text *out)  \
	{                                                                                      \
		return show_settings(name, out);                                               \
	}                                                                                      \
	static int store_##name(UNUSED const struct pseudo_subject *subject, const char *text) \
	{                                                                                      \
		return store_settings(name, text);                                             \
	}
#define LIMITS_FILE(file)                                                                         \
	{                                                                                         \
		.name = #file, .mode = S_IFREG | 0644, .show = show_##file, .store = store_##file \
	}

DEFINE_LIMITS(msgmax, SETTING(message_size, INT32_MAX))
DEFINE_LIMITS(msgmnb, SETTING(queue_size, INT32_MAX))
DEFINE_LIMITS(msgmni, SETTING(queues.most, IPC_INDEX_LIMIT))
DEFINE_LIMITS(sem, SETTING(set_size, UINT16_MAX), SETTING(sets.most_weight, INT32_MAX),
	      SETTING(set_operations, UINT16_MAX), SETTING(sets.most, IPC_INDEX_LIMIT))
DEFINE_LIMITS(shmall, SETTING(segments.most_weight, UINT64_MAX))
DEFINE_LIMITS(shmmax, SETTING(segment_size, UINT64_MAX))
DEFINE_LIMITS(shmmni, SETTING(segments.most, IPC_INDEX_LIMIT))

const struct pseudo_entry proc_ipc_limits[] = {
	LIMITS_FILE(msgmax), LIMITS_FILE(msgmnb), LIMITS_FILE(msgmni), LIMITS_FILE(sem),
	LIMITS_FILE(shmall), LIMITS_FILE(shmmax), LIMITS_FILE(shmmni), { 0 },
};

PSEUDO_LINE(show_mqueue_capacity, "%d", MQUEUE_CAPACITY)
PSEUDO_LINE(show_mqueue_message_size, "%d", MQUEUE_MESSAGE_SIZE)
PSEUDO_LINE(show_mqueues_max, "%d", MQUEUES_MAX)

const struct pseudo_entry proc_mqueue_limits[] = {
	PSEUDO_FILE("msg_default", .show = show_mqueue_capacity),
	PSEUDO_FILE("msg_max", .show = show_mqueue_capacity),
	PSEUDO_FILE("msgsize_default", .show = show_mqueue_message_size),
	PSEUDO_FILE("msgsize_max", .show = show_mqueue_message_size),
	PSEUDO_FILE("queues_max", .show = show_mqueues_max),
	{ 0 },
};
