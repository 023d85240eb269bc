/* Notes of what guests do to the files of copy-on-write and shared mounts. A file is named by its place in the host
 * tree and by where that was first mounted, which no chroot or bind mount of a guest's can disguise. */
#pragma once

#include "fs/inode.h"
#include "platform/base/notes.h"

struct dentry;
struct trail;

/* `to` is NULL unless it is a NOTE_RENAMED. */
void note_file_slowly(enum note_kind kind, const struct dentry *dentry, const struct dentry *to);

static inline void note_file(enum note_kind kind, const struct dentry *dentry)
{
	if (unlikely(notes_level == NOTES_ALL))
		note_file_slowly(kind, dentry, NULL);
}

static inline void note_rename(const struct dentry *from, const struct dentry *to)
{
	if (unlikely(notes_level == NOTES_ALL))
		note_file_slowly(NOTE_RENAMED, from, to);
}

/* A guest asked for a hidden file that the host has. */
void note_hidden(const struct trail *trail);
