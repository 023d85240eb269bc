/* sendfile, splice, tee, vmsplice and copy_file_range. */
#include "generated/calls/splice.h"

#include "fs/pipe.h"
#include "fs/splice.h"
#include "fs/transfer.h"

#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

/* An offset that the guest may pass by address, or leave out. */
struct guest_offset {
	gptr_i64 pointer;
	int64_t value;
};

static int get_offset(struct task *t, struct guest_offset *offset)
{
	return offset->pointer.addr ? get_i64(t, offset->pointer, &offset->value) : 0;
}

static int put_offset(struct task *t, const struct guest_offset *offset)
{
	return offset->pointer.addr ? put_i64(t, offset->pointer, &offset->value) : 0;
}

static struct splice_end end_of(struct file *file, struct guest_offset *offset)
{
	return (struct splice_end){ file, offset->pointer.addr ? &offset->value : NULL };
}

static bool are_open_for_copy(const struct file *in, const struct file *out)
{
	return in && out && in->mode & FILE_READABLE && out->mode & FILE_WRITABLE;
}

/* Folders cannot be spliced, nor can files such as an eventfd, whose reads are not plain bytes. */
static bool holds_bytes(const struct file *file)
{
	return file->inode->mode & S_IFMT && !S_ISDIR(file->inode->mode);
}

static int check_ends(struct splice_end from, struct splice_end to)
{
	if (!holds_bytes(from.file) || !holds_bytes(to.file))
		return -EINVAL;
	if ((from.offset && !file_takes_offsets(from.file)) || (to.offset && !file_takes_offsets(to.file)))
		return -EINVAL;
	if ((from.offset && *from.offset < 0) || (to.offset && *to.offset < 0))
		return -EINVAL;
	return to.file->flags & O_APPEND && !file_is_pipe(to.file) ? -EINVAL : 0;
}

static int64_t send_file(struct splice_end from, struct splice_end to, uint64_t length)
{
	if (!are_open_for_copy(from.file, to.file))
		return -EBADF;
	if (from.offset && !file_takes_offsets(from.file))
		return -ESPIPE;
	if (length > INT64_MAX || file_is_pipe(from.file) || check_ends(from, to) < 0)
		return -EINVAL;
	length = min(length, TRANSFER_MAX);
	if (file_is_pipe(to.file))
		return splice_pipes(from, to, length, false, false);
	return file_takes_offsets(from.file) ? splice_files(from, to, length) : -EINVAL;
}

int64_t sys_sendfile(struct task *t, uint32_t out_fd, uint32_t in_fd, gptr_i64 offset, uint64_t length)
{
	struct guest_offset from = { .pointer = offset };
	if (get_offset(t, &from) < 0)
		return -EFAULT;
	AUTO(file) *in = fdtable_get(t->fds, in_fd);
	AUTO(file) *out = fdtable_get(t->fds, out_fd);
	int64_t count = send_file(end_of(in, &from), (struct splice_end){ .file = out }, length);
	return put_offset(t, &from) ?: count;
}

int64_t sys_splice(struct task *t, uint32_t in_fd, gptr_i64 in_offset, uint32_t out_fd, gptr_i64 out_offset,
		   uint64_t length, uint32_t flags)
{
	if (!length)
		return 0;
	if (flags & ~SPLICE_FLAGS)
		return -EINVAL;
	AUTO(file) *in = fdtable_get(t->fds, in_fd);
	AUTO(file) *out = fdtable_get(t->fds, out_fd);
	if (!in || !out)
		return -EBADF;
	if ((file_is_pipe(in) && in_offset.addr) || (file_is_pipe(out) && out_offset.addr))
		return -ESPIPE;
	struct guest_offset from = { .pointer = in_offset }, to = { .pointer = out_offset };
	if (get_offset(t, &from) < 0 || get_offset(t, &to) < 0)
		return -EFAULT;
	if (!are_open_for_copy(in, out))
		return -EBADF;
	struct splice_end source = end_of(in, &from), sink = end_of(out, &to);
	if ((!file_is_pipe(in) && !file_is_pipe(out)) || in->inode == out->inode || check_ends(source, sink) < 0)
		return -EINVAL;
	int64_t count = splice_pipes(source, sink, min(length, TRANSFER_MAX), flags & SPLICE_F_NONBLOCK, false);
	return count < 0 ? count : put_offset(t, &from) ?: put_offset(t, &to) ?: count;
}

