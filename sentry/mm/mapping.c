/* mmap, munmap and mprotect. */
#include <sys/resource.h>

#include "fs/notes.h"
#include "platform/base/caller.h"
#include "sentry/mm/internal.h"

/* Like Linux's default, refuse only a single request that no machine's memory could meet. */
#define OVERCOMMIT_MIN (64 * GIB)

bool may_expand(const struct mm *mm, uint64_t bytes, bool data)
{
	return mm->mapped + bytes <= caller_ops->limit(RLIMIT_AS) &&
	       (!data || mm->data + bytes <= caller_ops->limit(RLIMIT_DATA));
}

void remove_range(struct mm *mm, uint64_t start, uint64_t end)
{
	for_each_vma(mm, vma, start, end)
		text_will_go(vma);
	shadow_discard(mm, start, end);
	for (struct vma *vma; (vma = vma_from(mm, start)) && vma_start(vma) < end;) {
		if (vma->host)
			retire_hostfile(mm, TAKE(vma->host));
		vma_free(vma);
	}
	ptes_prune(mm, start, end);
	note_free_range(mm, end);
}

int mm_unmap(struct mm *mm, uint64_t addr, uint64_t length)
{
	if (addr % PAGE_BYTES || length == 0 || !range_is_valid(addr, length))
		return -EINVAL;
	uint64_t end = page_up(addr + length);
	int err = any_sealed(mm, addr, end) ? -EPERM : vmas_split(mm, addr, end);
	if (err == 0)
		remove_range(mm, addr, end);
	return err;
}

static void map_source_put(struct map_source *source)
{
	pageset_unref(source->pages);
	hostfile_unref(source->host);
}

static int ask_file(struct file *file, struct vma *model, struct map_source *source)
{
	bool shared = (model->flags & VMA_SHARED) != 0, shared_write = shared && (model->prot & PROT_WRITE);
	bool no_exec = (path_mount_flags(&file->path) & MOUNT_NO_EXEC) != 0;
	if (!(file->mode & FILE_READABLE) || (shared_write && !(file->mode & FILE_WRITABLE)))
		return -EACCES;
	if (no_exec && (model->prot & PROT_EXEC))
		return -EPERM;
	int err = file->ops->map ? file->ops->map(file, shared_write, source) : -ENODEV;
	if (err < 0)
		return err;
	if (shared && (source->never_writable || !(file->mode & FILE_WRITABLE)))
		model->flags |= VMA_NEVER_WRITABLE;
	else if (shared)
		note_file(NOTE_MAPPED, file->path.dentry);
	if (no_exec)
		model->flags |= VMA_NEVER_EXECUTABLE;
	return (model->flags & VMA_NEVER_WRITABLE) && shared_write ? -EPERM : 0;
}

/* Fills in the model's backing, whose references `source` holds. */
static int find_backing(const struct map_request *request, uint64_t length, struct vma *model,
			struct map_source *source)
{
	bool shared = (model->flags & VMA_SHARED) != 0;
	if (request->file) {
		int err = ask_file(request->file, model, source);
		if (err < 0)
			return err;
	} else if (request->pages) {
		source->pages = pageset_ref(request->pages);
		model->flags |= shared ? VMA_NEVER_WRITABLE : 0;
	}
	model->offset = source->pages || source->host ? request->offset : 0;
	if (shared && !source->pages && !source->host) {
		source->pages = pageset_new(NULL);
		if (!source->pages)
			return -ENOMEM;
		pageset_resize(source->pages, length);
	}
	model->pages = source->pages;
	model->host = source->host;
	return 0;
}

static int64_t choose_address(struct mm *mm, const struct map_request *request, uint64_t length)
{
	uint64_t addr = request->addr;
	if (!(request->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))) {
		uint64_t hint = page_down(addr) ? max(page_down(addr), GUEST_BOTTOM) : 0;
		return find_free_range(mm, hint, length, (request->flags & MAP_32BIT) != 0);
	}
	if (!range_is_valid(addr, length))
		return -ENOMEM;
	if (addr % PAGE_BYTES)
		return -EINVAL;
	if (addr < GUEST_BOTTOM)
		return -EPERM;
	if ((request->flags & MAP_FIXED_NOREPLACE) && !range_is_free(mm, addr, addr + length))
		return -EEXIST;
	return (int64_t)addr;
}

static int check_flags(const struct map_request *request)
{
	const uint32_t known = MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS | MAP_32BIT | MAP_GROWSDOWN | MAP_DENYWRITE |
			       MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK |
			       MAP_FIXED_NOREPLACE;
	uint32_t flags = request->flags, type = flags & MAP_TYPE;
	if (flags & MAP_HUGETLB)
		return request->file ? -EINVAL : -ENOMEM;
	if (type == MAP_SHARED_VALIDATE && request->file)
		return flags & ~known ? -EOPNOTSUPP : 0;
	if (type != MAP_SHARED && type != MAP_PRIVATE)
		return -EINVAL;
	return (flags & MAP_GROWSDOWN) && (request->file || type == MAP_SHARED) ? -EINVAL : 0;
}

