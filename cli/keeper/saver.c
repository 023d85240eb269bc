/* Keeps a running sandbox's changes, so that a crash of the host loses little. The sentry says when there is
 * something new, and a child collects it, since that means waiting for the sentry and for the disk. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/keeper/parts.h"
#include "cli/review/changes.h"
#include "platform/base/host.h"

/* A save waits until the sandbox has been left alone for this long, but not beyond the longest delay. */
#define QUIET (1 * SECOND)
#define LONGEST_DELAY (30 * SECOND)
/* So that saving takes at most a small part of the time, however large the changes are. */
#define REST_PER_WORK 20
#define REST_AFTER_FAILURE (60 * SECOND)

static struct {
	nanos changed_at, started_at, rests_until;
	int pid, pidfd;
} saver = { .changed_at = FOREVER, .pidfd = -1 };

void saver_note_change(void)
{
	if (keeper_keeps_changes())
		saver.changed_at = min(saver.changed_at, host_monotonic());
}

nanos saver_deadline(void)
{
	if (saver.changed_at == FOREVER || saver.pid || keeper.status != STATUS_RUNNING)
		return FOREVER;
	nanos quiet = clients_are_busy() ? FOREVER : max(saver.changed_at, keeper.last_activity) + QUIET;
	return max(min(quiet, saver.changed_at + LONGEST_DELAY), saver.rests_until);
}

int saver_descriptor(void)
{
	return saver.pidfd;
}

const char *saver_save(void)
{
	const struct state *state = keeper.plan.state;
	state_make_durable(state);
	return changes_keep(keeper.sandbox.control, keeper.plan.message, state->folder);
}

/* The child must hold no client's connection and no pipe, whose other ends wait for them to close. */
static void close_all_but(int one, int other)
{
	int low = min(one, other), high = max(one, other);
	host_call(close_range, STREAM_COUNT, low - 1, 0);
	host_call(close_range, low + 1, high - 1, 0);
	host_call(close_range, high + 1, UINT32_MAX, 0);
}

static void give_up(UNUSED const char *line)
{
	_exit(EXIT_FAILURE);
}

static _Noreturn void save_in_child(int parent)
{
	die_through(give_up);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(EXIT_FAILURE);
	close_all_but(keeper.sandbox.control, keeper.plan.state->folder);
	_exit(saver_save() ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* False if the changes were not saved, and so are still due. */
static bool reap(void)
{
	bool has_saved = saver.pid > 0 && reap_child(saver.pid) == 0;
	host_close(saver.pidfd);
	saver.pid = 0;
	saver.pidfd = -1;
	if (!has_saved)
		saver_note_change();
	return has_saved;
}

void saver_cancel(void)
{
	if (saver.pid > 0)
		kill(saver.pid, SIGKILL);
	if (saver.pid)
		reap();
}

static void start(void)
{
	int parent = getpid();
	keeper_send(COMMAND_WATCH_CHANGES, 0);
	saver.changed_at = FOREVER;
	saver.started_at = host_monotonic();
	saver.pid = fork();
	if (saver.pid == 0)
		save_in_child(parent);
	saver.pidfd = saver.pid > 0 ? (int)host_call(pidfd_open, saver.pid, 0) : -1;
	if (saver.pidfd < 0) {
		saver_cancel();
		saver.rests_until = saver.started_at + REST_AFTER_FAILURE;
	}
}

void saver_serve(bool is_readable)
{
	if (is_readable && saver.pid) {
		nanos now = host_monotonic();
		saver.rests_until = now + (reap() ? (now - saver.started_at) * REST_PER_WORK : REST_AFTER_FAILURE);
	}
	if (saver_deadline() != FOREVER && host_monotonic() >= saver_deadline())
		start();
}
