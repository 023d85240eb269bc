/* Asks for a snapshot, and reads it. */
#include "cli/snapshot/capture.h"

#include <sys/socket.h>
#include <unistd.h>

#include "cli/budget.h"
#include "cli/reports.h"
#include "platform/base/host.h"
#include "sentry/boot/wire.h"

#define CHUNK_BYTES (256 * KIB)
#define PIPE_BYTES (1 * MIB)
#define PATIENCE_MS 60000

static const char stalled[] = "the sandbox does not answer";

uint64_t capture_bound(uint64_t memory_limit)
{
	return 2 * (memory_limit ?: budget_all_memory()) + 64 * MIB;
}

struct capture capture_ask(int via)
{
	struct capture capture;
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends), "create a socket");
	capture.reply = ends[0];
	struct descriptors fds = descriptors_of(BOOT_FD_CONTROL, ends[1]);
	for (int part = 0; part < SNAPSHOT_PARTS; part++) {
		must(pipe2(ends, O_CLOEXEC), "create a pipe");
		fcntl(ends[0], F_SETPIPE_SZ, (int)PIPE_BYTES);
		capture.streams[part] = ends[0];
		fds.of[BOOT_FD_STATE + part] = ends[1];
	}
	command_send(via, (struct control_command){ .kind = COMMAND_CHECKPOINT }, &fds);
	descriptors_close(&fds);
	return capture;
}

static const char *take_chunk(int *stream, struct sink *sink, uint64_t most)
{
	static char bytes[CHUNK_BYTES];
	ssize_t length = read(*stream, bytes, sizeof(bytes));
	if (length <= 0) {
		close(*stream);
		*stream = -1;
		return sink_finish(sink);
	}
	if (sink->size + (uint64_t)length > most)
		return "the sandbox sent more than its memory could hold";
	return sink_write(sink, bytes, (size_t)length);
}

static const char *take_verdict(int socket)
{
	struct control_report report;
	do {
		if (poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, PATIENCE_MS) == 0)
			return stalled;
	} while (!report_receive(socket, &report));
	if (report.kind == REPORT_SAVED)
		return NULL;
	return report.kind == REPORT_FAILED ? format_string("%s", report.text) : "the sandbox has ended";
}

const char *capture_take(struct capture *capture, struct sink sinks[SNAPSHOT_PARTS], uint64_t most)
{
	int *streams = capture->streams;
	const char *failure = NULL;
	while (!failure && (streams[PART_STATE] >= 0 || streams[PART_PAGES] >= 0)) {
		struct pollfd fds[SNAPSHOT_PARTS];
		for (int part = 0; part < SNAPSHOT_PARTS; part++)
			fds[part] = (struct pollfd){ .fd = streams[part], .events = POLLIN };
		if (poll(fds, SNAPSHOT_PARTS, PATIENCE_MS) == 0)
			return stalled;
		for (int part = 0; part < SNAPSHOT_PARTS && !failure; part++)
			if (fds[part].revents)
				failure = take_chunk(&streams[part], &sinks[part], most);
	}
	return failure ?: take_verdict(capture->reply);
}

void capture_release(struct capture *capture)
{
	for (int part = 0; part < SNAPSHOT_PARTS; part++)
		host_close(capture->streams[part]);
	host_close(capture->reply);
	*capture = (struct capture){ -1, { -1, -1 } };
}
