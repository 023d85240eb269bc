/* The namespaces that a task is in, and how it comes to be in others. Its user namespace is part of
 * its credentials, and its mount namespace part of its fs_context. None of this reaches the host. */
#pragma once

#include <linux/sched.h>

#include "sentry/system.h"
#include "sentry/task.h"

#define NAMESPACE_FLAGS (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID)

struct namespace_type {
	const char *name;
	uint32_t flag; /* CLONE_NEW* */
};
extern const struct namespace_type namespace_types[NAMESPACE_KINDS];

struct uts_namespace {
	struct namespace_base base;
	char hostname[SYSTEM_NAME_SIZE], domainname[SYSTEM_NAME_SIZE];
};

/* Borrowed; NULL for the first of its kind. The task must not have exited. */
struct namespace_base *namespace_of(const struct task *task, enum namespace_kind kind);

void namespaces_inherit(struct task *child, const struct task *parent);
void namespaces_release(struct task *task);

/* Each changes all that `flags` name, or nothing. A pid namespace is the one for the task's children,
 * or, if the task is not published yet, for itself too. */

/* Gives it new namespaces, if its credentials allow that. */
MUST_USE int namespaces_unshare(struct task *task, uint64_t flags);
/* The same, whatever its credentials. Not for CLONE_NEWUSER. */
MUST_USE int namespaces_create(struct task *task, uint64_t flags);
/* Moves it to `wanted`, by kind, if its credentials allow that. */
MUST_USE int namespaces_enter(struct task *task, struct namespace_base *const wanted[NAMESPACE_KINDS], uint64_t flags);

/* Each is SYSTEM_NAME_SIZE bytes. */
char *hostname_of(const struct task *task);
char *domainname_of(const struct task *task);

static inline struct user_namespace *namespace_owner(const struct namespace_base *base)
{
	return base ? base->owner : NULL;
}

/* Whether the task has a capability over its own namespace of this kind. */
static inline bool task_capable_in_own(const struct task *task, enum namespace_kind kind, int capability)
{
	return cred_capable_in(task->caller.cred, namespace_owner(namespace_of(task, kind)), capability);
}

/* users.c */

/* The credentials with which `task` would start a user namespace of its own. */
MUST_USE int user_namespace_create(const struct task *task, struct cred **out);
/* `from`, with every capability in `users` and none outside it. */
MUST_USE struct cred *cred_new_inside(const struct cred *from, struct user_namespace *users);

enum user_setting {
	SETTING_UID_MAP = ID_USER,
	SETTING_GID_MAP = ID_GROUP,
	SETTING_SETGROUPS,
};
/* Makes `file` one of the files in /proc/PID that set up `users`. */
MUST_USE int user_setting_open(struct file *file, struct user_namespace *users, enum user_setting setting);

/* nsfs.c: the files that stand for namespaces. */

void namespace_describe(const struct namespace_base *base, enum namespace_kind kind, struct text *out);
MUST_USE int namespace_open(struct namespace_base *base, enum namespace_kind kind, struct file **out);
/* False if it is another kind of file. `*base` is borrowed. */
bool namespace_of_file(const struct file *file, struct namespace_base **base, enum namespace_kind *kind);
