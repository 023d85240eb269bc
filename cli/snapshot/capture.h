/* Has a running sentry write its snapshot. Both streams are hostile, and mean nothing out here. */
#pragma once

#include "cli/snapshot/sink.h"

struct capture {
	int reply; /* the sandbox stays frozen until this is closed */
	int streams[SNAPSHOT_PARTS];
};

/* `via` leads to the sentry. */
struct capture capture_ask(int via);
/* Reads both streams to their end, or until either passes `most` bytes. Returns why it failed, or NULL. */
const char *capture_take(struct capture *capture, struct sink sinks[SNAPSHOT_PARTS], uint64_t most);
/* Lets the sandbox run on. */
void capture_release(struct capture *capture);

/* No honest sentry under this limit on memory, or 0 for none, writes more to one stream. */
uint64_t capture_bound(uint64_t memory_limit);
