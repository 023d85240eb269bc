/* Obeys the commands on a job's socket. When the socket closes, nobody is left to wait for the job,
 * so it is killed. */
#include <unistd.h>

#include "fs/filesystems.h"
#include "net/tunnel.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "sentry/boot/job.h"
#include "sentry/files/files.h"
#include "sentry/inspect/inspect.h"

static void signal_foreground(const struct process *process, int signo)
{
	int32_t pgid = process->group->pgid;
	uint64_t device;
	/* A stopped command is continued even if it has left another group in the foreground. */
	if (signo != SIGCONT)
		tty_of_session(process->group->session->sid, &device, &pgid);
	caller_ops->signal_group(pgid, signo);
}

static void kill_session(const struct process *leader)
{
	const struct session *session = leader->group->session;
	for (struct process *process = process_after(0); process; process = process_after(process->pid))
		if (!process->inert && process->group && process->group->session == session)
			signal_from_outside(process, SIGKILL);
}

static void measure(const struct job *job, int socket)
{
	struct container *container = job->container;
	struct control_report report = {
		.kind = REPORT_USAGE,
		.usage = { .cpu_time = (uint64_t)container_cpu_time(container),
			   .memory = job->is_first ? charge_used() : container_memory(container),
			   .memory_limit = container->memory_limit ?: charge_limit(),
			   .tasks = container->tasks,
			   .task_limit = container->task_limit },
	};
	job_add_figures(job, &report);
	report.events.disk = disk_quota.used * PAGE_BYTES;
	report.events.disk_limit = disk_quota.limit * PAGE_BYTES;
	report_send(socket, &report);
}

static void send_stats(int socket)
{
	struct control_report report = { .kind = REPORT_STATS, .text = "" };
	report.stats = stats_read();
	report_send(socket, &report);
}

static void change_limits(struct job *job, const struct control_command *command)
{
	if (command->memory_limit && job->is_first)
		charge_set_limit(command->memory_limit);
	else if (command->memory_limit)
		job->container->memory_limit = command->memory_limit;
	if (command->max_tasks)
		job->container->task_limit = command->max_tasks;
}

static void obey(struct job *job, const struct control_command *command, struct descriptors *fds)
{
	struct process *process = job->command.process;
	struct tty_size size = { command->rows, command->columns, command->width, command->height };
	switch (command->kind) {
	case COMMAND_SIGNAL:
		if (process)
			signal_from_outside(process, command->signo);
		break;
	case COMMAND_SIGNAL_GROUP:
		if (process)
			signal_foreground(process, command->signo);
		break;
	case COMMAND_KILL_SESSION:
		if (process)
			kill_session(process);
		break;
	case COMMAND_SIGNAL_ALL:
		container_signal(job->container, command->signo);
		break;
	case COMMAND_RESIZE:
		if (job->console)
			tty_resize(job->console, &size);
		break;
	case COMMAND_START:
		boot_network_late(command, fds);
		command_release(&job->command);
		break;
	case COMMAND_SPAWN:
		job_spawn(job, fds);
		break;
	case COMMAND_MEASURE:
		measure(job, fds->of[BOOT_FD_CONTROL]);
		break;
	case COMMAND_STATS:
		send_stats(fds->of[BOOT_FD_CONTROL]);
		break;
	case COMMAND_INSPECT:
		inspect_serve(job->container, fds->of[BOOT_FD_CONTROL]);
		fds->of[BOOT_FD_CONTROL] = -1;
		break;
	case COMMAND_LIMIT:
		change_limits(job, command);
		break;
	case COMMAND_FILES:
		files_serve(job->container->fs, fds->of[BOOT_FD_CONTROL]);
		fds->of[BOOT_FD_CONTROL] = -1;
		break;
	case COMMAND_CHANGES:
		boot_send_changes(command, fds);
		break;
	case COMMAND_LIMIT_DISK:
		disk_quota.limit = page_up(command->disk_limit) >> PAGE_BITS;
		break;
	case COMMAND_WATCH_CHANGES:
		job_watch_changes();
		break;
	case COMMAND_EGRESS:
		boot_egress(fds);
		break;
	case COMMAND_CHECKPOINT:
		job_checkpoint(job, fds);
		break;
	case COMMAND_FORWARD_PORTS:
		boot_forward_ports(fds);
		break;
	case COMMAND_TUNNEL:
		if (tunnel_to_listener(fds->of[BOOT_FD_CONTROL], 0, NULL, command->port) == 0)
			fds->of[BOOT_FD_CONTROL] = -1;
		break;
	default:
		break;
	}
}

static void abandon(struct job *job)
{
	if (job->is_first) {
		platform_shutdown();
		_exit(EXIT_KORDON_FAILED);
	}
	const struct boot_settings *settings = &job->boot.message.settings;
	if (!job->command.process || settings->is_detached)
		return;
	if (!settings->is_container)
		kill_session(job->command.process);
	process_kill(job->command.process, SIGKILL);
}

static void socket_ready(struct host_watch *watch, UNUSED uint32_t events)
{
	struct job *job = container_of(watch, struct job, watch);
	for (;;) {
		struct control_command command;
		struct descriptors fds;
		int err = command_receive(watch->fd, &command, &fds);
		if (err == 0)
			obey(job, &command, &fds);
		descriptors_close(&fds);
		if (err == 0 || err == -EMFILE)
			continue;
		if (err != -EAGAIN)
			abandon(job);
		return;
	}
}

int job_listen(struct job *job)
{
	job->watch.ready = socket_ready;
	return host_watch_start(&job->watch, job->fds.of[BOOT_FD_CONTROL], POLLIN);
}
