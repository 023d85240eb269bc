/* The cli's loop while a sandbox runs. */
#include "cli/supervise.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/logger.h"
#include "cli/reports.h"
#include "cli/terminal.h"
#include "platform/base/host.h"
#include "sentry/boot/landlock.h"
#include "sentry/boot/wire.h"

/* The last three concern the terminal, and the others are passed on. */
static const int caught_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH };

static struct sandbox sandbox;
static volatile sig_atomic_t timed_out;
static bool command_is_stopped;

/* So that the other end of a pipe sees it when the guest closes its own. */
static void let_go_of_streams(const struct boot_settings *settings)
{
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		if (settings->streams[fd].kind == STREAM_HOST)
			close(fd);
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

/* A handler, so that the deadline holds even while the loop is stuck in a write. */
static void on_timeout(UNUSED int signo)
{
	timed_out = true;
	sandbox_signal(&sandbox, SIGKILL);
}

static void start_timeout(nanos timeout)
{
	nanos micros = max(timeout / MICROSECOND, 1), per_second = SECOND / MICROSECOND;
	struct itimerval timer = { .it_value = { micros / per_second, micros % per_second } };
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_timeout }, NULL);
	must(setitimer(ITIMER_REAL, &timer, NULL), "start the timer of --timeout");
}

static void send_command(const struct control_command *command)
{
	command_send(sandbox.control, *command, NULL);
}

static void send_size(void)
{
	command_send(sandbox.control, resize_command(terminal_size()), NULL);
}

/* Stops the whole sandbox, and this process with it, until the caller's shell continues the job.
 * Where no shell could, as in a session's first group, the host does not stop it. */
static void suspend(bool whole_job)
{
	sigset_t stop, before;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	sandbox_signal(&sandbox, SIGSTOP);
	terminal_release();
	kill(whole_job ? 0 : getpid(), SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	sandbox_signal(&sandbox, SIGCONT);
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

/* True once the sandbox is over. A sentry that went without a word leaves the report zeroed. */
static bool take_report(struct outcome *outcome)
{
	struct control_report *report = &outcome->report;
	if (!report_receive(sandbox.control, report))
		return false;
	if (report->kind == REPORT_STOPPED) {
		command_is_stopped = true;
		return false;
	}
	outcome->ending = report->kind == REPORT_ENDED	   ? ENDED_ITSELF
			  : report->kind == REPORT_STARTED ? ENDED_UNLOADED
							   : ENDED_IN_FAILURE;
	return report->kind != REPORT_STARTED || report->value != 0;
}

static void relay_until_over(int signals, struct outcome *outcome)
{
	enum {
		CONTROL,
		LOG,
		SIGNALS,
		TERMINAL,
		COUNT = TERMINAL + TERMINAL_WATCHES
	};
	struct pollfd fds[COUNT] = {
		[CONTROL] = { .fd = sandbox.control, .events = POLLIN },
		[LOG] = { .fd = sandbox.log, .events = POLLIN },
		[SIGNALS] = { .fd = signals, .events = POLLIN },
	};
	for (;;) {
		if (poll(fds, COUNT, terminal_watch(&fds[TERMINAL])) < 0)
			continue;
		terminal_relay(&fds[TERMINAL]);
		if (fds[LOG].revents && logger_relay(sandbox.log) == 0)
			fds[LOG].fd = -1;
		struct signalfd_siginfo info;
		if (fds[SIGNALS].revents && read(signals, &info, sizeof(info)) == sizeof(info))
			take_signal(&info);
		if (fds[CONTROL].revents && take_report(outcome))
			return;
		follow_stop();
	}
}

static void explain_silence(struct outcome *outcome, int status)
{
	char *text = outcome->report.text;
	if (timed_out)
		outcome->ending = ENDED_BY_TIMEOUT;
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
		snprintf(text, REPORT_TEXT_SIZE,
			 "the sentry made a host call that its filter forbids; --debug names it");
	else if (WIFSIGNALED(status))
		snprintf(text, REPORT_TEXT_SIZE, "the sentry was killed: %s", strsignal(WTERMSIG(status)));
	else if (!logger_showed_lines())
		snprintf(text, REPORT_TEXT_SIZE, "the sentry failed with status %d; see its log", WEXITSTATUS(status));
}

static void log_walls(const struct boot_settings *settings)
{
	logger_printf("debug", "sentry %d: %s, Landlock ABI %d%s", sandbox.pid,
		      settings->in_user_namespace    ? "user namespaces"
		      : settings->in_mount_namespace ? "namespaces"
						     : "no namespaces",
		      landlock_abi(), settings->has_broker ? ", a broker" : "");
}

struct outcome supervise(int program, struct boot_message *message, nanos timeout)
{
	describe_streams(&message->settings, STREAM_COUNT, true);
	int signals = catch_signals();
	int console = terminal_open(&message->settings);
	sandbox = sandbox_launch(program, message, console);
	host_close(console);
	if (message->settings.debug)
		log_walls(&message->settings);
	terminal_claim();
	let_go_of_streams(&message->settings);
	if (timeout > 0)
		start_timeout(timeout);

	struct outcome outcome = { 0 };
	relay_until_over(signals, &outcome);
	signal(SIGALRM, SIG_IGN);
	sandbox_signal(&sandbox, SIGKILL);
	/* The host takes a while to free a sandbox. That concerns the caller only if it held files of a shared tree. */
	bool may_leave = outcome.ending == ENDED_ITSELF && !boot_shares_a_tree(message) && orphans_are_reaped();
	int status = may_leave ? 0 : sandbox_wait(&sandbox);
	terminal_close();
	while (logger_relay(sandbox.log) > 0)
		;
	if (outcome.report.kind == 0)
		explain_silence(&outcome, status);
	return outcome;
}
