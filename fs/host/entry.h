/* The one way into a host tree, for both file systems that have one behind them.
 * It opens one component at a time, follows no symlink, never uses "..", keeps open only folders and
 * regular files, and does not find what is hidden. Nothing here drops the kernel lock. */
#pragma once

#include "fs/filesystems.h"
#include "fs/host/hidden.h"

#define HOST_DEVICES_MAX 127
/* Numbers from here up to twice this are never given to a host file on common file systems. */
#define HOST_INO_SPARE ((uint64_t)1 << 44)

/* The time of birth tells apart files that had the same number in turn. */
struct host_id {
	uint64_t dev, ino;
	int64_t birth;
};

static inline bool host_id_equal(const struct host_id *a, const struct host_id *b)
{
	return a->dev == b->dev && a->ino == b->ino && a->birth == b->birth;
}

struct host_id host_id_of(const struct statx *status);

/* A name in the tree and the file that it had when it was looked up. */
struct host_entry {
	struct ref ref;
	struct host_entry *parent; /* owns a reference; NULL for the root */
	const struct host_view *view; /* only in the root */
	struct trail trail; /* has the name */
	struct host_id id;
	bool barren; /* a folder of the host's kernel, such as /proc, which appears empty */

	/* The root's descriptor stays. That of any other folder is a cache. */
	int fd;
	bool fd_lists, fd_has_listed;
	struct list cache_node;
	struct host_entry *toward; /* only while a descendant is being opened */

	char first_name[];
};

struct host_view {
	struct host_tree tree; /* without `fd` and `guest_path` */
	struct host_entry *root;
	bool changing; /* so a folder that is opened again must prove to be the same */
	bool hides;
	char *mount_path; /* holds the names of `mount_trail` */
	struct trail *mount_trail;
	uint64_t devices[HOST_DEVICES_MAX];
	uint32_t device_count;
	struct owners *owners; /* if the tree is an image's root */
};

/* Takes the tree's descriptor. Destroy the view even if this fails. */
MUST_USE int host_view_init(struct host_view *view, const struct host_tree *tree, struct statx *status);
void host_view_destroy(struct host_view *view);

/* An inode number that is unique in the view, although it may span host file systems. */
uint64_t host_view_ino(struct host_view *view, uint64_t dev, uint64_t ino);
/* Sets all of an inode's attributes as the guest should see them. */
void host_view_fill(struct host_view *view, const struct statx *status, struct inode *inode);

struct host_entry *host_entry_ref(struct host_entry *entry);
void host_entry_unref(struct host_entry *entry);
DEFINE_AUTO(host_entry, host_entry_unref)

MUST_USE struct host_entry *host_entry_new(const struct host_view *view, struct host_entry *folder, const char *name,
					   const struct host_id *id);
/* Follows a rename. Takes `name`, which came from kalloc. */
void host_entry_move(const struct host_view *view, struct host_entry *entry, struct host_entry *folder, char *name);
/* The path from the root, "" for the root itself. It is written at the end of the buffer. NULL if it does not fit. */
char *host_entry_path(const struct host_entry *entry, char *buffer, size_t capacity);

/* The guest path of a name in a folder. */
struct trail host_trail(const struct host_view *view, const struct host_entry *folder, const char *name);
bool host_hides(const struct host_view *view, const struct host_entry *folder, const char *name, bool is_folder);

/* `name` is "" for the descriptor itself. */
MUST_USE int host_stat(int fd, const char *name, struct statx *status);
MUST_USE int host_lookup(const struct host_view *view, struct host_entry *folder, const char *name,
			 struct statx *status, struct host_entry **out);
/* What the entry's name holds now. */
MUST_USE int host_entry_stat(const struct host_view *view, struct host_entry *entry, struct statx *status);
MUST_USE int host_entry_readlink(const struct host_view *view, struct host_entry *entry, char *buffer, size_t capacity);

/* The flags that make opening a file harmless, should its name hold something else by now. */
#define HOST_OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
/* A new descriptor for reading an entry that was a regular file. */
MUST_USE int host_entry_open(const struct host_view *view, struct host_entry *entry);
/* Must follow every open of a file, whose result `fd` is. Closes any other type, with -ESTALE. */
MUST_USE int host_check_regular(int fd, struct statx *status);
