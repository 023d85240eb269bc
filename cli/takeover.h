/* `--network sandbox`: takes the veths of a network namespace for the sandbox's own stack. Their
 * addresses and routes leave the host's stack, which then answers nothing, and return at the end. */
#pragma once

#include "net/link/plan.h"

struct takeover {
	struct network_plan plan;
	int sockets[LINKS_MAX]; /* for network_attach() */
};

/* Takes the namespace at `path`, or the current one for NULL; once in a process. It dies, with nothing
 * changed, unless that was plainly made for a sandbox. One with only loopback gives an empty plan. */
const struct takeover *network_take(const char *path);
/* Puts it all back, and waits for that. It also happens at exit, and if this process is killed. */
void network_give_back(void);
/* Before it: keeps what the host holds for the packet sockets in proportion. */
void network_fit_buffers(uint64_t memory_limit);
