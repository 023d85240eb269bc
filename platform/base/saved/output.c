/* Writes the two streams of an image. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "platform/base/host.h"
#include "platform/base/saved/format.h"

#define BUFFER_BYTES (64 * KIB)
#define RUNS_AT_ONCE 256

static struct output {
	int state_fd, pages_fd;
	size_t buffered;
	uint8_t buffer[BUFFER_BYTES];
	uint32_t page_count;
	int run_count;
	struct iovec runs[RUNS_AT_ONCE];
	uint32_t places[]; /* of each frame, plus one */
} * output;

void *scratch_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	if (wanted <= *capacity)
		return items;
	size_t doubled = max(wanted, 2 * *capacity);
	void *grown = reallocarray(items, doubled, item_size);
	if (grown)
		*capacity = doubled;
	return grown;
}

static void write_runs(int fd, struct iovec *runs, int count)
{
	while (count > 0 && !save_has_failed()) {
		int64_t done = host_writev(fd, runs, count, HOST_POSITION);
		if (done < 0 && done != -EINTR)
			save_refuse("cannot write the image: %s", strerrordesc_np((int)-done));
		for (; done >= 0 && count > 0 && (size_t)done >= runs->iov_len; runs++, count--)
			done -= (int64_t)runs->iov_len;
		if (done > 0 && count > 0)
			*runs = (struct iovec){ (uint8_t *)runs->iov_base + done, runs->iov_len - (size_t)done };
	}
}

static void flush_state(void)
{
	write_runs(output->state_fd, &(struct iovec){ output->buffer, output->buffered }, 1);
	output->buffered = 0;
}

static void flush_pages(void)
{
	write_runs(output->pages_fd, output->runs, output->run_count);
	output->run_count = 0;
}

void output_begin(int state_fd, int pages_fd)
{
	output = calloc(1, sizeof(*output) + (size_t)memfile_frame_limit() * sizeof(*output->places));
	if (!output) {
		save_refuse("the host is out of memory");
		return;
	}
	output->state_fd = state_fd;
	output->pages_fd = pages_fd;
}

void output_bytes(const void *bytes, size_t length)
{
	for (size_t done = 0, step; done < length && !save_has_failed(); done += step) {
		step = min(length - done, BUFFER_BYTES - output->buffered);
		memcpy(output->buffer + output->buffered, (const uint8_t *)bytes + done, step);
		output->buffered += step;
		if (output->buffered == BUFFER_BYTES)
			flush_state();
	}
}

void output_varint(uint64_t value)
{
	uint8_t bytes[VARINT_MAX_BYTES];
	size_t length = 0;
	for (; value >= VARINT_MORE; value >>= VARINT_BITS)
		bytes[length++] = (uint8_t)value | VARINT_MORE;
	bytes[length++] = (uint8_t)value;
	output_bytes(bytes, length);
}

uint32_t output_page(frame_t frame)
{
	if (save_has_failed())
		return 0;
	if (output->places[frame])
		return output->places[frame] - 1;
	struct iovec *last = output->run_count ? &output->runs[output->run_count - 1] : NULL;
	if (last && (uint8_t *)last->iov_base + last->iov_len == frame_bytes(frame)) {
		last->iov_len += PAGE_BYTES;
	} else {
		if (output->run_count == RUNS_AT_ONCE)
			flush_pages();
		output->runs[output->run_count++] = (struct iovec){ frame_bytes(frame), PAGE_BYTES };
	}
	output->places[frame] = ++output->page_count;
	return output->page_count - 1;
}

void output_end(void)
{
	if (!output)
		return;
	flush_pages();
	flush_state();
	free(TAKE(output));
}
