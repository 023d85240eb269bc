/* The path walk, as the operations on names need it. Private to the VFS. Nothing here sleeps. */
#pragma once

#include "fs/mount_tree.h"
#include "fs/vfs.h"

/* For vfs_lookup(), as O_CREAT needs: a missing last name gives a dentry without an inode. */
#define LOOKUP_CREATE 0x80

enum entry_kind {
	ENTRY_NAME,
	ENTRY_DOT,
	ENTRY_DOT_DOT,
	ENTRY_ROOT,
};

/* The last component of a name, with no symlink followed and no mount entered. */
struct entry {
	enum entry_kind kind;
	bool trailing_slash;
	/* For ENTRY_NAME the entry itself, which may have no inode; else the folder that it was met in. */
	struct path path;
};

MUST_USE int entry_lookup(const struct fs_context *fs, const struct path *start, const char *name, struct entry *out);

static inline void entry_put(struct entry *entry)
{
	path_put(&entry->path);
}
#define AUTO_ENTRY __attribute__((cleanup(entry_put))) struct entry

/* Makes a file under the missing name `place`, after the checks that every new name needs.
 * `spec` has the mode as the guest asked for it, and no owner yet. */
MUST_USE int name_create(const struct fs_context *fs, const struct path *place, struct inode_spec spec);
/* The same for a regular file with no name, as O_TMPFILE makes in the folder `dir`. */
MUST_USE int name_create_unlinked(const struct fs_context *fs, const struct path *dir, uint32_t mode, struct path *out);
