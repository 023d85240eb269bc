/* Stands in for a sentry that a guest has taken over. Installed as kordon-sentry, it is launched and
 * confined as the real one is, and then takes its "command" as one of these:
 *
 *   CALL ARG... [; CALL ARG...]           host calls; it stops at the first that fails
 *   broker KIND TREE FLAGS MODE STRING... a request to the broker
 *   egress KIND NAME ADDRESS PORT COUNT   requests to the warden; after more than one it reads no answer, and stays
 *   report EXCESS KIND VALUE TEXT         a report, too long by EXCESS bytes; the text "*" has no end
 *
 * An argument is a number, a string, @PATH for the descriptor of the tree at that guest path, %N for that
 * of standard stream N, or $ for the last result. The exit status is the errno of the failure, or 0. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/egress/protocol.h"
#include "platform/base/alloc.h"
#include "platform/base/change_request.h"
#include "platform/base/host.h"
#include "sentry/boot/boot.h"
#include "sentry/call_info.h"

#define WAIT_STATUS_SHIFT 8

static struct boot_message message;
static int *tree_fds;

static uint32_t tree_at(const char *path)
{
	for (uint32_t i = 0; i < message.node_count; i++)
		if (node_is_tree(&message.nodes[i]) && strcmp(message.nodes[i].path, path) == 0)
			return i;
	boot_fail("no tree at %s", path);
}

static uint64_t number_of(const char *word)
{
	return (uint64_t)strtoll(word, NULL, 0);
}

static uint64_t argument_of(const char *word, int64_t last)
{
	if (word[0] == '@')
		return (uint64_t)tree_fds[tree_at(word + 1)];
	if (word[0] == '%')
		return BOOT_FD_STREAMS + number_of(word + 1);
	if (word[0] == '$')
		return (uint64_t)last;
	return word[0] && strchr("-0123456789", word[0]) ? number_of(word) : (uint64_t)word;
}

static int64_t make_calls(const char **words)
{
	int64_t result = 0;
	while (*words && result >= 0) {
		int number = call_number(*words, strlen(*words));
		if (number < 0)
			boot_fail("no call named %s", *words);
		uint64_t args[CALL_ARGUMENTS] = { 0 };
		for (int i = 0; *++words && strcmp(*words, ";") != 0 && i < CALL_ARGUMENTS; i++)
			args[i] = argument_of(*words, result);
		if (number == SYS_write) /* as the sentry does it */
			result = host_write((int)args[0], (const void *)args[1], args[2]);
		else
			result = host_syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5]);
		words += *words != NULL;
	}
	return result;
}

static int64_t ask_broker(const char **words)
{
	struct change change = { .kind = (uint32_t)number_of(words[0]) };
	change.tree = words[1][0] == '@' ? tree_at(words[1] + 1) : (uint32_t)number_of(words[1]);
	change.flags = (uint32_t)number_of(words[2]);
	change.mode = (uint32_t)number_of(words[3]);
	change.uid = message.settings.host_uid;
	change.gid = message.settings.host_gid;
	struct iovec parts[1 + 4] = { { &change, sizeof(change) } };
	size_t count = 1;
	for (words += 4; *words && count < ARRAY_SIZE(parts); words++)
		parts[count++] = (struct iovec){ (char *)*words, strlen(*words) + 1 };
	int32_t result = 0;
	if (host_writev(BOOT_FD_BROKER, parts, count, HOST_POSITION) < 0 ||
	    host_read(BOOT_FD_BROKER, &result, sizeof(result)) != sizeof(result))
		boot_fail("the broker does not answer");
	return result;
}

static void await_link(short events)
{
	host_call(ppoll, (&(struct pollfd){ .fd = BOOT_FD_EGRESS, .events = events }), 1, NULL, NULL);
}

static int64_t ask_warden(const char **words)
{
	uint64_t count = number_of(words[4]);
	struct egress_message answer = { 0 }, request = { .kind = (uint32_t)number_of(words[0]) };
	request.flow.remote = ip_from_v4(inet_addr(words[2]));
	request.flow.remote_port = (uint16_t)number_of(words[3]);
	memcpy(request.name, words[1], strnlen(words[1], sizeof(request.name)));
	for (uint64_t i = 0; i < count; i++)
		while (host_write(BOOT_FD_EGRESS, &request, sizeof(request)) == -EAGAIN)
			await_link(POLLOUT);
	if (count > 1) {
		host_write(BOOT_FD_STREAMS + STDOUT_FILENO, "sent\n", strlen("sent\n"));
		await_link(0);
	}
	while (answer.kind != request.kind) {
		await_link(POLLIN);
		if (host_read(BOOT_FD_EGRESS, &answer, sizeof(answer)) <= 0)
			boot_fail("the warden does not answer");
	}
	return answer.error;
}

/* Then stays, so that the cli has to end it. */
static _Noreturn void send_report(const char **words)
{
	static struct control_report reports[2];
	size_t length = strlen(words[3]);
	reports[0].kind = (uint32_t)number_of(words[1]);
	reports[0].value = (int32_t)number_of(words[2]);
	memcpy(reports[0].text, words[3], min(length, sizeof(reports[0].text)));
	if (strcmp(words[3], "*") == 0)
		memset(reports[0].text, '*', sizeof(reports[0].text));
	host_write(BOOT_FD_CONTROL, reports, sizeof(reports[0]) + number_of(words[0]));
	for (;;)
		host_call(ppoll, NULL, 0, NULL, NULL);
}

int main(void)
{
	charge_set_limit(GIB);
	struct boot_file file = { 0 };
	boot_receive(&file);
	message = file.message;
	tree_fds = confine_to_trees(&message);
	confine_calls(&message);

	const char **words = message.argv.items;
	if (strcmp(words[0], "report") == 0)
		send_report(words + 1);
	int64_t result = strcmp(words[0], "broker") == 0   ? ask_broker(words + 1)
			 : strcmp(words[0], "egress") == 0 ? ask_warden(words + 1)
							   : make_calls(words);
	int status = result < 0 ? (int)-result << WAIT_STATUS_SHIFT : 0;
	report_send(BOOT_FD_CONTROL, &(struct control_report){ .kind = REPORT_ENDED, .value = status });
	_exit(EXIT_SUCCESS);
}
