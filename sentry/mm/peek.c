/* Reads frames, or what backs a mapping, without touching the page table. */
#include "sentry/mm/peek.h"

#include <string.h>

#include "sentry/mm/internal.h"

static int64_t read_backing(const struct vma *vma, uint64_t offset, void *to, size_t length)
{
	struct iter iter = iter_of_buffer(to, length);
	if (offset > INT64_MAX - length)
		return -EFAULT;
	if (vma->pages)
		return pageset_read(vma->pages, offset, &iter);
	AUTO(hostfile) *host = hostfile_ref(vma->host);
	return host_read_iter(host->fd, (int64_t)offset, &iter);
}

int64_t mm_peek(struct mm *mm, uint64_t addr, void *to, size_t length)
{
	const struct vma *vma = vma_at(mm, addr);
	if (!vma)
		return -EFAULT;
	length = min(length, PAGE_BYTES - addr % PAGE_BYTES);
	frame_t frame = pte_get(mm, addr) & PTE_FRAME;
	memset(to, 0, length);
	if (frame)
		memcpy(to, frame_bytes(frame) + addr % PAGE_BYTES, length);
	else if (!vma_is_anonymous(vma) && read_backing(vma, vma_offset_of(vma, addr), to, length) <= 0)
		return -EFAULT;
	return (int64_t)length;
}

static const struct vma *file_mapping_at(const struct mm *mm, uint64_t addr)
{
	const struct vma *vma = vma_at(mm, addr);
	return vma && vma->file && !vma_is_anonymous(vma) ? vma : NULL;
}

int64_t mm_peek_file(struct mm *mm, uint64_t addr, uint64_t offset, void *to, size_t length)
{
	const struct vma *vma = file_mapping_at(mm, addr);
	return vma ? read_backing(vma, offset, to, length) : -EFAULT;
}

uint64_t mm_peek_file_size(struct mm *mm, uint64_t addr)
{
	const struct vma *vma = file_mapping_at(mm, addr);
	return !vma ? 0 : vma->pages ? vma->pages->size : hostfile_size(vma->host);
}
