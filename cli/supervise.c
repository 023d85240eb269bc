/* The keeper's loop while a sandbox runs in the foreground. */
#include "cli/supervise.h"

#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/terminal.h"
#include "platform/base/host.h"

/* The last three concern the terminal, and the others are passed on. */
static const int caught_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH };

static const struct keeper_plan *plan;
static const struct sandbox *sandbox;
static bool command_is_stopped;

/* So that the other end of a pipe sees it when the guest closes its own. */
static void let_go_of_streams(const struct boot_settings *settings)
{
	AUTO_CLOSE int nothing = open("/", O_PATH | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		if (settings->streams[fd].kind == STREAM_HOST)
			dup3(nothing, fd, O_CLOEXEC);
}

/* A signal that the caller ignores, as under nohup, stays ignored. */
static int catch_signals(void)
{
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught_signals); i++) {
		struct sigaction action;
		if (sigaction(caught_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&set, caught_signals[i]);
	}
	signal(SIGPIPE, SIG_IGN);
	sigprocmask(SIG_SETMASK, &set, NULL);
	return must(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "catch signals");
}

static void send_command(const struct control_command *command)
{
	command_send(sandbox->control, *command, NULL);
}

static void send_size(void)
{
	command_send(sandbox->control, resize_command(terminal_size()), NULL);
}

/* Stops the whole sandbox, and this process with it, until the caller's shell continues the job.
 * Where no shell could, as in a session's first group, the host does not stop it. */
static void suspend(bool whole_job)
{
	sigset_t stop, before;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	sandbox_signal(sandbox, SIGSTOP);
	terminal_release();
	kill(whole_job ? 0 : getpid(), SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	sandbox_signal(sandbox, SIGCONT);
	terminal_claim();
}

static void take_signal(const struct signalfd_siginfo *info)
{
	/* What a terminal sends is for its foreground group. */
	uint32_t kind = info->ssi_code == SI_KERNEL ? COMMAND_SIGNAL_GROUP : COMMAND_SIGNAL;
	switch (info->ssi_signo) {
	case SIGTSTP:
		suspend(false);
		break;
	case SIGCONT:
		terminal_claim();
		send_size();
		break;
	case SIGWINCH:
		send_size();
		break;
	default:
		send_command(&(struct control_command){ .kind = kind, .signo = (int32_t)info->ssi_signo });
	}
}

/* In raw mode the suspend key stops only the command, and the rest of the caller's job has to follow.
 * It does so only after that key: a guest that could stop the cli at will could put off its deadline. */
static void follow_stop(void)
{
	if (!command_is_stopped || !terminal_take_suspend_key())
		return;
	command_is_stopped = false;
	suspend(true);
	send_command(&(struct control_command){ .kind = COMMAND_SIGNAL_GROUP, .signo = SIGCONT });
}

static void relay_until_over(int signals)
{
	enum {
		SIGNALS,
		TERMINAL,
		COUNT = TERMINAL + TERMINAL_WATCHES
	};
	struct pollfd fds[COUNT] = { [SIGNALS] = { .fd = signals, .events = POLLIN } };
	for (enum keeper_news news; (news = keeper_turn(fds, COUNT, terminal_watch(&fds[TERMINAL]))) != KEEPER_OVER;) {
		terminal_relay(&fds[TERMINAL]);
		struct signalfd_siginfo info;
		if (fds[SIGNALS].revents && read(signals, &info, sizeof(info)) == sizeof(info))
			take_signal(&info);
		command_is_stopped |= news == KEEPER_SUSPENDED;
		follow_stop();
	}
}

static int end(void)
{
	keeper_stop();
	terminal_close();
	const struct ending *ending = keeper_conclude();
	ending_say(ending, keeper_keeps_changes() || plan->policy.diff);
	if (keeper_keeps_changes() && (ending->changed.count || ending->changed_files.count) && isatty(STDERR_FILENO))
		say("kept the changes; kordon diff %s shows them, and kordon apply %s writes them here",
		    plan->state->id, plan->state->id);
	return ending->exit_code;
}

static void fail(const char *line)
{
	keeper_fail(line);
	exit(end());
}

int supervise(const struct keeper_plan *given)
{
	plan = given;
	struct boot_settings *settings = &plan->message->settings;
	int signals = catch_signals();
	die_through(fail);
	keeper_prepare(plan);
	describe_streams(settings, STREAM_COUNT, true);
	int console = terminal_open(settings);
	sandbox = keeper_launch(console);
	host_close(console);
	terminal_claim();
	let_go_of_streams(settings);
	relay_until_over(signals);
	return end();
}
