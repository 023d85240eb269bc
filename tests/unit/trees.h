/* A host folder that a test fills, and a file system mounted as the guest's root.
 * Host paths are relative to that folder, which is the working folder. */
#pragma once

#include "fs/filesystems.h"
#include "fs/vfs.h"
#include "tests/unit/unit.h"

#define MUST(call) ck_assert_int_ge(call, 0)

enum tree_kind {
	TREE_TMP,
	TREE_OVERLAY,
	TREE_SHARED,
	TREE_SHARED_READ_ONLY,
};

extern struct fs_context *guest;

/* Makes the host folder, which goes when the test ends. Each name, up to a NULL, becomes a folder
 * if it ends in '/', and else a file that holds its own name. */
void host_tree_make(const char *name, ...);
void host_put(const char *path, const char *contents);
/* NULL if it cannot be read. The text of this and the calls below lasts until the next one. */
const char *host_text(const char *path);
int host_descriptors_open(void);

void guest_mount(enum tree_kind kind);
void guest_mount_tree(enum tree_kind kind, const struct host_tree *tree);
struct file *guest_open(const char *path, uint32_t flags);
int guest_open_error(const char *path, uint32_t flags);
/* Borrowed from the VFS's cache; NULL if the lookup fails. */
struct inode *guest_inode(const char *path);
int64_t guest_write(struct file *file, int64_t offset, const char *contents);
int guest_put(const char *path, const char *contents);
int guest_mkdir(const char *path);
int guest_rename(const char *from, const char *to, uint32_t flags);
const char *guest_file_text(struct file *file);
const char *guest_text(const char *path);
/* The names but "." and "..", sorted, with a space between them. */
const char *guest_names(const char *path);
/* The same for `count` terminated strings that follow one another. */
const char *sorted_words(const char *words, size_t count);
