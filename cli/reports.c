/* Receives and checks reports. */
#include "cli/reports.h"

#include <sys/socket.h>
#include <sys/wait.h>

#define HIGHEST_ERRNO 4095
#define HIGHEST_WAIT_STATUS 0xffff
#define EXIT_SIGNAL_BASE 128

static bool is_terminated(const char *text, size_t size)
{
	return memchr(text, '\0', size) != NULL;
}

static bool report_is_valid(const struct control_report *report)
{
	if (!is_terminated(report->text, REPORT_TEXT_SIZE) || !is_terminated(report->changed.first, REPORT_PATH_SIZE) ||
	    !is_terminated(report->hidden.first, REPORT_PATH_SIZE) || report->value < 0)
		return false;
	if (report->kind == REPORT_STARTED)
		return report->value <= HIGHEST_ERRNO;
	if (report->kind == REPORT_ENDED)
		return report->value <= HIGHEST_WAIT_STATUS && (WIFEXITED(report->value) || WIFSIGNALED(report->value));
	return report->kind == REPORT_CHANGED || report->kind == REPORT_FAILED || report->kind == REPORT_STOPPED ||
	       report->kind == REPORT_USAGE || report->kind == REPORT_SAVED || report->kind == REPORT_STATS;
}

bool report_receive(int socket, struct control_report *report)
{
	ssize_t length = recv(socket, report, sizeof(*report), MSG_TRUNC | MSG_DONTWAIT);
	/* A reset means that the sentry left commands unread. Its reports are still there. */
	if (length < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
		return false;
	if (length <= 0)
		*report = (struct control_report){ 0 };
	else if (length != sizeof(*report) || !report_is_valid(report))
		*report = (struct control_report){ REPORT_FAILED, .text = "the sentry sent a damaged report" };
	return true;
}

struct control_report report_await(int socket)
{
	struct control_report report;
	while (!report_receive(socket, &report))
		poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, -1);
	return report;
}

int exit_code_of(int status)
{
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}
