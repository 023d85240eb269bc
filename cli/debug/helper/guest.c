/* Asks the sentry, on standard input, and remembers the answers for as long as the thread is held. */
#include "cli/debug/helper/guest.h"

#include <string.h>
#include <unistd.h>

#define CACHED_PAGES 64
#define CACHED_MAPPINGS 64

static struct inspect_reply reply;
static bool has_moved_on;
static struct inspect_mapping mappings[CACHED_MAPPINGS];
static size_t mapping_count;
static uint64_t page_tags[CACHED_PAGES]; /* the address plus one, or 0 */
static uint8_t pages[CACHED_PAGES][PAGE_BYTES];

/* Returns the length of the reply's data, or an error. */
static int64_t ask(struct inspect_request request)
{
	const ssize_t head = offsetof(struct inspect_reply, bytes);
	/* A sentry that refuses the session says why and hangs up, so its reply counts even if this fails. */
	UNUSED ssize_t sent = write(STDIN_FILENO, &request, sizeof(request));
	ssize_t length;
	do
		length = read(STDIN_FILENO, &reply, sizeof(reply));
	while (length < 0 && (errno == ECONNRESET || errno == EINTR));
	int64_t result = length < head ? -EPIPE : reply.error ? -(int64_t)(uint8_t)reply.error : length - head;
	has_moved_on |= result == -ESRCH || result == -EPIPE;
	return result;
}

int guest_next_thread(int32_t id, struct inspect_thread *thread)
{
	has_moved_on = false;
	mapping_count = 0;
	memset(page_tags, 0, sizeof(page_tags));
	int64_t length = ask((struct inspect_request){ INSPECT_THREAD, .addr = (uint64_t)id });
	if (length != sizeof(*thread) || reply.thread.id <= id)
		return length < 0 ? (int)length : -EPROTO;
	*thread = reply.thread;
	return 0;
}

bool guest_has_moved_on(void)
{
	return has_moved_on;
}

static bool holds(const struct inspect_mapping *mapping, uint64_t addr)
{
	return mapping->start <= addr && addr < mapping->end;
}

const struct inspect_mapping *guest_mapping_at(uint64_t addr)
{
	for (size_t i = 0; i < min(mapping_count, ARRAY_SIZE(mappings)); i++)
		if (holds(&mappings[i], addr))
			return &mappings[i];
	if (addr < GUEST_BOTTOM || addr >= GUEST_TOP ||
	    ask((struct inspect_request){ INSPECT_MAPPING, .addr = addr }) != sizeof(reply.mapping) ||
	    !holds(&reply.mapping, addr))
		return NULL;
	reply.mapping.name[sizeof(reply.mapping.name) - 1] = '\0';
	return memcpy(&mappings[mapping_count++ % ARRAY_SIZE(mappings)], &reply.mapping, sizeof(reply.mapping));
}

static const uint8_t *page_at(uint64_t addr)
{
	size_t slot = (addr >> PAGE_BITS) % CACHED_PAGES;
	if (page_tags[slot] != addr + 1) {
		if (ask((struct inspect_request){ INSPECT_MEMORY, PAGE_BYTES, .addr = addr }) != PAGE_BYTES)
			return NULL;
		memcpy(pages[slot], reply.bytes, PAGE_BYTES);
		page_tags[slot] = addr + 1;
	}
	return pages[slot];
}

size_t guest_read_memory(uint64_t addr, void *to, size_t length)
{
	size_t done = 0;
	for (const uint8_t *page; done < length && (page = page_at(page_down(addr + done)));) {
		size_t skip = (addr + done) % PAGE_BYTES, step = min(length - done, PAGE_BYTES - skip);
		memcpy((uint8_t *)to + done, page + skip, step);
		done += step;
	}
	return done;
}

bool guest_read_file(const struct inspect_mapping *mapping, uint64_t offset, void *to, uint64_t length)
{
	for (uint64_t done = 0; done < length;) {
		uint32_t step = (uint32_t)min(length - done, (uint64_t)INSPECT_DATA_MAX);
		int64_t count = ask((struct inspect_request){ INSPECT_FILE, step, mapping->start, offset + done });
		if (count <= 0 || count > step)
			return false;
		memcpy((uint8_t *)to + done, reply.bytes, (size_t)count);
		done += (uint64_t)count;
	}
	return true;
}
