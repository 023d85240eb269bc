/* COMMAND_CHECKPOINT: freezes the sandbox, writes its image, and keeps it frozen until the cli has decided
 * whether it runs on. */
#include <stdio.h>

#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "platform/base/notes.h"
#include "platform/base/worker.h"
#include "sentry/boot/job.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/task/freeze.h"

static struct {
	const struct job *job; /* while one is under way */
	struct descriptors fds;
	struct host_watch hang_up;
} checkpoint;

static void reply(int socket, const char *failure)
{
	struct control_report report = { .kind = failure ? REPORT_FAILED : REPORT_SAVED };
	snprintf(report.text, sizeof(report.text), "%s", failure ?: "");
	report_send(socket, &report);
}

static void end(void)
{
	host_watch_stop(&checkpoint.hang_up);
	descriptors_close(&checkpoint.fds);
	checkpoint.job = NULL;
}

static void run_on(struct host_watch *watch UNUSED, uint32_t events UNUSED)
{
	tasks_thaw();
	end();
}

static const char *freeze_and_save(const struct job *job, int state_fd, int pages_fd)
{
	const char *failure = tasks_freeze();
	if (failure)
		return failure;
	struct snapshot_roots roots = { job->container, job->command.process, job->project };
	failure = snapshot_save(&roots, state_fd, pages_fd);
	notes_flush();
	checkpoint.hang_up.ready = run_on;
	if (!failure && host_watch_start(&checkpoint.hang_up, checkpoint.fds.of[BOOT_FD_CONTROL], POLLIN) < 0)
		failure = "the sentry is out of descriptors or memory";
	if (failure)
		tasks_thaw();
	return failure;
}

static void take_checkpoint(void *unused UNUSED)
{
	int *fds = checkpoint.fds.of;
	const char *failure = freeze_and_save(checkpoint.job, fds[BOOT_FD_STATE], fds[BOOT_FD_PAGES]);
	for (int slot = BOOT_FD_STATE; slot <= BOOT_FD_PAGES; slot++) {
		host_close(fds[slot]);
		fds[slot] = -1;
	}
	reply(fds[BOOT_FD_CONTROL], failure);
	if (failure)
		end();
}

/* A client's next command can overtake its hang-up. */
static void end_if_hung_up(void)
{
	struct pollfd control = { checkpoint.fds.of[BOOT_FD_CONTROL], POLLIN, 0 };
	bool is_saved = checkpoint.job && checkpoint.fds.of[BOOT_FD_STATE] < 0;
	if (is_saved && host_call(ppoll, &control, 1, &(struct timespec){ 0 }, NULL, 0) > 0)
		run_on(&checkpoint.hang_up, POLLIN);
}

void job_checkpoint(const struct job *job, struct descriptors *fds)
{
	end_if_hung_up();
	const char *failure = checkpoint.job				? "it is being saved already"
			      : !job->is_first				? "a pod's container cannot be saved alone"
			      : job->command.held			? "it has not been started"
			      : worker_start(take_checkpoint, NULL) < 0 ? "it is out of memory"
									: NULL;
	if (failure) {
		reply(fds->of[BOOT_FD_CONTROL], failure);
		return;
	}
	checkpoint.job = job;
	checkpoint.fds = *fds;
	*fds = descriptors_none();
}
