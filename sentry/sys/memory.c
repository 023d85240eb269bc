/* The calls on a process's address space. */
#include "generated/calls/memory.h"

#include <linux/membarrier.h>

#include "sentry/mm/internal.h"

int64_t sys_mmap(struct task *t, uint64_t hint, uint64_t length, uint32_t prot, uint32_t flags, uint32_t fd,
		 uint64_t offset)
{
	if (offset % PAGE_BYTES)
		return -EINVAL;
	AUTO(file) *file = flags & MAP_ANONYMOUS ? NULL : fdtable_get(t->fds, fd);
	if (!file && !(flags & MAP_ANONYMOUS))
		return -EBADF;
	struct map_request request = {
		.addr = hint, .length = length, .prot = (int)prot, .flags = flags, .file = file, .offset = offset
	};
	return mm_map(t->mm, &request);
}

int64_t sys_mprotect(struct task *t, uint64_t start, uint64_t length, uint32_t prot)
{
	return mm_protect(t->mm, start, length, (int)prot);
}

int64_t sys_munmap(struct task *t, uint64_t start, uint64_t length)
{
	return mm_unmap(t->mm, start, length);
}

int64_t sys_brk(struct task *t, uint64_t end)
{
	return (int64_t)mm_set_brk(t->mm, end);
}

int64_t sys_mremap(struct task *t, uint64_t start, uint64_t length, uint64_t new_length, uint32_t flags,
		   uint64_t new_start)
{
	return mm_remap(t->mm, start, length, new_length, flags, new_start);
}

/* The end of a range of whole pages; false if it wraps. */
static bool range_end(uint64_t start, uint64_t length, uint64_t *end)
{
	*end = page_up(start + length);
	return start + length >= start && *end >= start + length;
}

int64_t sys_madvise(struct task *t, uint64_t start, uint64_t length, int32_t advice)
{
	uint64_t end;
	if (start % PAGE_BYTES || !range_end(start, length, &end))
		return -EINVAL;
	return mm_advise(t->mm, start, end, advice);
}

int64_t sys_mseal(struct task *t, uint64_t start, uint64_t length, uint64_t flags)
{
	uint64_t end;
	if (flags || start % PAGE_BYTES || !range_end(start, length, &end))
		return -EINVAL;
	return length ? mm_seal(t->mm, start, end) : 0;
}

/* As on Linux, it is only another way to map the same file. */
int64_t sys_remap_file_pages(struct task *t, uint64_t start, uint64_t length, uint64_t prot, uint64_t page,
			     UNUSED uint64_t flags)
{
	start = page_down(start);
	length = page_down(length);
	const struct vma *first = vma_at(t->mm, start);
	if (prot || !length || !range_is_valid(start, length) || page > INT64_MAX >> PAGE_BITS || !first ||
	    !first->file || !(first->flags & VMA_SHARED) || !vmas_cover(t->mm, start, start + length))
		return -EINVAL;
	for_each_vma(t->mm, vma, start, start + length)
		if (vma->file != first->file || vma->flags != first->flags || vma->prot != first->prot)
			return -EINVAL;
	AUTO(file) *file = file_ref(first->file);
	const struct map_request request = {
		.addr = start,
		.length = length,
		.prot = first->prot,
		.flags = MAP_SHARED | MAP_FIXED | (first->flags & VMA_LOCKED ? MAP_LOCKED : 0),
		.file = file,
		.offset = PAGES(page),
	};
	return min(mm_map(t->mm, &request), 0);
}

int64_t sys_msync(struct task *t, uint64_t start, uint64_t length, uint32_t flags)
{
	uint64_t end;
	if (start % PAGE_BYTES || (flags & ~(MS_ASYNC | MS_INVALIDATE | MS_SYNC)) ||
	    ((flags & MS_ASYNC) && (flags & MS_SYNC)))
		return -EINVAL;
	if (!range_end(start, length, &end) || !vmas_cover(t->mm, start, end))
		return -ENOMEM;
	/* A sync blocks, so each mapping is looked up afresh. */
	for (struct vma *vma; start < end && (vma = vma_at(t->mm, start));) {
		if ((flags & MS_INVALIDATE) && (vma->flags & VMA_LOCKED))
			return -EBUSY;
		start = vma->end;
		AUTO(file) *file = (flags & MS_SYNC) && (vma->flags & VMA_SHARED) ? file_ref(vma->file) : NULL;
		int err = file && file->ops->sync ? file->ops->sync(file, true) : 0;
		if (err < 0)
			return err;
	}
	return 0;
}

static bool is_resident(struct mm *mm, uint64_t addr)
{
	const struct vma *vma = vma_at(mm, addr);
	return (pte_get(mm, addr) & PTE_FRAME) || vma->host ||
	       (vma->pages && pageset_frame(vma->pages, vma_offset_of(vma, addr) >> PAGE_BITS));
}

int64_t sys_mincore(struct task *t, uint64_t start, uint64_t length, gptr_bytes out)
{
	uint64_t end;
	if (start % PAGE_BYTES)
		return -EINVAL;
	if (!range_end(start, length, &end) || !vmas_cover(t->mm, start, end))
		return -ENOMEM;
	for (; start < end; start += PAGE_BYTES, out.addr++) {
		uint8_t resident = is_resident(t->mm, start);
		if (put_bytes(t, out, &resident) < 0)
			return -EFAULT;
	}
	return 0;
}

