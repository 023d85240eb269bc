/* Opens, outside the sentry, what its network stack reads and writes. */
#include "cli/network.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/globals.h"
#include "cli/takeover.h"

#define CAPTURE_MODE 0600

static int capture;
static const struct takeover *takeover;

/* The sentry writes to it with the kernel lock held, so it must be nothing that can block. */
static int open_capture(const char *name)
{
	struct stat status;
	int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, CAPTURE_MODE);
	if (fd < 0 || fstat(fd, &status) < 0)
		die("cannot open --pcap %s: %m", name);
	if (!S_ISREG(status.st_mode))
		die("--pcap %s is not a regular file; name one, and follow it with tail -f", name);
	return fd;
}

void network_prepare(struct boot_settings *settings)
{
	if (globals.pcap && settings->host_network)
		die("--pcap sees nothing under --network host; capture on the host instead");
	settings->captures = globals.pcap != NULL;
	if (settings->captures)
		capture = open_capture(globals.pcap);
	network_fit_buffers(settings->memory_limit);
	if (is_listed(globals.network, "sandbox")) {
		takeover = network_take(NULL);
		settings->network = takeover->plan;
	}
}

void network_pass_descriptors(const struct boot_settings *settings, int fds[BOOT_FD_COUNT])
{
	fds[BOOT_FD_CAPTURE] = settings->captures ? capture : -1;
	for (uint32_t i = 0; i < LINKS_MAX; i++)
		fds[BOOT_FD_LINKS + i] = i < settings->network.link_count ? takeover->sockets[i] : -1;
}
