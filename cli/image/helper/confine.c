/* The helper's walls. The step that has the network and the credentials parses no archive, and the step that
 * parses archives has neither. Neither can change an image that is in the store. */
#include <seccomp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/image/helper/helper.h"
#include "cli/paths.h"
#include "cli/walls.h"
#include "sentry/boot/landlock.h"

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

/* Landlock does not cover these, and neither step needs them. */
static const char *const never_needed[] = {
	"execve",      "execveat", "ptrace",   "process_vm_readv",  "process_vm_writev",
	"pidfd_getfd", "kill",	   "tkill",    "pidfd_send_signal", "io_uring_setup",
	"unshare",     "chmod",	   "fchmod",   "fchmodat",	    "chown",
	"fchown",      "lchown",   "fchownat", "setxattr",	    "lsetxattr",
	"fsetxattr",   "truncate", "keyctl",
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

static int refuse(scmp_filter_ctx filter, const char *call)
{
	int number = seccomp_syscall_resolve_name(call);
	return number == __NR_SCMP_ERROR ? 0 : seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 0);
}

static int load_filter(bool has_network)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!filter)
		return -ENOMEM;
	int err = has_network ? 0 : refuse(filter, "socket") ?: refuse(filter, "socketpair");
	for (size_t i = 0; i < ARRAY_SIZE(never_needed) && err == 0; i++)
		err = refuse(filter, never_needed[i]);
	err = err ?: seccomp_load(filter);
	seccomp_release(filter);
	return err;
}

static void confine(struct reach *reach, bool has_network)
{
	allow(reach, ".", NODE_SHARED);
	reach->trees.settings.host_network = has_network;
	int err = walls_drop_privileges(false);
	if (err == 0 && landlock_abi() > 0)
		err = landlock_confine(&reach->trees, reach->fds, true);
	err = err ?: load_filter(has_network);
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
