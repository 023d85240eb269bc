/* read, write and their variants with vectors and offsets, and lseek. */
#include "generated/calls/readwrite.h"

#include "fs/transfer.h"
#include "net/socket.h"

#define KNOWN_FLAGS (RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND | RWF_NOAPPEND)
/* To preadv2 and pwritev2, this offset means the file's own. */
#define OWN_OFFSET (-1)

enum direction {
	READ = FILE_READABLE,
	WRITE = FILE_WRITABLE,
};

/* These errors come before any about the buffers. */
static inline int check_file(const struct file *file, enum direction direction, const int64_t *offset)
{
	if (offset && *offset < 0)
		return -EINVAL;
	if (!file)
		return -EBADF;
	if (offset && !file_takes_offsets(file))
		return -ESPIPE;
	return file->mode & direction ? 0 : -EBADF;
}

/* How a socket's call ends depends on what it has moved so far, which file ops are not told. */
static int64_t move_on_socket(struct socket *socket, enum direction direction, struct iter *iter, uint32_t flags)
{
	AUTO_MESSAGE message = { .data = iter, .flags = flags & RWF_NOWAIT ? MSG_DONTWAIT : 0 };
	if (direction == WRITE)
		return socket_send(socket, &message);
	return iter->left ? socket_receive(socket, &message) : 0;
}

static inline int64_t move(struct file *file, enum direction direction, struct iter *iter, int64_t *offset,
			   uint32_t flags)
{
	struct socket *socket = S_ISSOCK(file->inode->mode) ? socket_of(file) : NULL;
	if (socket)
		return move_on_socket(socket, direction, iter, flags);
	return direction == READ ? file_read(file, iter, offset, flags) : file_write(file, iter, offset, flags);
}

static inline int64_t counted(struct task *t, enum direction direction, int64_t result)
{
	struct transfers *transfers = direction == READ ? &t->usage.read : &t->usage.written;
	transfers->calls++;
	transfers->bytes += max(result, 0);
	return result;
}

static inline int64_t move_buffer(struct task *t, enum direction direction, uint32_t fd, gptr_bytes buffer,
				  uint64_t length, int64_t *offset)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	struct iter iter;
	int err = check_file(file, direction, offset) ?: guest_iter(t, buffer.addr, length, &iter);
	return err < 0 ? err : counted(t, direction, move(file, direction, &iter, offset, 0));
}

static int64_t move_vector(struct task *t, enum direction direction, uint32_t fd, gptr_iovec vector, uint32_t count,
			   int64_t *offset, uint32_t flags)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	AUTO_VECTOR buffers = { 0 };
	int err = check_file(file, direction, offset) ?: guest_vector_get(t, vector, count, &buffers);
	if (err < 0 || !buffers.iter.left)
		return err;
	if (flags & ~KNOWN_FLAGS)
		return -EOPNOTSUPP;
	if (flags & RWF_APPEND && flags & RWF_NOAPPEND)
		return -EINVAL;
	return counted(t, direction, move(file, direction, &buffers.iter, offset, flags));
}

int64_t sys_read(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length)
{
	int64_t count = move_buffer(t, READ, fd, buffer, length, NULL);
	if (count > 0)
		offers_note_end(t, fd, OFFER_AT_END_OF_FILE);
	return count;
}

int64_t sys_write(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length)
{
	return move_buffer(t, WRITE, fd, buffer, length, NULL);
}

int64_t sys_pread64(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length, int64_t offset)
{
	return move_buffer(t, READ, fd, buffer, length, &offset);
}

int64_t sys_pwrite64(struct task *t, uint32_t fd, gptr_bytes buffer, uint64_t length, int64_t offset)
{
	return move_buffer(t, WRITE, fd, buffer, length, &offset);
}

int64_t sys_readv(struct task *t, uint32_t fd, gptr_iovec vector, uint32_t count)
{
	return move_vector(t, READ, fd, vector, count, NULL, 0);
}

int64_t sys_writev(struct task *t, uint32_t fd, gptr_iovec vector, uint32_t count)
{
	return move_vector(t, WRITE, fd, vector, count, NULL, 0);
}

int64_t sys_preadv(struct task *t, uint32_t fd, gptr_iovec vector, uint32_t count, int64_t offset)
{
	return move_vector(t, READ, fd, vector, count, &offset, 0);
}

int64_t sys_pwritev(struct task *t, uint32_t fd, gptr_iovec vector, uint32_t count, int64_t offset)
{
	return move_vector(t, WRITE, fd, vector, count, &offset, 0);
}

int64_t sys_preadv2(struct task *t, uint32_t fd, gptr_iovec vector, uint32_t count, int64_t offset,
		    UNUSED uint64_t offset_high, uint32_t flags)
{
	return move_vector(t, READ, fd, vector, count, offset == OWN_OFFSET ? NULL : &offset, flags);
}

int64_t sys_pwritev2(struct task *t, uint32_t fd, gptr_iovec vector, uint32_t count, int64_t offset,
		     UNUSED uint64_t offset_high, uint32_t flags)
{
	return move_vector(t, WRITE, fd, vector, count, offset == OWN_OFFSET ? NULL : &offset, flags);
}

int64_t sys_lseek(struct task *t, uint32_t fd, int64_t offset, uint32_t whence)
{
	AUTO(file) *file = fdtable_get(t->fds, fd);
	return file ? file_seek(file, offset, whence) : -EBADF;
}
