/* Open files, and what each kind implements. Ops never wait for readiness: they return -EAGAIN,
 * and the system call layer waits on the file's queue. They may block in a host call. */
#pragma once

#include <fcntl.h>
#include <poll.h>

#include "fs/path.h"
#include "platform/base/hostfile.h"
#include "platform/base/pageset.h"
#include "platform/base/text.h"
#include "platform/base/wait.h"

/* An ioctl's argument, as a number and as the guest memory that it may point to. */
struct ioctl_arg {
	uint64_t value;
	struct iter memory;
};

MUST_USE static inline int ioctl_get(const struct ioctl_arg *arg, void *to, size_t length)
{
	struct iter memory = arg->memory;
	return iter_get_all(&memory, to, length);
}

MUST_USE static inline int ioctl_put(const struct ioctl_arg *arg, const void *from, size_t length)
{
	struct iter memory = arg->memory;
	return iter_put_all(&memory, from, length);
}

/* Takes a folder's entries. `next` is the position after the entry. Returns false when it had no
 * room for this one. */
struct dir_sink {
	bool (*emit)(struct dir_sink *sink, const char *name, uint64_t ino, uint8_t type, int64_t next);
};

/* What backs a mapping: a reference to one of the two, or neither for anonymous memory. */
struct map_source {
	struct pageset *pages;
	struct hostfile *host;
	bool never_writable; /* a shared mapping may not write, as under a seal */
};

/* For regular files and folders that have no ioctl, and whose close does nothing but free them. */
enum file_store {
	STORED_HERE = 1, /* every change passes through the VFS */
	STORED_ON_HOST,
};

/* Any op may be NULL. */
struct file_ops {
	enum file_store store;
	/* `offset` matters to FILE_SEEKABLE files, which advance it. For `append`, write sets it to
	 * the end first. The caller has checked the open mode, the offset and RLIMIT_FSIZE. */
	int64_t (*read)(struct file *file, struct iter *to, int64_t *offset);
	int64_t (*write)(struct file *file, struct iter *from, int64_t *offset, bool append);
	/* Sets and returns file->offset. */
	int64_t (*seek)(struct file *file, int64_t offset, int whence);
	/* The POLL* bits that hold now. Without it a file is always ready and epoll refuses it. */
	uint32_t (*poll)(struct file *file);
	/* How long a blocking transfer may wait, or FOREVER. After that it gives `*result`. */
	nanos (*patience)(struct file *file, bool write, int *result);
	/* -ENOTTY for an unknown command. May sleep. */
	int64_t (*ioctl)(struct file *file, uint32_t command, const struct ioctl_arg *arg);
	/* The commands of one kind of file, such as seals and pipe sizes; else -EINVAL. */
	int64_t (*fcntl)(struct file *file, uint32_t command, uint64_t value);
	/* Emits from file->offset on, "." and ".." too, and moves the offset past what was taken. */
	int (*readdir)(struct file *file, struct dir_sink *sink);
	/* `shared_write` is set for a shared mapping that is writable now. */
	int (*map)(struct file *file, bool shared_write, struct map_source *out);
	int (*sync)(struct file *file, bool data_only);
	int (*allocate)(struct file *file, uint32_t mode, int64_t offset, int64_t length);
	/* The host descriptor on which this inode's locks are mirrored, borrowed. */
	int (*lock_fd)(struct file *file);
	/* Extra lines for /proc/PID/fdinfo. */
	void (*describe)(struct file *file, struct text *out);
	/* After the last reference. Must not sleep. */
	void (*release)(struct file *file);
	/* See fs/saved.h. Without it, such a file makes a checkpoint fail. */
	const struct saved_type *saved;
};

enum {
	FILE_READABLE = 1,
	FILE_WRITABLE = 2,
	FILE_SEEKABLE = 4, /* set by the VFS for regular files and folders; an open op may change it */
};

/* Runs just before a file's release, for what refers to it without a reference. */
struct file_hook {
	struct list node;
	void (*closing)(struct file_hook *hook, struct file *file); /* already off the list */
	const struct saved_type *saved; /* if it is to be saved along with the file */
};

struct file {
	struct ref ref;
	const struct file_ops *ops;
	void *data; /* the ops' own */
	struct path path;
	struct inode *inode; /* held through the path */
	uint32_t flags; /* O_* */
	uint32_t mode; /* FILE_* */
	int64_t offset;
	struct sleeplock offset_lock;
	struct waitq *queue; /* woken when poll() may give more; set with that op, and never changed */
	struct list hooks;
	int32_t signal_owner; /* F_SETOWN: a process, or minus a group */
	int signal_number; /* F_SETSIG */

	/* Private to the VFS. */
	bool created; /* by the call that opened it */
	bool opened; /* by name, which watchers were told */
	bool counts_as_writer; /* in its inode and its mount */
	struct file *next_to_release;
};

/* Both accept NULL. */
struct file *file_ref(struct file *file);
void file_unref(struct file *file);
DEFINE_AUTO(file, file_unref)

/* As F_GETFL gives them. */
uint32_t file_status_flags(const struct file *file);

/* A file on `path` that has not been opened and has no ops yet. */
MUST_USE struct file *file_new(const struct path *path, uint32_t flags);
/* Gives a new file its ops, from the driver or the file system. It checks no permission. May sleep. */
MUST_USE int file_open(struct file *file);
/* Counts it as a writer until its release. -ETXTBSY while a program runs from it. */
MUST_USE int file_claim_writes(struct file *file);

/* A file in no folder, with an inode of its own that the caller owns. `type` is S_IFIFO, S_IFSOCK
 * or 0, and with `name` gives "pipe:[7]", "socket:[7]" or "anon_inode:NAME". `flags` include the
 * access mode. If this fails, the release op is not called. */
MUST_USE struct file *file_new_anonymous(uint32_t type, const char *name, const struct file_ops *ops, void *data,
					 uint32_t flags);
/* Another file on the same place, as a pipe's second end. */
MUST_USE struct file *file_new_sibling(const struct file *file, const struct file_ops *ops, void *data, uint32_t flags);
/* Opens an inode that is in no folder, shown as `name`, through its open op. For memfd. */
MUST_USE int file_open_detached(struct inode *inode, const char *name, uint32_t flags, struct file **out);

/* Seek ops: by the inode's size, and for devices that accept any seek and stay at 0. */
int64_t file_seek_by_size(struct file *file, int64_t offset, int whence);
int64_t file_seek_nowhere(struct file *file, int64_t offset, int whence);

/* Reads at an offset into sentry memory until `length` or the end, whatever the open mode. May block. */
MUST_USE int64_t file_read_at(struct file *file, void *to, size_t length, int64_t offset);

/* While a program runs from a file, nobody may write it. -ETXTBSY if it is open for writing. */
MUST_USE int file_deny_writes(struct file *file);
void file_allow_writes(struct file *file);
