/* The sentry's reads and writes of guest memory. Frames are reached through the sentry's own
 * mapping of the memory file, and pages of host files through guarded views. */
#include <string.h>

#include "sentry/mm/internal.h"

/* For longer copies the C library uses `rep movsb`, which some processors run at a tenth of the speed
 * when the destination lies just past the source within a page, as a large malloc() block does. */
#define ALIASING_BYTES 63
#define SHORT_COPY ((size_t)2048)

/* Contiguous guest bytes in the sentry's address space. */
struct piece {
	uint8_t *bytes;
	size_t length;
	bool in_view;
};

static struct piece piece_of_view(const struct vma *vma, uint64_t addr, size_t length, bool write)
{
	uint8_t *bytes = hostfile_view(vma->host, vma_offset_of(vma, addr), write);
	/* A page at a time, since the next may have a private copy or lie past the end. */
	return (struct piece){ bytes, bytes ? min(length, PAGE_BYTES - addr % PAGE_BYTES) : 0, true };
}

static bool fault_in(struct mm *mm, uint64_t addr, size_t length, bool write)
{
	struct vma *vma = vma_for_access(mm, addr);
	if (!vma || !(vma->prot & (write ? PROT_WRITE : PROT_ALL)))
		return false;
	int err = populate_around(vma, addr, addr + min(length, GUEST_TOP), write);
	mm->starved |= err == -ENOMEM;
	if (mm->users)
		shadow_commit_soon(mm);
	return err == 0;
}

/* As much of the range as is contiguous; nothing at a bad address. */
static struct piece reach(struct mm *mm, uint64_t addr, size_t length, bool write)
{
	const pte_t *pte = pte_find(mm, addr);
	if (unlikely(!pte || !(*pte & (write ? PTE_WRITABLE : PTE_MAPPED)))) {
		if (!fault_in(mm, addr, length, write))
			return (struct piece){ 0 };
		pte = pte_find(mm, addr);
	}
	if (!(*pte & PTE_FRAME))
		return piece_of_view(vma_at(mm, addr), addr, length, write);

	uint64_t skip = addr % PAGE_BYTES;
	if (length > PAGE_BYTES - skip) {
		length = min(length, LEAF_BYTES - addr % LEAF_BYTES);
		length = min(length, PAGES(pte_run(pte, (uint32_t)(page_up(skip + length) >> PAGE_BITS))) - skip);
	}
	return (struct piece){ frame_bytes(*pte & PTE_FRAME) + skip, length, false };
}

/* The two sides overlap when a guest writes a file from its own mapping of it. */
static bool copy(const struct piece *piece, void *to, const void *from)
{
	if (piece->in_view)
		return guarded_copy(to, from, piece->length);
	size_t step = ((uintptr_t)to - (uintptr_t)from) % PAGE_BYTES - 1 < ALIASING_BYTES ? SHORT_COPY : piece->length;
	for (size_t done = 0; done < piece->length; done += step)
		memmove((uint8_t *)to + done, (const uint8_t *)from + done, min(step, piece->length - done));
	return true;
}

typedef struct piece reach_function(struct mm *mm, uint64_t addr, size_t length, bool write);

static inline size_t read_by(reach_function *way, struct mm *mm, uint64_t addr, void *to, size_t length)
{
	size_t done = 0;
	while (done < length) {
		struct piece piece = way(mm, addr + done, length - done, false);
		if (!piece.length || !copy(&piece, (uint8_t *)to + done, piece.bytes))
			break;
		done += piece.length;
	}
	return done;
}

static inline size_t write_by(reach_function *way, struct mm *mm, uint64_t addr, const void *from, size_t length)
{
	size_t done = 0;
	while (done < length) {
		struct piece piece = way(mm, addr + done, length - done, true);
		if (!piece.length || !copy(&piece, piece.bytes, (const uint8_t *)from + done))
			break;
		done += piece.length;
	}
	return done;
}

static size_t read_some(void *mm, uint64_t addr, void *to, size_t length)
{
	return read_by(reach, mm, addr, to, length);
}

static size_t write_some(void *mm, uint64_t addr, const void *from, size_t length)
{
	return write_by(reach, mm, addr, from, length);
}

static size_t pin(void *mm, uint64_t addr, size_t length, bool write, void **host)
{
	struct piece piece = reach(mm, addr, length, write);
	if (!piece.length || piece.in_view)
		return 0;
	frame_t first = frame_of(piece.bytes);
	frames_ref(first, frame_of(piece.bytes + piece.length - 1) - first + 1);
	*host = piece.bytes;
	return piece.length;
}

