/* The changes file: what a sandbox has changed in its tmp and overlay file systems. Users keep it, so
 * nothing here may change without a new version. docs/review.md describes it.
 *
 * After the header come records. The cli writes those up to RECORD_BODY, and the sentry the rest:
 *
 *   MOUNT* RULE* BODY (LAYER (NODE ORIGIN* XATTR* (TARGET | DATA* | DIGEST | ENTRY*))*)* END */
#pragma once

#include <linux/limits.h>
#include <sys/stat.h>

#include "platform/base/cursor.h"

#define CHANGES_MAGIC "KORDONCH"
#define CHANGES_VERSION 1

struct changes_header {
	char magic[sizeof(CHANGES_MAGIC) - 1];
	uint64_t version;
};

enum record_kind {
	RECORD_MOUNT = 1, /* a mount_record, the guest's path and the host's */
	RECORD_RULE, /* of the hidden list */
	RECORD_BODY,
	RECORD_LAYER, /* a layer_record; the nodes of that file system follow, its root first */
	RECORD_NODE, /* a node_record; what follows, up to the next, belongs to it */
	RECORD_ORIGIN, /* one name of the path of the node's origin, the last name first */
	RECORD_XATTR, /* a name and a value */
	RECORD_TARGET,
	RECORD_DATA, /* a 64-bit offset and bytes, in rising order; what is left out is a hole */
	RECORD_DIGEST, /* 64 bits in place of the data, by digest_add() */
	RECORD_ENTRY, /* an entry_record and a name */
	RECORD_END, /* a 32-bit errno, which is 0 if all is there */
};

/* Strings in a record are terminated. */
struct record_header {
	uint32_t kind, length;
};

#define RECORD_DATA_MAX (64 * KIB)
#define RECORD_MAX (RECORD_DATA_MAX + KIB)

struct mount_record {
	uint32_t number; /* from 1 */
	uint8_t is_overlay, is_project, is_file, padding;
};

struct layer_record {
	uint32_t number, padding; /* that of its mount */
	uint64_t digest_key;
};

/* A host file as the guest first saw it. Zeroed, it says that there was none. */
struct sighting {
	uint64_t stamp; /* by stamp_of() */
	int64_t time; /* nanoseconds since 1970 */
};

enum {
	NODE_HAS_ORIGIN = 1,
	NODE_LEFT_ORIGIN = 2, /* the origin's name no longer leads to it */
	NODE_MODIFIED = 4, /* in its data or attributes */
	NODE_OWNS_DATA = 8, /* otherwise the origin has it */
	NODE_LINKED_ON_HOST = 16,
};

struct node_record {
	uint64_t serial; /* not 0 */
	uint32_t flags, mode, uid, gid;
	uint32_t nlink, atime_nsec, mtime_nsec, ctime_nsec;
	int64_t atime, mtime, ctime;
	uint64_t size, rdev;
	uint64_t host_ino; /* of the origin */
	struct sighting seen; /* the origin */
};

/* A folder's entries say how it differs from its origin. */
struct entry_record {
	uint64_t serial; /* 0 where a name was removed */
	struct sighting seen; /* what the name held before */
};

_Static_assert(sizeof(struct node_record) == 104 && sizeof(struct entry_record) == 24, "the stored layout");

MUST_USE static inline bool record_take(struct cursor *records, uint32_t *kind, struct cursor *body)
{
	struct record_header header;
	struct cursor rest = *records;
	if (!cursor_read(&rest, &header, sizeof(header)) || !cursor_take(&rest, header.length, body))
		return false;
	*kind = header.kind;
	*records = rest;
	return true;
}

/* Takes the next record only if it is of this kind. */
MUST_USE static inline bool record_take_if(struct cursor *records, uint32_t wanted, struct cursor *body)
{
	struct cursor rest = *records, taken;
	uint32_t kind;
	if (!record_take(&rest, &kind, &taken) || kind != wanted)
		return false;
	*body = taken;
	*records = rest;
	return true;
}

static inline bool is_plain_name(const char *name)
{
	return name[0] && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

MUST_USE static inline bool record_name(struct cursor *body, const char **name)
{
	return cursor_string(body, name) && is_plain_name(*name);
}

/* Mixes a word into a digest. */
static inline uint64_t digest_mix(uint64_t digest, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(digest ^ word) * 0x9e3779b97f4a7c15;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Adds a page of a file to the digest of its data, which starts at 0. Zeroes count as a hole does. */
static inline uint64_t digest_add(uint64_t digest, uint64_t key, uint64_t offset, const uint8_t page[PAGE_BYTES])
{
	uint64_t mixed = digest_mix(key, offset), any = 0, word;
	for (size_t i = 0; i < PAGE_BYTES; i += sizeof(word)) {
		memcpy(&word, page + i, sizeof(word));
		mixed = digest_mix(mixed, word) + key;
		any |= word;
	}
	return any ? digest + mixed : digest;
}

/* A number, never 0, that changes when a host file does. That of a folder says nothing of what is in it.
 * The ctime of a file with several names is no use, since it changes along with any of them. */
static inline uint64_t stamp_of(const struct statx *status, bool with_ctime)
{
	uint64_t stamp = digest_mix(digest_mix(1, status->stx_ino), status->stx_mode);
	if (S_ISDIR(status->stx_mode))
		return stamp ?: 1;
	stamp = digest_mix(stamp, status->stx_size);
	stamp = digest_mix(digest_mix(stamp, (uint64_t)status->stx_mtime.tv_sec), status->stx_mtime.tv_nsec);
	if (with_ctime)
		stamp = digest_mix(digest_mix(stamp, (uint64_t)status->stx_ctime.tv_sec), status->stx_ctime.tv_nsec);
	return stamp ?: 1;
}
