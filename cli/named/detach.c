/* The keeper of a sandbox that runs in the background. Until the command is loaded it reports on the caller's stderr,
 * and the caller waits; after that it holds nothing of the caller's. */
#include <dirent.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/oci/relay.h"
#include "cli/reports.h"

static _Noreturn void end(void)
{
	keeper_stop();
	const struct ending *ending = keeper_conclude();
	ending_say(ending, true);
	exit(ending->exit_code);
}

static void fail(const char *line)
{
	keeper_fail(line);
	end();
}

/* Without its socket nothing could reach the sandbox, or end it. A signal says so, since a user has few inotify
 * instances. */
static void watch_folder(int folder)
{
	fcntl(openat(folder, ".", O_RDONLY | O_CLOEXEC), F_NOTIFY, DN_DELETE | DN_MULTISHOT);
}

static void take_signal(int signals, int folder)
{
	struct signalfd_siginfo info;
	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return;
	if (signal_asks_to_end((int)info.ssi_signo))
		keeper_ask_to_end((int)info.ssi_signo);
	else if (info.ssi_signo == SIGIO && faccessat(folder, STATE_SOCKET, F_OK, 0) < 0 && errno == ENOENT)
		keeper_end_by_deletion();
}

static void let_caller_go(int link)
{
	UNUSED int ignored = chdir("/");
	streams_let_go(&(struct streams){ .count = STREAM_COUNT }, false);
	write_all(link, "", 1);
	close(link);
}

/* All of our own are marked close-on-exec. Somebody may be waiting for the others to close. */
static void close_inherited(void)
{
	DIR *listing = opendir("/proc/self/fd");
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		uint64_t fd;
		if (parse_number(entry->d_name, INT32_MAX, &fd) && fd >= STREAM_COUNT && fcntl((int)fd, F_GETFD) == 0)
			close((int)fd);
	}
	if (listing)
		closedir(listing);
}

static _Noreturn void keep(const struct keeper_plan *plan, int link)
{
	setsid();
	close_inherited();
	struct pollfd signals = { .fd = relay_catch_signals(), .events = POLLIN };
	die_through(fail);
	keeper_prepare(plan);
	keeper_launch(-1);
	watch_folder(plan->state->folder);
	for (enum keeper_news news; (news = keeper_turn(&signals, 1, -1)) != KEEPER_OVER;) {
		if (news == KEEPER_LOADED)
			let_caller_go(link);
		if (signals.revents)
			take_signal(signals.fd, plan->state->folder);
	}
	end();
}

int named_detach(const struct keeper_plan *plan)
{
	int link[2];
	signal(SIGCHLD, SIG_DFL);
	must(pipe2(link, O_CLOEXEC), "create a pipe");
	int pid = must(fork(), "start the sandbox's keeper");
	if (pid == 0) {
		close(link[0]);
		keep(plan, link[1]);
	}
	close(link[1]);
	close(plan->state->lock);
	char byte;
	ssize_t length = read(link[0], &byte, 1);
	close(link[0]);
	return length == 1 ? EXIT_SUCCESS : exit_code_of(reap_child(pid)) ?: EXIT_KORDON_FAILED;
}
