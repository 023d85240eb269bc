/* without FEATURE[,FEATURE...] CMD [ARG...]: runs a command as if the host lacked the features.
 *   namespaces  none can be created, as in a container
 *   mounts      namespaces can be created but not mounted in, as under some AppArmor policies
 *   landlock    the kernel does not have it */
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int refuse_clone(scmp_filter_ctx filter, unsigned long flag)
{
	return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
				SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag));
}

static int take_away(scmp_filter_ctx filter, const char *feature)
{
	if (strcmp(feature, "namespaces") == 0)
		return refuse_clone(filter, CLONE_NEWUSER) ?: refuse_clone(filter, CLONE_NEWNS)
			?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 0)
			?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
	if (strcmp(feature, "mounts") == 0)
		return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(mount), 0);
	if (strcmp(feature, "landlock") == 0)
		return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
	return -EINVAL;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(EXIT_FAILURE, "usage: without FEATURE[,FEATURE...] CMD [ARG...]");
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	/* Calls of other architectures are for the sandbox's own filters to judge. */
	if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) < 0)
		errx(EXIT_FAILURE, "cannot make a filter");
	for (const char *feature; (feature = strsep(&argv[1], ","));)
		if (take_away(filter, feature) < 0)
			errx(EXIT_FAILURE, "cannot take away '%s'", feature);
	if (seccomp_load(filter) < 0)
		errx(EXIT_FAILURE, "cannot load the filter");
	execvp(argv[2], argv + 2);
	err(EXIT_FAILURE, "%s", argv[2]);
}
