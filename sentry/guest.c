/* Times and buffers that system calls take from guest memory. */
#include "sentry/guest.h"

#include <limits.h>

/* The end of user space as Linux checks it, which is above GUEST_TOP. */
#define USER_END (((uint64_t)1 << 47) - PAGE_BYTES)

int get_nanos(struct task *t, gptr_timespec p, nanos *out)
{
	struct abi_timespec time;
	int err = get_timespec(t, p, &time);
	if (err < 0)
		return err;
	if (time.sec < 0 || time.nsec < 0 || time.nsec >= SECOND)
		return -EINVAL;
	*out = time.sec >= FOREVER / SECOND ? FOREVER : time.sec * SECOND + time.nsec;
	return 0;
}

static bool in_user_space(uint64_t addr, uint64_t length)
{
	return length <= USER_END && addr <= USER_END - length;
}

int guest_iter(struct task *t, uint64_t addr, uint64_t length, struct iter *out)
{
	if (!in_user_space(addr, length))
		return -EFAULT;
	length = min(length, TRANSFER_MAX);
	*out = (struct iter){ .ops = &mm_iter_ops, .memory = t->mm, .head = { addr, length }, .left = length };
	return 0;
}

int guest_vector_get(struct task *t, gptr_iovec p, uint64_t count, struct guest_vector *out)
{
	if (count > IOV_MAX)
		return -EINVAL;
	struct span *spans = out->few;
	if (count > ARRAY_SIZE(out->few)) {
		spans = out->allocated = kalloc_array(count, sizeof(*spans));
		if (!spans)
			return -ENOMEM;
	}
	int err = guest_read(t, p.addr, spans, count * sizeof(*spans));
	if (err < 0)
		return err;
	for (uint64_t i = 0; i < count; i++)
		if (spans[i].length > INT64_MAX)
			return -EINVAL;

	size_t total = 0;
	for (uint64_t i = 0; i < count; i++) {
		if (!in_user_space(spans[i].addr, spans[i].length))
			return -EFAULT;
		spans[i].length = min(spans[i].length, TRANSFER_MAX - total);
		total += spans[i].length;
	}
	out->iter = (struct iter){ .ops = &mm_iter_ops, .memory = t->mm, .rest = spans, .left = total };
	return 0;
}

void guest_vector_free(struct guest_vector *vector)
{
	kfree(TAKE(vector->allocated));
}
