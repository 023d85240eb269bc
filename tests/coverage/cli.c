/* Gives each sentry that has namespaces a new file in the folder `counts` beside the program, if there is one. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/walls.h"
#include "platform/base/host.h"
#include "tests/coverage/counts.h"

int no_usual_profile;

int __real_walls_enter_namespaces(const struct boot_message *message, const char **culprit);
int __real_walls_arrange_descriptors(const int fds[BOOT_FD_COUNT], int *spare);

int __wrap_walls_enter_namespaces(const struct boot_message *message, const char **culprit)
{
	char self[PATH_MAX] = "", name[2 * PATH_MAX];
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
		*strrchr(self, '/') = '\0';
		snprintf(name, sizeof(name), "%s/counts/sentry-%ld.profraw", self, host_monotonic());
		int fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
		dup3(fd, COUNTS_FD, O_CLOEXEC);
		host_close(fd);
	}
	return __real_walls_enter_namespaces(message, culprit);
}

int __wrap_walls_arrange_descriptors(const int fds[BOOT_FD_COUNT], int *spare)
{
	int err = __real_walls_arrange_descriptors(fds, spare);
	host_call(fcntl, COUNTS_FD, F_SETFD, 0);
	return err;
}