const struct iter_memory_ops mm_iter_ops = { .read = read_some, .write = write_some, .pin = pin };

int mm_read(struct mm *mm, uint64_t addr, void *to, size_t length)
{
	return read_some(mm, addr, to, length) == length ? 0 : -EFAULT;
}

int mm_write(struct mm *mm, uint64_t addr, const void *from, size_t length)
{
	return write_some(mm, addr, from, length) == length ? 0 : -EFAULT;
}

/* As reach(), a page at a time. A page that is written becomes the space's own first, and is still
 * presented with its mapping's protection. */
static struct piece reach_forced(struct mm *mm, uint64_t addr, size_t length, bool write)
{
	struct vma *vma = vma_for_access(mm, addr);
	if (!vma || (write && (vma->flags & VMA_SHARED) && !(vma->prot & PROT_WRITE)))
		return (struct piece){ 0 };
	int err = populate(vma, page_down(addr), page_down(addr) + PAGE_BYTES, write);
	if (mm->users)
		shadow_commit_soon(mm);
	if (err < 0)
		return (struct piece){ 0 };
	frame_t frame = pte_get(mm, addr) & PTE_FRAME;
	if (!frame)
		return piece_of_view(vma, addr, length, write);
	return (struct piece){ frame_bytes(frame) + addr % PAGE_BYTES, min(length, PAGE_BYTES - addr % PAGE_BYTES),
			       false };
}

size_t mm_read_forced(struct mm *mm, uint64_t addr, void *to, size_t length)
{
	return read_by(reach_forced, mm, addr, to, length);
}

size_t mm_write_forced(struct mm *mm, uint64_t addr, const void *from, size_t length)
{
	/* Patched pages are dropped when patching ends, and what was written to them would go too. */
	mm_stop_patching(mm);
	return write_by(reach_forced, mm, addr, from, length);
}

uint64_t mm_next_frame(struct mm *mm, uint64_t start, uint64_t end)
{
	for_each_pte_span(mm, span, start, end)
		for (uint32_t i = 0; i < span.count; i++)
			if (span.ptes[i] & PTE_FRAME)
				return span.start + PAGES(i);
	return end;
}

int mm_zero(struct mm *mm, uint64_t addr, size_t length)
{
	struct iter iter = { .ops = &mm_iter_ops, .memory = mm, .head = { addr, length }, .left = length };
	return iter_put_zeroes(&iter, length) == (int64_t)length ? 0 : -EFAULT;
}

int64_t mm_read_string(struct mm *mm, uint64_t addr, char *to, size_t capacity)
{
	const size_t first_step = 256;
	for (size_t done = 0; done < capacity;) {
		size_t step = min(min(capacity - done, done + first_step), PAGE_BYTES - (addr + done) % PAGE_BYTES);
		if (mm_read(mm, addr + done, to + done, step) < 0)
			return -EFAULT;
		const char *end = memchr(to + done, '\0', step);
		if (end)
			return end - to;
		done += step;
	}
	return -ENAMETOOLONG;
}

static uint32_t *reach_word(struct mm *mm, uint64_t addr, bool write)
{
	return addr % sizeof(uint32_t) ? NULL : (uint32_t *)reach(mm, addr, sizeof(uint32_t), write).bytes;
}

int mm_load32(struct mm *mm, uint64_t addr, uint32_t *value)
{
	const uint32_t *word = reach_word(mm, addr, false);
	return word && guarded_load32(word, value) ? 0 : -EFAULT;
}

int mm_compare_exchange32(struct mm *mm, uint64_t addr, uint32_t *expected, uint32_t value)
{
	uint32_t *word = reach_word(mm, addr, true), wanted = *expected;
	if (!word || !guarded_compare_exchange32(word, expected, value))
		return -EFAULT;
	return *expected == wanted;
}

int mm_memory_key(struct mm *mm, uint64_t addr, bool maybe_shared, struct memory_key *key)
{
	const struct vma *vma = maybe_shared ? vma_for_access(mm, addr) : NULL;
	if (maybe_shared ? !vma || vma->prot == PROT_NONE : addr >> 47 != 0)
		return -EFAULT;
	if (!vma || !(vma->flags & VMA_SHARED)) {
		*key = (struct memory_key){ (uint64_t)mm, addr };
		return 0;
	}
	if (vma->pages && vma_offset_of(vma, addr) >= page_up(vma->pages->size))
		return -EFAULT;
	/* One host file may be open twice, for reading and for writing. */
	const void *object = vma->pages ? (const void *)vma->pages : (const void *)vma->file->inode;
	*key = (struct memory_key){ (uint64_t)object, vma_offset_of(vma, addr) };
	return 0;
}