static uint64_t bytes_mapped_in(const struct mm *mm, uint64_t start, uint64_t end)
{
	uint64_t bytes = 0;
	for_each_vma(mm, vma, start, end)
		bytes += min(vma->end, end) - max(vma_start(vma), start);
	return bytes;
}

static int install(struct mm *mm, const struct vma *model, uint64_t start, uint64_t end)
{
	uint64_t replaced = bytes_mapped_in(mm, start, end);
	if (replaced && any_sealed(mm, start, end))
		return -EPERM;
	if (!may_expand(mm, end - start - replaced, counts_as_data(model->prot, model->flags)) ||
	    vmas_split(mm, start, end) < 0)
		return -ENOMEM;
	struct vma *vma = vma_new(mm, model, start, end, model->offset);
	if (!vma)
		return -ENOMEM;
	if (replaced)
		remove_range(mm, start, end);
	vma_insert(vma);
	vma_mark_fresh(vma);
	vmas_join(mm, start, end);
	return 0;
}

/* Failure is left for a fault to find. */
static void populate_early(struct mm *mm, uint64_t start, uint64_t end)
{
	struct vma *vma = vma_at(mm, start);
	if (vma->prot != PROT_NONE && end - start <= charge_headroom() / 2) {
		UNUSED int err = populate(vma, start, end, (vma->prot & PROT_WRITE) != 0);
	}
}

int64_t mm_map(struct mm *mm, const struct map_request *request)
{
	uint32_t flags = request->flags;
	if (request->length == 0 || request->offset % PAGE_BYTES)
		return -EINVAL;
	if (request->length > GUEST_TOP)
		return -ENOMEM;
	uint64_t length = page_up(request->length);
	if (request->file && request->offset > (uint64_t)INT64_MAX - length)
		return -EOVERFLOW;
	int64_t addr = choose_address(mm, request, length);
	int err = addr < 0 ? (int)addr : check_flags(request);
	if (err < 0)
		return err;

	struct vma model = { .prot = request->prot & PROT_ALL, .file = request->file, .label = request->label };
	model.flags = (flags & MAP_SHARED ? VMA_SHARED : 0) | (flags & MAP_GROWSDOWN ? VMA_GROWS_DOWN : 0) |
		      ((flags & MAP_LOCKED) || mm->lock_future ? VMA_LOCKED : 0);
	if (counts_as_data(model.prot, model.flags) && !(flags & MAP_NORESERVE) &&
	    length > max(charge_limit(), OVERCOMMIT_MIN))
		return -ENOMEM;
	__attribute__((cleanup(map_source_put))) struct map_source source = { 0 };
	uint64_t start = (uint64_t)addr;
	err = find_backing(request, length, &model, &source) ?: install(mm, &model, start, start + length);
	if (err < 0)
		return err;
	if ((flags & MAP_POPULATE) || (model.flags & VMA_LOCKED))
		populate_early(mm, start, start + length);
	return addr;
}

static int protect_one(struct vma *vma, int prot)
{
	if (vma->flags & VMA_SEALED)
		return -EPERM;
	if (((prot & PROT_WRITE) && (vma->flags & VMA_NEVER_WRITABLE)) ||
	    ((prot & PROT_EXEC) && (vma->flags & VMA_NEVER_EXECUTABLE)))
		return -EACCES;
	if (prot == vma->prot)
		return 0;
	if (counts_as_data(prot, vma->flags) && !counts_as_data(vma->prot, vma->flags) &&
	    vma->mm->data + vma_length(vma) > caller_ops->limit(RLIMIT_DATA))
		return -ENOMEM;
	text_will_change(vma);
	bool was_none = vma->prot == PROT_NONE;
	vma_set_prot(vma, prot);
	if (was_none)
		vma_mark_fresh(vma);
	else
		shadow_present(vma, vma_start(vma), vma->end, true);
	return 0;
}

int mm_protect(struct mm *mm, uint64_t addr, uint64_t length, int prot)
{
	const int prot_sem = 8;
	if (addr % PAGE_BYTES || (prot & ~(PROT_ALL | prot_sem | PROT_GROWSDOWN)))
		return -EINVAL;
	if (length == 0)
		return 0;
	const struct vma *first = range_is_valid(addr, length) ? vma_at(mm, addr) : NULL;
	if (!first)
		return -ENOMEM;
	if ((prot & PROT_GROWSDOWN) && !(first->flags & VMA_GROWS_DOWN))
		return -EINVAL;
	uint64_t start = prot & PROT_GROWSDOWN ? vma_start(first) : addr, end = page_up(addr + length), done = start;

	/* As on Linux, what lies before a hole or a refusal stays changed. */
	int err = vmas_split(mm, start, end);
	for (struct vma *vma = vma_at(mm, start); err == 0 && done < end; vma = vma ? vma_next(vma) : NULL) {
		err = vma && vma_start(vma) == done ? protect_one(vma, prot & PROT_ALL) : -ENOMEM;
		done = vma ? vma->end : end;
	}
	vmas_join(mm, start, end);
	return err;
}
