/* Plans an OCI Process: its command, user, capabilities and resource limits. */
#include <stdlib.h>

#include "cli/budget.h"
#include "cli/logger.h"
#include "cli/oci/bundle.h"
#include "cli/users.h"

#define DEFAULT_UMASK 022
#define HIGHEST_OOM_SCORE 1000

#define NAMED(constant) [constant] = #constant

static const char *const capabilities[] = {
	NAMED(CAP_CHOWN),
	NAMED(CAP_DAC_OVERRIDE),
	NAMED(CAP_DAC_READ_SEARCH),
	NAMED(CAP_FOWNER),
	NAMED(CAP_FSETID),
	NAMED(CAP_KILL),
	NAMED(CAP_SETGID),
	NAMED(CAP_SETUID),
	NAMED(CAP_SETPCAP),
	NAMED(CAP_LINUX_IMMUTABLE),
	NAMED(CAP_NET_BIND_SERVICE),
	NAMED(CAP_NET_BROADCAST),
	NAMED(CAP_NET_ADMIN),
	NAMED(CAP_NET_RAW),
	NAMED(CAP_IPC_LOCK),
	NAMED(CAP_IPC_OWNER),
	NAMED(CAP_SYS_MODULE),
	NAMED(CAP_SYS_RAWIO),
	NAMED(CAP_SYS_CHROOT),
	NAMED(CAP_SYS_PTRACE),
	NAMED(CAP_SYS_PACCT),
	NAMED(CAP_SYS_ADMIN),
	NAMED(CAP_SYS_BOOT),
	NAMED(CAP_SYS_NICE),
	NAMED(CAP_SYS_RESOURCE),
	NAMED(CAP_SYS_TIME),
	NAMED(CAP_SYS_TTY_CONFIG),
	NAMED(CAP_MKNOD),
	NAMED(CAP_LEASE),
	NAMED(CAP_AUDIT_WRITE),
	NAMED(CAP_AUDIT_CONTROL),
	NAMED(CAP_SETFCAP),
	NAMED(CAP_MAC_OVERRIDE),
	NAMED(CAP_MAC_ADMIN),
	NAMED(CAP_SYSLOG),
	NAMED(CAP_WAKE_ALARM),
	NAMED(CAP_BLOCK_SUSPEND),
	NAMED(CAP_AUDIT_READ),
	NAMED(CAP_PERFMON),
	NAMED(CAP_BPF),
	NAMED(CAP_CHECKPOINT_RESTORE),
};

static const char *const resources[RLIM_NLIMITS] = {
	NAMED(RLIMIT_CPU),	NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_DATA),   NAMED(RLIMIT_STACK),
	NAMED(RLIMIT_CORE),	NAMED(RLIMIT_RSS),   NAMED(RLIMIT_NPROC),  NAMED(RLIMIT_NOFILE),
	NAMED(RLIMIT_MEMLOCK),	NAMED(RLIMIT_AS),    NAMED(RLIMIT_LOCKS),  NAMED(RLIMIT_SIGPENDING),
	NAMED(RLIMIT_MSGQUEUE), NAMED(RLIMIT_NICE),  NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME),
};

struct strings known_capabilities(void)
{
	return strings_of(capabilities, ARRAY_SIZE(capabilities));
}

/* The specification has unknown names passed over with a warning. */
static uint64_t capability_set(struct field list)
{
	uint64_t set = 0;
	for_each_item(item, list) {
		const char *name = field_string(item, "");
		size_t number = 0;
		while (number < ARRAY_SIZE(capabilities) && strcmp(capabilities[number], name) != 0)
			number++;
		if (number < ARRAY_SIZE(capabilities))
			set |= (uint64_t)1 << number;
		else
			logger_printf("warning", "ignoring the unknown capability %s", name);
	}
	return set;
}

static struct capability_sets plan_capabilities(struct field given)
{
	struct capability_sets sets = {
		.effective = capability_set(field_of(given, "effective")),
		.permitted = capability_set(field_of(given, "permitted")),
		.inheritable = capability_set(field_of(given, "inheritable")),
		.bounding = capability_set(field_of(given, "bounding")),
		.ambient = capability_set(field_of(given, "ambient")),
	};
	sets.effective &= sets.permitted;
	sets.ambient &= sets.permitted & sets.inheritable;
	return sets;
}

static void plan_rlimits(struct field list, struct limit limits[RLIM_NLIMITS])
{
	budget_default_rlimits(limits);
	for_each_item(item, list) {
		size_t resource = field_choice(field_of(item, "type"), resources, ARRAY_SIZE(resources));
		struct limit limit = { field_unsigned(field_of(item, "soft"), RLIM_INFINITY),
				       field_unsigned(field_of(item, "hard"), RLIM_INFINITY) };
		if (limit.soft > limit.hard)
			field_fault(item, "has a soft limit above its hard one");
		if (resource == RLIMIT_NOFILE)
			limit = (struct limit){ min(limit.soft, (uint64_t)NR_OPEN_MAX),
						min(limit.hard, (uint64_t)NR_OPEN_MAX) };
		limits[resource] = limit;
	}
}

static void plan_user(struct field user, struct boot_message *message)
{
	struct field umask = field_of(user, "umask");
	message->settings.uid = field_id(field_of(user, "uid"));
	message->settings.gid = field_id(field_of(user, "gid"));
	message->settings.umask = umask.value ? (uint32_t)field_unsigned(umask, ACCESSPERMS) : DEFAULT_UMASK;
	for_each_item(group, field_of(user, "additionalGids"))
		APPEND(message->groups, message->group_count) = field_id(group);
	sort_ids(message->groups, message->group_count);
}

/* A later setting of a name replaces an earlier one, as it does under runc. */
static void set_variable(struct strings *environment, const char *setting)
{
	size_t length = strcspn(setting, "=") + 1;
	for (uint32_t i = 0; i < environment->count; i++) {
		if (strncmp(environment->items[i], setting, length) == 0) {
			environment->items[i] = setting;
			return;
		}
	}
	strings_add(environment, setting);
}

static void plan_environment(struct field list, const char *rootfs, struct boot_message *message)
{
	bool has_home = false;
	for_each_item(item, list) {
		const char *setting = field_string(field_required(item), "");
		if (setting[0] == '=' || !strchr(setting, '='))
			field_fault(item, "must be NAME=VALUE");
		has_home |= starts_with(setting, "HOME=") && setting[strlen("HOME=")];
		set_variable(&message->envp, setting);
	}
	if (!has_home)
		set_variable(&message->envp, format_string("HOME=%s", user_home(rootfs, message->settings.uid) ?: "/"));
}

void plan_process(struct field process, const char *rootfs, struct boot_message *message)
{
	struct boot_settings *settings = &message->settings;
	message->argv = field_strings(field_of(process, "args"));
	if (message->argv.count == 0)
		field_fault(field_of(process, "args"), "must name a command");
	message->workdir = field_absolute_path(field_of(process, "cwd"));
	plan_user(field_of(process, "user"), message);
	plan_environment(field_of(process, "env"), rootfs, message);
	plan_rlimits(field_of(process, "rlimits"), settings->limits);
	settings->is_container = true;
	settings->capabilities = plan_capabilities(field_of(process, "capabilities"));
	settings->no_new_privs = field_bool(field_of(process, "noNewPrivileges"));
	settings->oom_score_adj =
		(int32_t)field_signed(field_of(process, "oomScoreAdj"), -HIGHEST_OOM_SCORE, HIGHEST_OOM_SCORE);
}