int64_t sys_tee(struct task *t, uint32_t in_fd, uint32_t out_fd, uint64_t length, uint32_t flags)
{
	if (flags & ~SPLICE_FLAGS)
		return -EINVAL;
	if (!length)
		return 0;
	AUTO(file) *in = fdtable_get(t->fds, in_fd);
	AUTO(file) *out = fdtable_get(t->fds, out_fd);
	if (!are_open_for_copy(in, out))
		return -EBADF;
	if (!file_is_pipe(in) || !file_is_pipe(out) || in->inode == out->inode)
		return -EINVAL;
	return splice_pipes((struct splice_end){ .file = in }, (struct splice_end){ .file = out },
			    min(length, TRANSFER_MAX), flags & SPLICE_F_NONBLOCK, true);
}

struct memory_splice {
	struct transfer transfer;
	struct iter *memory;
};

/* The bytes are copied, so unlike on Linux a later change to the memory never shows in the pipe. */
static int64_t attempt_memory_splice(struct transfer *transfer)
{
	struct iter *memory = container_of(transfer, struct memory_splice, transfer)->memory;
	if (transfer->write)
		return file_write(transfer->file, memory, NULL, RWF_NOWAIT);
	return file_read(transfer->file, memory, NULL, RWF_NOWAIT);
}

int64_t sys_vmsplice(struct task *t, uint32_t fd, gptr_iovec vector, uint64_t count, uint32_t flags)
{
	if (flags & ~SPLICE_FLAGS)
		return -EINVAL;
	AUTO(file) *file = fdtable_get(t->fds, fd);
	AUTO_VECTOR buffers = { 0 };
	int err = file ? guest_vector_get(t, vector, count, &buffers) : -EBADF;
	if (err < 0 || !buffers.iter.left)
		return err;
	if (!file_is_pipe(file))
		return -EBADF;
	struct memory_splice splice = {
		.transfer = { attempt_memory_splice, file, .write = file->mode & FILE_WRITABLE,
			      .nonblocking = flags & SPLICE_F_NONBLOCK },
		.memory = &buffers.iter,
	};
	return transfer_run(&splice.transfer);
}

static int check_range_files(const struct file *in, const struct file *out)
{
	if (S_ISDIR(in->inode->mode) || S_ISDIR(out->inode->mode))
		return -EISDIR;
	if (!S_ISREG(in->inode->mode) || !S_ISREG(out->inode->mode))
		return -EINVAL;
	if (!are_open_for_copy(in, out) || out->flags & O_APPEND)
		return -EBADF;
	return in->inode->sb == out->inode->sb ? 0 : -EXDEV;
}

static int64_t copy_range(struct splice_end from, struct splice_end to, uint64_t length)
{
	int64_t source = from.offset ? *from.offset : file_seek(from.file, 0, SEEK_CUR);
	int64_t sink = to.offset ? *to.offset : file_seek(to.file, 0, SEEK_CUR);
	if ((uint64_t)source + length < (uint64_t)source || (uint64_t)sink + length < (uint64_t)sink)
		return -EOVERFLOW;
	if (source < 0 || sink < 0)
		return -EINVAL;
	length = min(length, (uint64_t)max(file_size(from.file) - source, 0));
	if (from.file->inode == to.file->inode && length > (uint64_t)(source < sink ? sink - source : source - sink))
		return -EINVAL;
	return splice_files(from, to, min(length, TRANSFER_MAX));
}

int64_t sys_copy_file_range(struct task *t, uint32_t in_fd, gptr_i64 in_offset, uint32_t out_fd, gptr_i64 out_offset,
			    uint64_t length, uint32_t flags)
{
	AUTO(file) *in = fdtable_get(t->fds, in_fd);
	AUTO(file) *out = fdtable_get(t->fds, out_fd);
	if (!in || !out)
		return -EBADF;
	struct guest_offset from = { .pointer = in_offset }, to = { .pointer = out_offset };
	if (get_offset(t, &from) < 0 || get_offset(t, &to) < 0)
		return -EFAULT;
	int err = flags ? -EINVAL : check_range_files(in, out);
	int64_t count = err < 0 ? err : copy_range(end_of(in, &from), end_of(out, &to), length);
	return count <= 0 ? count : put_offset(t, &from) ?: put_offset(t, &to) ?: count;
}
