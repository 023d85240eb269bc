/* Starts the network stack with what the cli has opened for it. */
#include "net/egress/egress.h"
#include "net/link/pcap.h"
#include "net/resolver.h"
#include "platform/base/host.h"
#include "sentry/boot/boot.h"
#include "sentry/system.h"

void boot_network(const struct boot_settings *settings)
{
	int sockets[LINKS_MAX];
	for (int i = 0; i < LINKS_MAX; i++)
		sockets[i] = BOOT_FD_LINKS + i;
	if (settings->captures)
		boot_check(pcap_start(BOOT_FD_CAPTURE, settings->disk_limit), "write to the --pcap file");
	boot_check(loopback_init(), "bring up loopback");
	boot_check(network_attach(&settings->network, sockets), "set up the network");
	if (settings->is_shut_in)
		egress_shut_in(this_system.hostname, settings->is_container);
	if (settings->has_egress)
		boot_check(egress_attach(BOOT_FD_EGRESS), "reach the warden");
}

void boot_egress(struct descriptors *fds)
{
	if (egress_attach(fds->of[BOOT_FD_EGRESS]) == 0)
		fds->of[BOOT_FD_EGRESS] = -1;
}

static int start_resolver(int socket, uint32_t upstream)
{
	AUTO(cred) *cred = cred_new(NULL, NULL, 0);
	if (!cred)
		return -ENOMEM;
	cred->effective = CAPS_ALL;
	struct caller root = { .cred = cred }, *before = current;
	current = &root;
	int err = resolver_start(socket, upstream);
	current = before;
	return err;
}

void boot_network_late(const struct control_command *command, struct descriptors *fds)
{
	static struct network_plan plan;
	if (fds->of[BOOT_FD_RESOLVER] >= 0)
		boot_check(start_resolver(fds->of[BOOT_FD_RESOLVER], command->upstream_resolver), "relay Docker's DNS");
	fds->of[BOOT_FD_RESOLVER] = -1;
	if (fds->of[BOOT_FD_MESSAGE] < 0)
		return;
	struct iovec whole = { &plan, sizeof(plan) };
	boot_check(host_readv(fds->of[BOOT_FD_MESSAGE], &whole, 1, 0), "read the network's plan");
	boot_check(network_attach(&plan, &fds->of[BOOT_FD_LINKS]), "set up the network");
	for (int i = 0; i < LINKS_MAX; i++)
		fds->of[BOOT_FD_LINKS + i] = -1;
}
