/* The one space of numbers that tasks, process groups and sessions share, and membership of the
 * last two. A number is free only when none of the three has it. */
#pragma once

#include "sentry/task.h"

#define FIRST_PID 1
/* Where numbering starts again after TASK_ID_LIMIT, as on Linux. */
#define FIRST_REUSED_ID 300

static inline int32_t id_after(int32_t id)
{
	return id + 1 < TASK_ID_LIMIT ? id + 1 : FIRST_REUSED_ID;
}

/* Whether the container's limit and the RLIMIT_NPROC of `parent` leave room for one more task. */
bool ids_have_room(const struct task *parent);
/* Puts a task that is not published yet, and its process if that is new, in the pid namespace that it has
 * for its children. Nothing may sleep between this and task_list(). */
MUST_USE int task_reserve_numbers(struct task *task);
/* Numbers the task and lets task_find() see it. The table holds a reference until task_unlist(). */
void task_list(struct task *task);
void task_unlist(struct task *task);
/* The task takes the number and the place of its process's leader, which has exited. */
void task_replace_leader(struct task *task);

void process_group_unref(struct process_group *group);
DEFINE_AUTO(process_group, process_group_unref)
/* It keeps its reference to the group, but a group without members cannot be found or joined. */
void process_leave_group(struct process *process);
/* Leaves its present group, if it has one. */
void process_join_group(struct process *process, struct process_group *group);
/* Moves the process to the group that has its own number, which is made if need be. */
MUST_USE int process_lead_group(struct process *process);
/* The same, in a new session. */
MUST_USE int process_lead_session(struct process *process);
/* That in two steps, of which only the first can fail. It gives the session's first group. */
MUST_USE struct process_group *session_new_unnumbered(void);
void process_lead_new_session(struct process *process, struct process_group *group);

/* The steps of those, for a restore, which has the numbers. False means that the number is taken. */
void task_enter_list(struct task *task);
MUST_USE struct session *session_new(void);
void session_unref(struct session *session);
MUST_USE bool session_list_as(struct session *session, int32_t sid);
MUST_USE struct process_group *process_group_new(struct session *session);
MUST_USE bool process_group_list(struct process_group *group);

static inline bool process_leads_session(const struct process *process)
{
	return process->group->session->sid == process->pid;
}

/* For the many calls in which an id of 0 names the caller. */
static inline struct task *task_find_or_self(struct task *self, int32_t tid)
{
	return tid ? task_named(self, tid) : self;
}
