/* The helper's walls. The step that has the network and the credentials parses no archive, and the step that
 * parses archives has neither. Neither can write to an image that is in the store. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/image/helper/helper.h"
#include "cli/paths.h"
#include "cli/walls.h"
#include "platform/base/host.h"
#include "sentry/boot/landlock.h"

extern const struct sock_fprog filter_image_fetch, filter_image_unpack;

/* What the resolver and the TLS library read. Some of those in /etc are often symlinks to elsewhere. */
static const char *const system_paths[] = {
	"/usr",
	"/lib",
	"/lib64",
	"/nix/store",
	"/gnu/store",
	"/etc/ssl",
	"/etc/pki",
	"/etc/ca-certificates",
	"/var/lib/ca-certificates",
	"/etc/crypto-policies",
	"/etc/resolv.conf",
	"/etc/hosts",
	"/etc/host.conf",
	"/etc/nsswitch.conf",
	"/etc/gai.conf",
	"/etc/ld.so.cache",
};

struct reach {
	struct boot_message trees;
	int *fds;
	uint32_t fd_count;
};

/* `kind` is NODE_READ_ONLY or NODE_SHARED. What is missing is passed over. */
static void allow(struct reach *reach, const char *path, uint32_t kind)
{
	struct stat status;
	int fd = path ? open(path, O_PATH | O_CLOEXEC) : -1;
	if (fd < 0 || fstat(fd, &status) < 0)
		return;
	APPEND(reach->fds, reach->fd_count) = fd;
	APPEND(reach->trees.nodes, reach->trees.node_count) =
		(struct boot_node){ .is = { .kind = kind, .is_file = !S_ISDIR(status.st_mode) } };
}

static void confine(struct reach *reach, bool has_network)
{
	allow(reach, ".", NODE_SHARED);
	reach->trees.settings.host_network = has_network;
	int err = walls_drop_privileges(false);
	if (err == 0 && landlock_abi() > 0)
		err = landlock_confine(&reach->trees, reach->fds, true);
	err = err
		      ?: (int)host_call(seccomp, SECCOMP_SET_MODE_FILTER, 0,
					has_network ? &filter_image_fetch : &filter_image_unpack);
	if (err < 0)
		die("cannot confine kordon-image: %s", strerror(-err));
	for (uint32_t i = 0; i < reach->fd_count; i++)
		close(reach->fds[i]);
}

void confine_for_fetch(const struct job *job)
{
	struct reach reach = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(system_paths); i++)
		allow(&reach, system_paths[i], NODE_READ_ONLY);
	allow(&reach, getenv("SSL_CERT_FILE"), NODE_READ_ONLY);
	allow(&reach, getenv("SSL_CERT_DIR"), NODE_READ_ONLY);
	allow(&reach, path_from(job->store.path, "blobs"), NODE_SHARED);
	confine(&reach, true);
}

void confine_for_unpack(const struct job *job)
{
	struct reach reach = { 0 };
	allow(&reach, job->ref.path ?: path_from(job->store.path, "blobs"), NODE_READ_ONLY);
	confine(&reach, false);
}
