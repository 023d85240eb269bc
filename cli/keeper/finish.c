/* Ends a sandbox, whatever the reason, and leaves what the user asked for: the patch, the kept changes, the report
 * and the end of the audit log. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/keeper/parts.h"
#include "cli/limits.h"
#include "cli/logger.h"
#include "cli/named/record.h"
#include "cli/outfile.h"
#include "cli/reports.h"
#include "cli/review/changes.h"
#include "cli/snapshot/snapshot.h"
#include "cli/warden/client.h"
#include "platform/base/host.h"

static struct outfile patch;
static int exit_file = -1, sentrys_status;

static bool wants_changed_paths(void)
{
	const struct policy *policy = &keeper.plan.policy;
	return policy->diff || policy->report || policy->audit;
}

void finish_prepare(void)
{
	const struct policy *policy = &keeper.plan.policy;
	struct boot_settings *settings = &keeper.plan.message->settings;
	ending_open_report(policy->report);
	if (policy->diff)
		patch = outfile_open("--diff", policy->diff);
	keeper.ending.has_own_root = policy->rootfs || policy->image;
	settings->outlives_command =
		wants_changed_paths() || keeper_keeps_changes() || policy->on_violation == VIOLATION_SNAPSHOT;
	settings->tells_of_changes = keeper_keeps_changes();
	settings->wants_tallies |= keeper_keeps_changes() || policy->report || policy->audit;
	if (!keeper.plan.state || keeper.plan.is_visit)
		return;
	/* A `wait` for an earlier run may have that run's file open. */
	int folder = keeper.plan.state->folder;
	unlinkat(folder, STATE_EXIT, 0);
	exit_file =
		must(openat(folder, STATE_EXIT, O_WRONLY | O_CREAT | O_CLOEXEC, STATE_FILE_MODE), "write the state");
}

/* A run whose results are missing has not succeeded, whatever its command says. */
void keeper_fail(const char *line)
{
	struct ending *ending = &keeper.ending;
	ending->detail = ending->detail ? format_string("%s; %s", ending->detail, line) : line;
	if (ending->reason == REASON_NONE || ending->reason == REASON_EXITED) {
		ending->reason = REASON_ERROR;
		ending->exit_code = EXIT_KORDON_FAILED;
	}
}

static void note_failure(const char *what, const char *cause)
{
	if (cause)
		keeper_fail(format_string("cannot %s: %s", what, cause));
}

/* So that the changes hold still. */
static void kill_guests(void)
{
	if (keeper.command_has_ended)
		return;
	keeper_send(COMMAND_SIGNAL_ALL, SIGKILL);
	sandbox_signal(&keeper.sandbox, SIGCONT);
}

/* Returns a file that holds the changes to the current folder, or -1. */
static int collect_project(void)
{
	int fd = must(memfd_create("kordon-changes", MFD_CLOEXEC), "collect the changes");
	const char *failure = changes_collect(keeper.sandbox.control, keeper.plan.message,
					      patch.path ? CHANGES_PROJECT : CHANGES_NAMES, fd);
	note_failure("collect the changes", failure);
	if (!failure)
		return fd;
	close(fd);
	return -1;
}

static void write_patch(int changes)
{
	int fd = outfile_begin(&patch);
	const char *failure = fd < 0 ? NULL : changes_write_patch(changes, fd);
	if (fd < 0 || !outfile_finish(&patch, !failure))
		failure = failure ?: strerror(errno);
	note_failure(format_string("write --diff %s", patch.path), failure);
}

const char *finish_keep(void)
{
	saver_cancel();
	kill_guests();
	const char *failure = keeper.has_saved_last ? NULL : saver_save();
	keeper.has_saved_last = true;
	return failure;
}

/* The host takes a while to free a sandbox. That concerns the caller only if it held files of a shared tree, or
 * is in a cgroup that is about to be removed. */
static bool may_leave_it_dying(void)
{
	const struct boot_message *message = keeper.plan.message;
	return keeper.is_loaded && !keeper.has_lost_sentry && !message->settings.is_container &&
	       !boot_shares_a_tree(message) && orphans_are_reaped();
}

