/* Turns a policy into a boot message. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/environment.h"
#include "cli/globals.h"
#include "cli/image/image.h"
#include "cli/paths.h"
#include "cli/policy/policy.h"
#include "cli/view.h"
#include "cli/warden/secret_plan.h"

#define ROOTFS_HOSTNAME "kordon"

#define CAP(name) ((uint64_t)1 << CAP_##name)
/* The set that Docker gives a container. */
#define GUEST_CAPS                                                                                              \
	(CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(FSETID) | CAP(FOWNER) | CAP(MKNOD) | CAP(NET_RAW) | CAP(SETGID) | \
	 CAP(SETUID) | CAP(SETFCAP) | CAP(SETPCAP) | CAP(NET_BIND_SERVICE) | CAP(SYS_CHROOT) | CAP(KILL) |      \
	 CAP(AUDIT_WRITE))

static const char *resolve_rootfs(const char *name)
{
	const char *path = realpath(format_string("%s/", name), NULL);
	if (!path || !name[0])
		die("--rootfs %s: %s; give a folder that holds a root file system", name,
		    strerror(path ? ENOENT : errno));
	return path;
}

/* With the host's /etc it is the host's name, which the host's own files resolve. */
static const char *guest_hostname(const struct view_request *view)
{
	static char name[HOST_NAME_MAX + 1];
	return view->rootfs || gethostname(name, sizeof(name)) < 0 ? ROOTFS_HOSTNAME : name;
}

static void plan_user(const char *user, struct view_request *view, struct boot_message *message)
{
	const char *spec = user ?: view->rootfs ? "0" : NULL;
	view->caller = user_of_caller();
	view->guest = spec ? user_find(view->rootfs ?: "/", spec) : view->caller;
	message->settings.uid = view->guest.uid;
	message->settings.gid = view->guest.gid;
	uint64_t held = view->guest.uid == 0 ? GUEST_CAPS : 0;
	message->settings.capabilities =
		(struct capability_sets){ .effective = held, .permitted = held, .bounding = GUEST_CAPS };
	message->groups = view->guest.groups;
	message->group_count = view->guest.group_count;
	message->settings.umask = umask(0);
	umask(message->settings.umask);
}

static void set_variables(struct strings *environment, struct strings variables)
{
	for (uint32_t i = 0; i < variables.count; i++)
		environment_set(environment, variables.items[i]);
}

static void plan_global_flags(struct boot_message *message)
{
	message->settings.host_network = is_listed(globals.network, "host");
	message->settings.debug = globals.debug;
	message->settings.strace = globals.strace != NULL;
	message->strace_calls = globals.strace;
}

void policy_plan(const struct policy *policy, struct strings command, struct boot_message *message)
{
	if (policy->image && policy->rootfs)
		die("--image and --rootfs each give a root; choose one");
	struct image image = policy->image ? image_open(policy->image) : (struct image){ 0 };
	message->argv = command.count ? command : image.command;
	plan_global_flags(message);
	message->settings.wants_tallies = isatty(STDERR_FILENO) || policy->report || policy->audit;
	budget_apply(&policy->limits, &message->settings);
	if (policy->volumes.count)
		message->settings.host_watches = budget_host_watches();

	struct view_request view = { .volumes = policy->volumes, .rules = policy->rules };
	view.rootfs = policy->rootfs ? resolve_rootfs(policy->rootfs) : image.root;
	message->hostname = guest_hostname(&view);
	plan_user(policy->user ?: image.user, &view, message);
	environment_defaults(&message->envp, &view.guest, view.rootfs != NULL);
	set_variables(&message->envp, image.environment);
	set_variables(&message->envp, policy->environment);
	if (!view_build(&view, message) && isatty(STDERR_FILENO))
		say("the current folder is left out, since it is hidden or above home; --show . brings it in");
	const char *workdir = policy->workdir ?: image_workdir(&image, !command.count);
	if (workdir) {
		message->workdir = path_from(message->workdir, workdir);
		message->settings.create_workdir = true;
	}
	secrets_plan_sandbox(&policy->egress, message);
}
