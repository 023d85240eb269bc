/* Refers to namespaces of any kind in an image, and saves the two kinds that hold next to nothing. */
#include "sentry/saved.h"
#include "sentry/ns/ns.h"

static const struct saved_member uts_members[] = {
	SAVED_TEXT("hostname", struct uts_namespace, hostname),
	SAVED_TEXT("domainname", struct uts_namespace, domainname),
	{ 0 },
};

static void save_uts(void *uts)
{
	save_namespace_base(uts);
	save_members(uts_members, uts);
}

static void *create_uts(const struct record *record)
{
	struct uts_namespace *uts = load_namespace_base(record, sizeof(*uts), NAMESPACE_UTS);
	load_members(record, uts_members, uts);
	return uts;
}

SAVED_TYPE(saved_uts, .name = "uts-namespace", .save = save_uts, .create = create_uts, .release = namespace_unref);

static void save_cgroup(void *base)
{
	save_namespace_base(base);
}

static void *create_cgroup(const struct record *record)
{
	return load_namespace_base(record, sizeof(struct namespace_base), NAMESPACE_CGROUP);
}

SAVED_TYPE(saved_cgroup, .name = "cgroup-namespace", .save = save_cgroup, .create = create_cgroup,
	   .release = namespace_unref);

static const struct saved_type *const types[NAMESPACE_KINDS] = {
	[NAMESPACE_USER] = &saved_user_namespace, [NAMESPACE_MOUNT] = &saved_mount_namespace,
	[NAMESPACE_PID] = &saved_pid_namespace,	  [NAMESPACE_UTS] = &saved_uts,
	[NAMESPACE_IPC] = &saved_ipc_namespace,	  [NAMESPACE_CGROUP] = &saved_cgroup,
};

void save_namespace(const struct namespace_base *base, enum namespace_kind kind)
{
	save_link(types[kind]->name, types[kind], base);
}

struct namespace_base *load_namespace(const struct record *record, enum namespace_kind kind)
{
	return namespace_ref(load_optional(record, types[kind]->name, types[kind]->name));
}
