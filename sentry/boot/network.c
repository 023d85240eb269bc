/* Starts the network stack with what the cli has opened for it. */
#include "net/link/pcap.h"
#include "platform/base/host.h"
#include "sentry/boot/boot.h"

void boot_network(const struct boot_settings *settings)
{
	int sockets[LINKS_MAX];
	for (int i = 0; i < LINKS_MAX; i++)
		sockets[i] = BOOT_FD_LINKS + i;
	if (settings->captures)
		boot_check(pcap_start(BOOT_FD_CAPTURE, settings->disk_limit), "write to the --pcap file");
	boot_check(loopback_init(), "bring up loopback");
	boot_check(network_attach(&settings->network, sockets), "set up the network");
}

void boot_network_late(struct descriptors *fds)
{
	static struct network_plan plan;
	if (fds->of[BOOT_FD_MESSAGE] < 0)
		return;
	struct iovec whole = { &plan, sizeof(plan) };
	boot_check(host_call(preadv, fds->of[BOOT_FD_MESSAGE], &whole, 1, 0), "read the network's plan");
	boot_check(network_attach(&plan, &fds->of[BOOT_FD_LINKS]), "set up the network");
	for (int i = 0; i < LINKS_MAX; i++)
		fds->of[BOOT_FD_LINKS + i] = -1;
}
