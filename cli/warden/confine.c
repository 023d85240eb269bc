/* The warden's walls: no capabilities, a Landlock domain in which it can only read a few files, and its filter. */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/warden/warden.h"
#include "platform/base/host.h"
#include "sentry/boot/landlock.h"

extern const struct sock_fprog filter_warden;

/* Landlock is told of them as it is of a sentry's read-only trees. */
static struct boot_message readable = { .settings.host_network = true };
static int *readable_fds;

void warden_keep_readable(const char *path)
{
	struct stat status;
	int fd = open(path, O_PATH | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return;
	uint32_t count = readable.node_count;
	APPEND(readable_fds, count) = fd;
	APPEND(readable.nodes, readable.node_count) =
		(struct boot_node){ .is = { .kind = NODE_READ_ONLY, .is_file = !S_ISDIR(status.st_mode) } };
}

static int drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	return (int)host_call(capset, &header, none) ?: (int)host_call(prctl, PR_SET_NO_NEW_PRIVS, 1);
}

void warden_confine(void)
{
	int err = (int)host_call(chdir, "/") ?: drop_privileges();
	if (err == 0 && landlock_abi() > 0)
		err = landlock_confine(&readable, readable_fds, false);
	for (uint32_t i = 0; i < readable.node_count; i++)
		close(readable_fds[i]);
	err = err ?: (int)host_call(seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter_warden);
	if (err < 0)
		die("cannot confine the warden: %s", strerror(-err));
}
