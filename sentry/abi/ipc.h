/* The guest's structures for System V IPC and POSIX message queues. */
#pragma once

#include "sentry/guest.h"

struct abi_ipc_perm {
	int32_t key;
	uint32_t uid, gid, creator_uid, creator_gid, mode;
	uint16_t sequence, padding[3];
	uint64_t unused[2];
};
_Static_assert(sizeof(struct abi_ipc_perm) == 48, "ipc64_perm");

struct abi_msqid {
	struct abi_ipc_perm perm;
	int64_t send_time, receive_time, change_time;
	uint64_t bytes, count, capacity;
	int32_t sender, receiver;
	uint64_t unused[2];
};
_Static_assert(sizeof(struct abi_msqid) == 120, "msqid64_ds");

struct abi_semid {
	struct abi_ipc_perm perm;
	int64_t operation_time, unused1, change_time, unused2;
	uint64_t count, unused3[2];
};
_Static_assert(sizeof(struct abi_semid) == 104, "semid64_ds");

struct abi_shmid {
	struct abi_ipc_perm perm;
	uint64_t size;
	int64_t attach_time, detach_time, change_time;
	int32_t creator, last_user;
	uint64_t attachments, unused[2];
};
_Static_assert(sizeof(struct abi_shmid) == 112, "shmid64_ds");

union abi_ipc_status {
	struct abi_ipc_perm perm;
	struct abi_msqid queue;
	struct abi_semid set;
	struct abi_shmid segment;
};

struct abi_msginfo {
	int32_t pool, map, message_size, queue_size, queues, segment_size, messages;
	uint16_t segments, padding;
};
_Static_assert(sizeof(struct abi_msginfo) == 32, "msginfo");

struct abi_seminfo {
	int32_t map, sets, semaphores, undos, set_size, operations, undo_entries, undo_size, value, adjustment;
};
_Static_assert(sizeof(struct abi_seminfo) == 40, "seminfo");

struct abi_shm_limits {
	uint64_t largest, smallest, segments, segments_per_process, pages, unused[4];
};
_Static_assert(sizeof(struct abi_shm_limits) == 72, "shminfo64");

struct abi_shm_usage {
	int32_t segments, padding;
	uint64_t pages, resident, swapped, unused[2];
};
_Static_assert(sizeof(struct abi_shm_usage) == 48, "shm_info");

struct abi_sembuf {
	uint16_t index;
	int16_t change, flags;
};
_Static_assert(sizeof(struct abi_sembuf) == 6, "sembuf");

struct abi_mq_attr {
	int64_t flags, capacity, message_size, count, unused[4];
};
_Static_assert(sizeof(struct abi_mq_attr) == 64, "mq_attr");
DEFINE_GPTR(mq_attr, struct abi_mq_attr)
