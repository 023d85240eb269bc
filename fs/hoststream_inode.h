/* The inode of a host stream, for hoststream.c and the code that saves it. */
#pragma once

#include "fs/hoststream.h"
#include "fs/relay.h"
#include "platform/base/events.h"

struct hoststream {
	struct inode inode;
	int fd; /* -1 if a restore had none for it, and `relay` serves instead */
	struct relay relay;
	int standard; /* its number among the first job's streams, or -1 */
	uint32_t access; /* O_RDONLY, O_WRONLY or O_RDWR */
	bool appends; /* the host does, whatever the guest asks */
	bool opened;
	bool may_block; /* and so is watched */
	bool lacks_nowait; /* the host refuses RWF_NOWAIT for it */
	struct sleeplock turn; /* keeps other guests from using up the readiness that one has seen */
	struct host_watch watch;
	struct waitq queue;
};

static inline struct hoststream *stream_of(struct inode *inode)
{
	return container_of(inode, struct hoststream, inode);
}

/* Takes `fd`, even on failure. With -1 it makes a stream that has ended. */
MUST_USE int hoststream_inode_new(int fd, uint32_t flags, struct inode **out);
/* Gives a file on such an inode its ops. `own_offset` matters only to a regular file that is read. */
void hoststream_attach(struct file *file, bool own_offset);
bool hoststream_has_own_offset(const struct file *file);
