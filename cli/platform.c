/* Chooses the platform, and opens its device. Which is faster depends on the processor, its mitigations and any
 * hypervisor below, so `auto` goes by nothing but a measurement on this host: an empty file that lasts until a restart.
 */
#include "cli/platform.h"

#include <cpuid.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/globals.h"

#define CPUID_IN_VIRTUAL_MACHINE (1U << 31)
#define MARK_MODE 0644

/* NULL if this user has no folder for it. */
static const char *mark_path(void)
{
	const char *folder = getenv("XDG_RUNTIME_DIR");
	if (!folder || folder[0] != '/')
		folder = geteuid() == 0 ? "/run" : NULL;
	return folder ? format_string("%s/kordon-kvm-is-faster", folder) : NULL;
}

bool platform_remember(enum platform_kind fastest)
{
	const char *mark = mark_path();
	if (fastest != PLATFORM_KVM)
		return !mark || unlink(mark) == 0 || errno == ENOENT;
	int fd = mark ? open(mark, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, MARK_MODE) : -1;
	return fd >= 0 && close(fd) == 0;
}

static bool may_open(enum platform_kind kind)
{
	return access(platforms[kind].device, R_OK | W_OK) == 0;
}

enum platform_kind platform_choose(void)
{
	for (enum platform_kind kind = 0; kind < PLATFORM_KINDS; kind++)
		if (strcmp(globals.platform, platforms[kind].name) == 0)
			return kind;
	const char *mark = strcmp(globals.platform, "auto") == 0 ? mark_path() : NULL;
	return mark && access(mark, F_OK) == 0 && may_open(PLATFORM_KVM) ? PLATFORM_KVM : PLATFORM_TRAP;
}

static bool in_virtual_machine(void)
{
	unsigned eax, ebx, ecx, edx;
	return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_IN_VIRTUAL_MACHINE);
}

const char *platform_explain_choice(void)
{
	if (strcmp(globals.platform, "auto") != 0)
		return "--platform says so";
	if (platform_choose() == PLATFORM_KVM)
		return "kordon doctor --bench found it faster here";
	if (!may_open(PLATFORM_KVM))
		return "/dev/kvm cannot be opened";
	if (access("/sys/module/kvm_pvm", F_OK) == 0)
		return "KVM is paravirtual here";
	return in_virtual_machine() ? "KVM is nested here, and has not been measured to be faster"
				    : "KVM has not been measured to be faster; try kordon doctor --bench";
}

int platform_prepare(struct boot_settings *settings)
{
	settings->platform = platform_choose();
	const struct platform_info *platform = &platforms[settings->platform];
	int device = platform->device ? open(platform->device, O_RDWR | O_CLOEXEC) : -1;
	if (platform->device && device < 0)
		die("cannot open %s: %m; %suse --platform trap", platform->device,
		    errno == EACCES ? "join the group that owns it, or " : "");
	return device;
}
