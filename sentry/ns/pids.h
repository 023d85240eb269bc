/* Pid namespaces. The sentry knows a task, a group or a session by its id, which is its number in the
 * first namespace. In each namespace from there down to its own it has one more number, which is
 * used only to and from guests. */
#pragma once

#include "platform/base/namespace.h"
#include "platform/base/tree.h"
#include "platform/base/wait.h"

struct pid_aliases;
struct process;

struct pid_namespace {
	struct namespace_base base;
	struct pid_namespace *parent; /* owns a reference */
	uint32_t depth; /* 1 for a child of the first */
	struct tree numbers;
	int32_t last_number;
	struct process *init; /* NULL until it has one, and after that has ended */
	bool closed; /* its init is ending, so no task may join */
	uint32_t living; /* processes that have not ended, here and below */
	struct waitq thinned; /* woken when one ends */
};

MUST_USE struct pid_namespace *pid_namespace_new(struct pid_namespace *parent, struct user_namespace *owner);
bool pid_namespace_is_within(const struct pid_namespace *pids, const struct pid_namespace *outer);
/* Whether it or one around it is closed. */
bool pids_are_closed(const struct pid_namespace *pids);

/* Room for the numbers of one id, to be freed with kfree() or given to pid_aliases_assign(). */
MUST_USE struct pid_aliases *pid_aliases_new(const struct pid_namespace *pids);
void pid_aliases_assign(struct pid_aliases *aliases, struct pid_namespace *pids, int32_t id);
bool pid_aliases_exist(int32_t id);
/* Frees the numbers of an id that is no longer in use. */
void pid_aliases_drop(int32_t id);

/* None of these takes the first namespace. They give 0 if there is no such number or id. */
int32_t pid_namespace_number(const struct pid_namespace *pids, int32_t id);
int32_t pid_namespace_id(const struct pid_namespace *pids, int32_t number);
int32_t pid_namespace_number_after(const struct pid_namespace *pids, int32_t number);

static inline int32_t pid_number_in(const struct pid_namespace *pids, int32_t id)
{
	return likely(!pids) ? id : pid_namespace_number(pids, id);
}

static inline int32_t pid_id_in(const struct pid_namespace *pids, int32_t number)
{
	return likely(!pids) ? number : pid_namespace_id(pids, number);
}

/* For a process in any namespace but the first. */
void pids_process_started(struct process *process);
void pids_process_ended(struct process *process);
/* Its init is about to end: kills all other processes in it, and sleeps until they have ended. */
void pid_namespace_close(struct pid_namespace *pids);
