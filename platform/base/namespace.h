/* What the guests' namespaces of every kind share, and user namespaces, which own the others.
 * A NULL pointer to a namespace stands for the sandbox's first one of that kind.
 * Ids are stored as the first namespace has them, and translated only to and from a guest. */
#pragma once

#include "platform/base/ref.h"

enum namespace_kind {
	NAMESPACE_USER,
	NAMESPACE_MOUNT,
	NAMESPACE_PID,
	NAMESPACE_UTS,
	NAMESPACE_IPC,
	NAMESPACE_CGROUP,
	NAMESPACE_KINDS,
};

/* Numbers below this one plus NAMESPACE_KINDS belong to the first namespaces. */
#define FIRST_NAMESPACE_NUMBER 0xeffffff0u
#define MAX_NAMESPACE_DEPTH 32

/* The first member of each kind's own structure, which is from kalloc. */
struct namespace_base {
	struct ref ref;
	enum namespace_kind kind;
	uint64_t number; /* as /proc/PID/ns shows it */
	struct user_namespace *owner; /* for a user namespace, its parent */
	void (*release)(struct namespace_base *base); /* optional; drops what it holds */
};

/* A zeroed structure of `size` bytes that starts with a namespace_base. */
MUST_USE void *namespace_new(size_t size, enum namespace_kind kind, struct user_namespace *owner);
/* For one that is restored. */
void namespace_renumber(struct namespace_base *base, uint64_t number);
/* Both take a pointer to any kind, or NULL. */
void *namespace_ref(void *any);
void namespace_unref(void *any);
DEFINE_AUTO(namespace_base, namespace_unref)

enum id_kind {
	ID_USER,
	ID_GROUP,
};

#define UNMAPPED_ID UINT32_MAX
#define OVERFLOW_ID 65534
#define MAX_ID_RANGES 340

struct id_range {
	uint32_t inner, stored, count;
};

struct id_map {
	uint32_t count; /* 0 until it is written, which happens once */
	struct id_range ranges[MAX_ID_RANGES];
};

struct user_namespace {
	struct namespace_base base;
	uint32_t depth; /* 1 for a child of the first */
	uint32_t creator; /* a user id */
	bool setgroups_denied;
	struct id_map maps[2]; /* by id_kind */
};

/* The first of `count` ids that lie in one range, or UNMAPPED_ID. */
uint32_t id_map_to_stored(const struct id_map *map, uint32_t inner, uint32_t count);
uint32_t id_map_to_inner(const struct id_map *map, uint32_t stored);

/* What a guest in `users` means by an id, or UNMAPPED_ID. */
static inline uint32_t id_to_stored(const struct user_namespace *users, enum id_kind kind, uint32_t inner)
{
	return likely(!users) ? inner : id_map_to_stored(&users->maps[kind], inner, 1);
}

static inline uint32_t id_to_inner(const struct user_namespace *users, enum id_kind kind, uint32_t stored)
{
	return likely(!users) ? stored : id_map_to_inner(&users->maps[kind], stored);
}

/* The same, but with OVERFLOW_ID for one that is not mapped. */
static inline uint32_t id_shown(const struct user_namespace *users, enum id_kind kind, uint32_t stored)
{
	uint32_t inner = id_to_inner(users, kind, stored);
	return users && inner == UNMAPPED_ID ? OVERFLOW_ID : inner;
}
