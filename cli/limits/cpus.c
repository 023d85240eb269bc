/* --cpus, by the host's affinity mask, which needs no privilege.
 *
 * Sandboxes spread out by taking seats: each CPU has a row of them, and a seat is a name of an abstract socket. The
 * host frees it when its holder ends, however that comes about. Seats only steer the choice, and confine nothing. */
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/limits/parts.h"

#define SEATS_PER_CPU 64

static cpu_set_t callers_cpus;
static bool is_confined;

/* False only if another sandbox has it. */
static bool take_seat(int cpu, int seat)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "kordon/cpu/%d/%d", cpu, seat);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) == 0)
		return true;
	bool is_taken = errno == EADDRINUSE;
	close(fd);
	return !is_taken;
}

/* The search starts where the host has put this process, which is likely to be an idle CPU. */
static cpu_set_t choose(int count)
{
	cpu_set_t chosen;
	CPU_ZERO(&chosen);
	int first = max(sched_getcpu(), 0);
	for (int seat = 0; count > 0; seat++) {
		for (int i = 0; i < CPU_SETSIZE && count > 0; i++) {
			int cpu = (first + i) % CPU_SETSIZE;
			if (CPU_ISSET(cpu, &callers_cpus) && !CPU_ISSET(cpu, &chosen) &&
			    (seat == SEATS_PER_CPU || take_seat(cpu, seat))) {
				CPU_SET(cpu, &chosen);
				count--;
			}
		}
	}
	return chosen;
}

uint32_t cpus_confine(uint32_t count)
{
	must(sched_getaffinity(0, sizeof(callers_cpus), &callers_cpus), "find the CPUs for --cpus");
	if (count >= (uint32_t)CPU_COUNT(&callers_cpus))
		return (uint32_t)CPU_COUNT(&callers_cpus);
	cpu_set_t chosen = choose((int)count);
	must(sched_setaffinity(0, sizeof(chosen), &chosen), "keep the sandbox to its --cpus");
	is_confined = true;
	return count;
}

void cpus_release(void)
{
	if (is_confined)
		sched_setaffinity(0, sizeof(callers_cpus), &callers_cpus);
}
