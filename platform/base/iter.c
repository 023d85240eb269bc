/* I/O iterators. */
#include "platform/base/iter.h"

#include <string.h>

struct iter iter_of_buffer(void *buffer, size_t length)
{
	return (struct iter){ .head = { (uint64_t)buffer, length }, .left = length };
}

/* How much of `length` the current buffer can take. There must be bytes left. */
static size_t next_piece(struct iter *iter, size_t length)
{
	while (iter->head.length == 0)
		iter->head = *iter->rest++;
	return min(length, iter->head.length);
}

static void advance(struct iter *iter, size_t length)
{
	iter->head.addr += length;
	iter->head.length -= length;
	iter->left -= length;
}

/* One of `to` and `from` is set: the side that is not the iter's. */
static size_t copy_piece(const struct iter *iter, void *to, const void *from, size_t length)
{
	uint64_t addr = iter->head.addr;
	if (iter->ops)
		return to ? iter->ops->read(iter->memory, addr, to, length)
			  : iter->ops->write(iter->memory, addr, from, length);
	memcpy(to ?: (void *)addr, from ?: (const void *)addr, length);
	return length;
}

static inline int64_t transfer(struct iter *iter, uint8_t *to, const uint8_t *from, size_t length)
{
	size_t done = 0;
	for (length = min(length, iter->left); done < length;) {
		size_t piece = next_piece(iter, length - done);
		size_t copied = copy_piece(iter, to ? to + done : NULL, from ? from + done : NULL, piece);
		advance(iter, copied);
		done += copied;
		if (copied < piece)
			return done ? (int64_t)done : -EFAULT;
	}
	return (int64_t)done;
}

int64_t iter_put(struct iter *iter, const void *from, size_t length)
{
	return transfer(iter, NULL, from, length);
}

int64_t iter_get(struct iter *iter, void *to, size_t length)
{
	return transfer(iter, to, NULL, length);
}

int64_t iter_put_zeroes(struct iter *iter, size_t length)
{
	static uint8_t zeroes[16 * PAGE_BYTES];
	size_t done = 0;
	for (length = min(length, iter->left); done < length;) {
		int64_t put = iter_put(iter, zeroes, min(length - done, sizeof(zeroes)));
		if (put < 0)
			return done ? (int64_t)done : put;
		done += (size_t)put;
	}
	return (int64_t)done;
}

int iter_put_all(struct iter *iter, const void *from, size_t length)
{
	return iter_put(iter, from, length) == (int64_t)length ? 0 : -EFAULT;
}

int iter_get_all(struct iter *iter, void *to, size_t length)
{
	return iter_get(iter, to, length) == (int64_t)length ? 0 : -EFAULT;
}

void iter_skip(struct iter *iter, size_t length)
{
	for (length = min(length, iter->left); length;) {
		size_t piece = next_piece(iter, length);
		advance(iter, piece);
		length -= piece;
	}
}

bool iter_pin(const struct iter *iter, size_t length, bool put, struct iter_window *window)
{
	struct iter ahead = *iter;
	window->count = 0;
	window->bytes = 0;
	for (length = min(length, iter->left); window->bytes < length && window->count < ITER_WINDOW_RUNS;) {
		size_t piece = next_piece(&ahead, length - window->bytes);
		void *host = (void *)ahead.head.addr;
		if (iter->ops)
			piece = iter->ops->pin(iter->memory, ahead.head.addr, piece, put, &host);
		if (piece == 0)
			break;
		window->vec[window->count++] = (struct iovec){ host, piece };
		window->bytes += piece;
		advance(&ahead, piece);
	}
	return window->count > 0;
}

void iter_unpin(struct iter *iter, struct iter_window *window, size_t done)
{
	for (int i = 0; iter->ops && i < window->count; i++) {
		const uint8_t *start = window->vec[i].iov_base;
		frame_t first = frame_of(start);
		frames_unref(first, frame_of(start + window->vec[i].iov_len - 1) - first + 1);
	}
	window->count = 0;
	iter_skip(iter, done);
}
