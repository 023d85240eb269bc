/* Loads a bundle, and plans what belongs to the container as a whole. */
#include "cli/oci/bundle.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/globals.h"
#include "cli/oci/hooks.h"
#include "cli/oci/namespaces.h"
#include "cli/oci/pod.h"
#include "cli/oci/resources.h"
#include "cli/snapshot/snapshot.h"

static const char *find_rootfs(const struct bundle *bundle)
{
	struct field path = field_required(field_of(field_required(field_of(bundle->config, "root")), "path"));
	const char *name = field_string(path, "");
	const char *found = realpath(format_string("%s/%s/", name[0] == '/' ? "" : bundle->folder, name), NULL);
	if (!found || !name[0])
		field_fault(path, "'%s' is not a folder that can be reached", name);
	return found;
}

static void refuse_what_is_lacking(const struct bundle *bundle)
{
	static const char *const lacking[] = { "intelRdt", "timeOffsets", "netDevices", "memoryPolicy" };
	static const char *const domains[] = { "LINUX" };
	for (size_t i = 0; i < ARRAY_SIZE(lacking); i++)
		field_refuse(field_of(bundle->platform, lacking[i]));
	struct field personality = field_of(bundle->platform, "personality");
	if (personality.value)
		field_choice(field_of(personality, "domain"), domains, ARRAY_SIZE(domains));
}

static void add_sysctl(struct boot_message *message, const char *name, const char *value)
{
	strings_add(&message->sysctls, name);
	strings_add(&message->sysctls, value);
}

static const char *system_name(struct field field, const char *fallback)
{
	const char *name = field_string(field, "");
	if (strlen(name) > HOST_NAME_MAX)
		field_fault(field, "is longer than %d bytes", HOST_NAME_MAX);
	return name[0] ? name : fallback;
}

static void plan_system(struct bundle *bundle)
{
	static char hosts_name[HOST_NAME_MAX + 1];
	struct boot_message *message = &bundle->message;
	must(gethostname(hosts_name, sizeof(hosts_name)), "find the host's name");
	message->hostname = system_name(field_of(bundle->config, "hostname"), hosts_name);
	const char *domain = system_name(field_of(bundle->config, "domainname"), NULL);
	if (domain)
		add_sysctl(message, "kernel.domainname", domain);

	struct field sysctl = field_of(bundle->platform, "sysctl");
	struct strings names = field_keys(sysctl);
	for (uint32_t i = 0; i < names.count; i++)
		add_sysctl(message, names.items[i], field_string(field_of(sysctl, names.items[i]), ""));
}

static void plan_policy(struct bundle *bundle)
{
	bundle->policy = policy_from_annotations(field_of(bundle->config, "annotations"));
	if (bundle->snapshot && bundle->snapshot->is_copy)
		policy_for_copy(&bundle->policy);
	if (!pod_sandbox_id(bundle))
		return;
	pod_check_policy(bundle);
	bundle->policy = (struct policy){ 0 };
}

static void plan_limits(struct bundle *bundle)
{
	struct boot_settings *settings = &bundle->message.settings;
	struct inner_limits limits = resources_inside(pod_resources(bundle));
	settings->memory_limit = limits.memory ?: budget_all_memory();
	settings->max_tasks = limits.tasks ?: NO_TASK_LIMIT;
	settings->cpus = limits.cpus;

	const struct limit_policy *asked = &bundle->policy.limits;
	settings->memory_limit = min(settings->memory_limit, page_down(asked->memory) ?: UINT64_MAX);
	settings->disk_limit = min(settings->memory_limit, asked->disk ?: UINT64_MAX);
	settings->max_tasks = min(settings->max_tasks, asked->pids ?: UINT32_MAX);
}

/* A copy has no engine, and cannot be in its original's cgroup or take the same veth. */
static void set_apart_from_original(struct bundle *bundle)
{
	json_object_object_del(bundle->config.value, "hooks");
	json_object_object_del(bundle->process.value, "terminal");
	if (bundle->platform.value)
		json_object_object_del(bundle->platform.value, "cgroupsPath");
	for_each_item(entry, field_of(bundle->platform, "namespaces"))
		if (is_listed(field_string(field_of(entry, "type"), ""), "network"))
			json_object_object_del(entry.value, "path");
}

void bundle_load(const char *folder, const struct snapshot *snapshot, struct bundle *bundle)
{
	*bundle = (struct bundle){ .folder = realpath(folder, NULL), .snapshot = snapshot };
	if (!bundle->folder)
		die("cannot find the bundle %s: %m", folder);
	bundle->config = field_load(format_string("%s/config.json", bundle->folder));
	bundle->config.file = "config.json";
	field_string(field_of(bundle->config, "ociVersion"), "");
	bundle->process = field_required(field_of(bundle->config, "process"));
	bundle->platform = field_of(bundle->config, "linux");
	bundle->rootfs = find_rootfs(bundle);
	if (snapshot && pod_sandbox_id(bundle))
		die("a pod's container cannot be restored alone");
	if (snapshot && snapshot->is_copy)
		set_apart_from_original(bundle);
	if (globals.pcap)
		die("--pcap is only for kordon do; capture on the container's veth instead");
	refuse_what_is_lacking(bundle);
	hooks_check(field_of(bundle->config, "hooks"));
	namespaces_check(bundle->platform);
	if (pod_sandbox_id(bundle))
		pod_check_member(bundle);

	struct boot_message *message = &bundle->message;
	message->settings.debug = globals.debug;
	message->settings.strace = globals.strace != NULL;
	message->strace_calls = globals.strace;
	message->settings.takes_members = pod_is_sandbox(bundle);
	message->settings.shares_pids = pod_sandbox_id(bundle) && namespaces_share_pids(bundle->platform);
	plan_process(bundle->process, bundle->rootfs, message);
	plan_policy(bundle);
	plan_system(bundle);
	plan_limits(bundle);
	plan_mounts(bundle);
	if (snapshot && snapshot->is_copy && message->nodes[0].is.kind == NODE_SHARED)
		die("copies of this container would share its root; create it with --overlay root");
	plan_seccomp(field_of(bundle->platform, "seccomp"), message);
}
