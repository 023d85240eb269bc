/* hopper SEED MILLISECONDS [flags of kordon do] CMD... runs CMD, and checkpoints it at seeded random moments, up to
 * so long apart, or as long as the last took. Mostly it then kills the sandbox and restores the image; sometimes it
 * lets the sandbox run on. It ends as CMD does, after a line of counts on stderr. With $HOPPER_KEEP, it leaves each
 * state in that folder. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/launch.h"
#include "cli/logger.h"
#include "cli/network.h"
#include "cli/policy/policy.h"
#include "cli/reports.h"
#include "platform/base/host.h"

#define ONE_IN_SO_MANY_RUNS_ON 5

static struct boot_message message;
static struct sandbox sandbox;
static int program;
static unsigned restores, runs_on, refusals;

static void relay_log(void)
{
	while (logger_relay(sandbox.log) > 0)
		;
}

static void launch(const struct descriptors *given)
{
	sandbox = sandbox_launch(program, &message, given);
	struct control_report report = report_await(sandbox.control);
	relay_log();
	if (report.kind != REPORT_STARTED || report.value)
		die("it did not start: %s", report.kind == REPORT_FAILED ? report.text : strerror(report.value));
}

static void end_sandbox(void)
{
	sandbox_signal(&sandbox, SIGKILL);
	sandbox_wait(&sandbox);
	relay_log();
	close(sandbox.control);
	close(sandbox.log);
}

static int new_file(const char *name)
{
	const char *folder = getenv("HOPPER_KEEP");
	if (!folder)
		return must(memfd_create(name, MFD_CLOEXEC), "create a file");
	const char *path = format_string("%s/%u.%s", folder, restores + runs_on + refusals, name);
	return must(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR), "create a file");
}

static void hop(bool restore)
{
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "create a socket");
	AUTO_CLOSE int replies = ends[0], state = new_file("state"), pages = new_file("pages");
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = ends[1];
	fds.of[BOOT_FD_STATE] = state;
	fds.of[BOOT_FD_PAGES] = pages;
	command_send(sandbox.control, (struct control_command){ .kind = COMMAND_CHECKPOINT }, &fds);
	close(ends[1]);
	struct control_report report = report_await(replies);
	if (report.kind != REPORT_SAVED) {
		refusals += report.kind == REPORT_FAILED;
		if (report.kind == REPORT_FAILED)
			say("refused: %s", report.text);
		return;
	}
	if (!restore) {
		runs_on++;
		return;
	}
	end_sandbox();
	fds.of[BOOT_FD_CONTROL] = -1;
	message.settings.restores = true;
	launch(&fds);
	restores++;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		die("usage: hopper SEED MILLISECONDS [flags] CMD [ARG...]");
	srandom((unsigned)strtoul(argv[1], NULL, 0));
	long longest = strtol(argv[2], NULL, 0) * MILLISECOND;
	char **command = command_flags(argv + 3, "hopper", policy_flags(NULL), "");
	struct policy policy = policy_from_flags();
	policy_plan(&policy, strings_of((const char *const *)command, (size_t)(argv + argc - command)), &message);
	logger_open(globals.log, false, globals.debug || globals.strace);
	network_prepare(&message.settings);
	describe_streams(&message.settings, STREAM_COUNT, false);
	program = open_helper("kordon-sentry");
	struct descriptors none = descriptors_none();
	launch(&none);

	for (nanos last_hop = 0;;) {
		long delay = random() % (max(longest, last_hop) ?: 1);
		struct pollfd control = { .fd = sandbox.control, .events = POLLIN };
		if (ppoll(&control, 1, &(struct timespec){ delay / SECOND, delay % SECOND }, NULL) > 0)
			break;
		relay_log();
		nanos start = clock_monotonic();
		hop(random() % ONE_IN_SO_MANY_RUNS_ON != 0);
		last_hop = clock_monotonic() - start;
	}
	struct control_report report = report_await(sandbox.control);
	end_sandbox();
	say("%u restores, %u ran on, %u refused", restores, runs_on, refusals);
	return report.kind == REPORT_ENDED ? exit_code_of(report.value) : EXIT_KORDON_FAILED;
}
