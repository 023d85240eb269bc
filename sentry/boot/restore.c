/* Starts the first job from an image. The boot message still says all that the sandbox may have of the host. */
#include "fs/saved.h"
#include "platform/base/alloc.h"
#include "platform/base/worker.h"
#include "sentry/boot/job.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/task/freeze.h"

static void refuse(const char *cause)
{
	boot_fail("cannot restore: %s", cause);
}

void boot_open_image(void)
{
	snapshot_open(BOOT_FD_STATE, BOOT_FD_PAGES, refuse);
}

static void give_trees(const struct boot_message *message, int *tree_fds, struct fs_surroundings *given)
{
	static const int uses[] = {
		[NODE_COW] = TREE_COPY_ON_WRITE, [NODE_READ_ONLY] = TREE_READ_ONLY, [NODE_SHARED] = TREE_SHARED
	};
	given->trees = load_allocated(kalloc_array(message->node_count, sizeof(*given->trees)));
	for (uint32_t i = 0; i < message->node_count; i++)
		if (node_is_tree(&message->nodes[i]))
			given->trees[given->tree_count++] = (struct given_tree){ layout_take_tree(message, i, tree_fds),
										 uses[message->nodes[i].is.kind] };
}

static void give_streams(struct job *job, struct fs_surroundings *given)
{
	const struct boot_settings *settings = &job->boot.message.settings;
	for (int i = 0; i < STANDARD_STREAMS; i++) {
		uint32_t kind = settings->streams[i].kind;
		given->streams[i] = (struct given_stream){
			.fd = kind == STREAM_HOST ? job_take_descriptor(job, BOOT_FD_STREAMS + i) : -1,
			.flags = settings->streams[i].flags,
			.is_console = kind == STREAM_CONSOLE,
		};
	}
	given->console_fd = settings->has_console ? job_take_descriptor(job, BOOT_FD_CONSOLE) : -1;
	given->console_settings = settings->console_settings;
	given->console_size = settings->console_size;
}

static void set_going(void *argument)
{
	struct job *job = argument;
	if (job->boot.message.settings.holds_restored)
		tasks_hold_for_good();
	boot_check(tasks_resume() ?: job_listen(job), "start the restored processes");
	job->command.started(&job->command, 0);
	if (!job->command.held)
		tasks_thaw();
}

static void adopt_command(struct job *job, struct process *process)
{
	command_adopt(&job->command, process);
	/* It ran on pipes, and has a terminal now. */
	int32_t sid = process->group->session->sid, foreground;
	uint64_t device;
	if (job->console && !tty_of_session(sid, &device, &foreground))
		tty_give_to_session(job->console, sid, process->group->pgid);
}

int job_restore(struct job *job, int *tree_fds)
{
	const struct boot_message *message = &job->boot.message;
	struct fs_surroundings given = { 0 };
	give_trees(message, tree_fds, &given);
	give_streams(job, &given);
	saved_fs_begin(&given);
	struct snapshot_roots roots = snapshot_load(message->settings.is_copy);
	job->console = saved_fs_end();
	kfree(given.trees);

	job->container = roots.container;
	job->container->task_limit = message->settings.max_tasks;
	job->project = roots.project;
	job->command.is_restored = true;
	if (message->settings.tells_of_changes)
		job_watch_changes();
	if (roots.command)
		adopt_command(job, roots.command);
	return worker_start(set_going, job);
}
