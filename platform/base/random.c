/* Random bytes. Small requests come from a buffer, to spare host calls. */
#include "platform/base/random.h"

#include <string.h>

#include "platform/base/host.h"
#include "platform/base/log.h"

#define BUFFER_BYTES 512

static void from_host(uint8_t *to, size_t length)
{
	while (length) {
		int64_t got = host_call(getrandom, to, length, 0);
		if (got == -EINTR)
			continue;
		if (got < 0)
			panic("the host gave no random bytes (error %d)", (int)-got);
		to += got;
		length -= (size_t)got;
	}
}

void random_bytes(void *to, size_t length)
{
	static uint8_t buffer[BUFFER_BYTES];
	static size_t left;
	if (length > sizeof(buffer) / 4) {
		from_host(to, length);
		return;
	}
	if (length > left) {
		from_host(buffer, sizeof(buffer));
		left = sizeof(buffer);
	}
	left -= length;
	memcpy(to, buffer + left, length);
	memset(buffer + left, 0, length);
}

uint64_t random_u64(void)
{
	uint64_t value;
	random_bytes(&value, sizeof(value));
	return value;
}
