/* kordon-unwind [ID], which `kordon debug --stacks` runs. Standard input is an inspection session, and standard output
 * takes the findings about the threads after ID. It parses what guests wrote, so it first gives up all else. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/debug/helper/module.h"
#include "cli/debug/helper/unwind.h"
#include "cli/flags.h"
#include "cli/walls.h"
#include "platform/base/alloc.h"
#include "platform/base/host.h"
#include "sentry/strace/show.h"

#define ADDRESS_SPACE_MAX (4 * GIB)
#define TEXT_MEMORY_MAX (1 * MIB)

extern const struct sock_fprog filter_debug;

static void confine(void)
{
	struct rlimit room = { 0 };
	getrlimit(RLIMIT_AS, &room);
	room.rlim_cur = room.rlim_max = min(room.rlim_cur, (rlim_t)ADDRESS_SPACE_MAX);
	must(setrlimit(RLIMIT_AS, &room), "limit kordon-unwind");
	/* A crash leaves no core of the guest's memory, and reaches no crash reporter. */
	must(prctl(PR_SET_DUMPABLE, 0), "limit kordon-unwind");
	signal(SIGPIPE, SIG_IGN);
	int err = walls_drop_privileges(false) ?: (int)host_call(close_range, STREAM_COUNT, UINT32_MAX, 0);
	err = err ?: (int)host_call(seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter_debug);
	if (err < 0)
		die("cannot confine kordon-unwind: %s", strerror(-err));
}

static void send_finding(const struct finding *finding)
{
	if (!write_all(STDOUT_FILENO, finding, sizeof(*finding)))
		_exit(EXIT_FAILURE);
}

static void send_text(enum finding_kind kind, const char *text)
{
	struct finding finding = { .kind = kind };
	snprintf(finding.text, sizeof(finding.text), "%s", text);
	send_finding(&finding);
}

static size_t read_argument(UNUSED void *memory, uint64_t addr, void *to, size_t length)
{
	return guest_read_memory(addr, to, length);
}

static void send_call(const struct inspect_thread *thread)
{
	static struct iter_memory_ops ops = { .read = read_argument };
	const struct regs *regs = &thread->regs;
	struct shown_call call = { .info = call_info((uint64_t)thread->call),
				   .arguments = { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
				   .memory_ops = &ops,
				   .memory = &ops };
	AUTO_TEXT text = { 0 };
	if (call.info)
		show_pending(&text, &call);
	else
		text_printf(&text, "syscall_%#lx(...)", thread->call);
	send_text(FINDING_CALL, text.bytes ?: "");
}

static void examine(const struct inspect_thread *thread)
{
	send_finding(&(struct finding){ .kind = FINDING_THREAD, .thread = *thread });
	if (thread->call >= 0)
		send_call(thread);
	const char *cut = thread->has_registers		    ? unwind_thread(thread, send_finding)
			  : thread->state == INSPECT_ZOMBIE ? NULL
							    : "the thread does not stop";
	if (cut)
		send_text(FINDING_CUT, cut);
	modules_trim();
}

int main(int argc, char **argv)
{
	uint64_t after;
	int type;
	if (argc != 2 || !parse_number(argv[1], INT32_MAX, &after) ||
	    getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) < 0)
		die("kordon-unwind is a part of Kordon and does not run alone; see kordon debug --help");
	if (!unwind_prepare())
		die("cannot set up libunwind and libelf");
	charge_set_limit(TEXT_MEMORY_MAX);
	confine();

	struct inspect_thread thread = { .id = (int32_t)after };
	int err;
	while ((err = guest_next_thread(thread.id, &thread)) == 0)
		examine(&thread);
	send_text(FINDING_END, err == -ESRCH	? ""
			       : err == -ENOMEM ? "it is at its memory limit; kordon update --memory raises that"
			       : err == -EPIPE	? "it has ended, or runs under an older Kordon"
						: "its sentry sent a damaged reply");
	_exit(EXIT_SUCCESS);
}