/* Checks RLIMIT_MEMLOCK as if the range were locked too. */
static int may_lock(struct task *t, uint64_t start, uint64_t end)
{
	uint64_t limit = t->process->limits[RLIMIT_MEMLOCK].soft, locked = 0;
	if (cred_capable(t->caller.cred, CAP_IPC_LOCK))
		return 0;
	if (limit == 0)
		return -EPERM;
	for_each_vma(t->mm, vma, 0, GUEST_TOP) {
		uint64_t from = max(start, vma_start(vma)), to = min(end, vma->end);
		locked += vma->flags & VMA_LOCKED ? vma_length(vma) : to - min(from, to);
	}
	return locked > limit ? -ENOMEM : 0;
}

int64_t sys_mlock2(struct task *t, uint64_t start, uint64_t length, uint32_t flags)
{
	uint64_t end;
	if ((flags & ~MLOCK_ONFAULT) || !range_end(start, length, &end))
		return -EINVAL;
	start = page_down(start);
	int err = may_lock(t, start, end);
	if (err < 0)
		return err;
	return vmas_cover(t->mm, start, end) ? mm_lock(t->mm, start, end, true, !flags) : -ENOMEM;
}

int64_t sys_mlock(struct task *t, uint64_t start, uint64_t length)
{
	return sys_mlock2(t, start, length, 0);
}

int64_t sys_munlock(struct task *t, uint64_t start, uint64_t length)
{
	uint64_t end;
	if (!range_end(start, length, &end))
		return -EINVAL;
	start = page_down(start);
	return vmas_cover(t->mm, start, end) ? mm_lock(t->mm, start, end, false, false) : -ENOMEM;
}

int64_t sys_mlockall(struct task *t, uint32_t flags)
{
	if (!(flags & (MCL_CURRENT | MCL_FUTURE)) || (flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)))
		return -EINVAL;
	uint64_t end = flags & MCL_CURRENT ? GUEST_TOP : 0;
	int err = may_lock(t, 0, end);
	if (err < 0)
		return err;
	t->mm->lock_future = (flags & MCL_FUTURE) != 0;
	return mm_lock(t->mm, 0, end, true, !(flags & MCL_ONFAULT));
}

int64_t sys_munlockall(struct task *t)
{
	t->mm->lock_future = false;
	return mm_lock(t->mm, 0, GUEST_TOP, false, false);
}

int64_t sys_membarrier(struct task *t, int32_t command, uint32_t flags)
{
	if (flags)
		return -EINVAL;
	/* Each command's bit is just below that of its registration. */
	const int32_t barriers = MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE;
	switch (command) {
	case MEMBARRIER_CMD_QUERY:
		return barriers | barriers << 1;
	case MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED:
	case MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE:
		t->mm->barriers |= (uint32_t)command >> 1;
		return 0;
	case MEMBARRIER_CMD_PRIVATE_EXPEDITED:
	case MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE:
		if (!(t->mm->barriers & (uint32_t)command))
			return -EPERM;
		if (mm_users(t->mm) > 1) {
			space_barrier(t->mm->space);
			t->mm->queued++;
		}
		return 0;
	default:
		return -EINVAL;
	}
}

static int64_t copy_between(struct iter *to, struct iter *from)
{
	NOT_ZEROED uint8_t buffer[4 * PAGE_BYTES];
	int64_t total = 0;
	while (to->left && from->left) {
		int64_t got = iter_get(from, buffer, min(sizeof(buffer), to->left));
		int64_t put = got < 0 ? got : iter_put(to, buffer, (size_t)got);
		if (put < 0)
			return total ?: put;
		total += put;
		if (put < got)
			break;
	}
	return total;
}

struct remote_request {
	int32_t pid;
	gptr_iovec local, remote;
	uint64_t local_count, remote_count, flags;
};

static int64_t access_remote(struct task *t, const struct remote_request *request, bool write)
{
	AUTO_VECTOR local = { 0 };
	AUTO_VECTOR remote = { 0 };
	if (request->flags)
		return -EINVAL;
	int err = guest_vector_get(t, request->local, request->local_count, &local)
			  ?: guest_vector_get(t, request->remote, request->remote_count, &remote);
	if (err < 0)
		return err;
	struct task *other = task_named(t, request->pid);
	if (!other || !other->mm)
		return -ESRCH;
	if (!task_may_inspect(other))
		return -EPERM;
	remote.iter.memory = other->mm;
	return write ? copy_between(&remote.iter, &local.iter) : copy_between(&local.iter, &remote.iter);
}

int64_t sys_process_vm_readv(struct task *t, int32_t pid, gptr_iovec local, uint64_t local_count, gptr_iovec remote,
			     uint64_t remote_count, uint64_t flags)
{
	return access_remote(t, &(struct remote_request){ pid, local, remote, local_count, remote_count, flags },
			     false);
}

int64_t sys_process_vm_writev(struct task *t, int32_t pid, gptr_iovec local, uint64_t local_count, gptr_iovec remote,
			      uint64_t remote_count, uint64_t flags)
{
	return access_remote(t, &(struct remote_request){ pid, local, remote, local_count, remote_count, flags }, true);
}