static void deal_with_violation(void)
{
	const struct keeper_plan *plan = &keeper.plan;
	struct ending *ending = &keeper.ending;
	const char *sequel = "--on-violation log lets it go on";
	if (plan->policy.on_violation == VIOLATION_SNAPSHOT) {
		saver_cancel();
		sandbox_signal(&keeper.sandbox, SIGCONT);
		sequel = snapshot_for_violation(keeper.sandbox.control, plan->state ? plan->state->id : NULL,
						keeper.record, plan->policy.limits.memory);
	}
	ending->detail = format_string("killed for a violation, since %s was denied; %s",
				       ending->denied_count ? ending->denied[0].target : "something", sequel);
}

void keeper_stop(void)
{
	static bool has_begun;
	bool can_collect = !has_begun && keeper.is_loaded && !keeper.has_lost_sentry;
	has_begun = true;
	if (!keeper.sandbox.pid)
		return;
	if (can_collect && keeper.ending.reason == REASON_VIOLATION)
		deal_with_violation();
	if (can_collect && keeper.plan.message->settings.outlives_command)
		kill_guests();
	/* Nobody wants its figures, or it is stopped and could not exit by itself. */
	if ((keeper.is_being_deleted && !wants_changed_paths()) ||
	    (keeper.status == STATUS_PAUSED && !keeper.plan.message->settings.outlives_command))
		sandbox_signal(&keeper.sandbox, SIGKILL);
	limits_halt(&keeper.ending);
	saver_cancel();
	AUTO_CLOSE int changes = can_collect && wants_changed_paths() ? collect_project() : -1;
	if (can_collect && keeper_keeps_changes() && !keeper.is_being_deleted)
		note_failure("keep the latest changes", finish_keep());

	bool has_exited = limits_before_kill();
	sandbox_signal(&keeper.sandbox, SIGKILL);
	if (has_exited || !may_leave_it_dying())
		sentrys_status = sandbox_wait(&keeper.sandbox);
	keeper.sandbox.pid = 0;
	limits_finish(&keeper.ending);
	if (changes >= 0)
		keeper.ending.changed = changes_paths(changes);
	if (changes >= 0 && patch.path)
		write_patch(changes);
}

/* An engine takes a container whose sentry a signal has ended for one that was killed, as by its cgroup. */
static void explain_silence(int status)
{
	const char *line = NULL;
	if (keeper.plan.message->settings.is_container && keeper.is_loaded && WIFSIGNALED(status))
		keeper_end_by_signal(SIGKILL);
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
		line = "the sentry made a host call that its filter forbids; --debug names it";
	else if (WIFSIGNALED(status))
		line = format_string("the sentry was killed: %s", strsignal(WTERMSIG(status)));
	else if (!logger_showed_lines())
		line = format_string("the sentry failed with status %d; see its log", WEXITSTATUS(status));
	keeper_end(REASON_ERROR, EXIT_KORDON_FAILED, line);
}

static void leave_state(struct state *state)
{
	write_all(exit_file, &(uint8_t){ (uint8_t)keeper.ending.exit_code }, 1);
	if (keeper.is_being_deleted)
		return;
	if (keeper.plan.earlier_record && !keeper.is_loaded) {
		state->record.value = keeper.plan.earlier_record;
		if (!state_try_save(state))
			say("cannot put back the record in %s: %m", state->path);
	} else if (state_is_named(state) &&
		   (named_removes_itself(state) || (keeper.plan.is_fresh && !keeper.is_loaded))) {
		/* Otherwise a `delete` is waiting to do it. */
		if (state_try_lock(state))
			state_remove(state);
	} else if (keeper.is_loaded) {
		state_note_ending(state, &keeper.ending);
	}
}

const struct ending *keeper_conclude(void)
{
	static bool has_begun;
	if (has_begun || !keeper.plan.message)
		return &keeper.ending;
	has_begun = true;
	while (logger_relay(keeper.sandbox.log) > 0)
		;
	backlog_finish();
	if (keeper.ending.reason == REASON_NONE)
		explain_silence(sentrys_status);
	warden_finish(&keeper.ending);
	if (!ending_write_report(&keeper.ending))
		keeper.ending.exit_code = EXIT_KORDON_FAILED;
	if (keeper.plan.state && !keeper.plan.is_visit)
		leave_state(keeper.plan.state);
	return &keeper.ending;
}
