/* The sentry's end of its link to the cli: the boot message comes in and reports go out. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/base/host.h"
#include "sentry/boot/boot.h"

void boot_report(const struct control_report *report)
{
	struct pollfd room = { .fd = BOOT_FD_CONTROL, .events = POLLOUT };
	while (host_call(write, BOOT_FD_CONTROL, report, sizeof(*report)) == -EAGAIN)
		host_call(ppoll, &room, 1, NULL, NULL);
}

void boot_fail(const char *format, ...)
{
	struct control_report report = { .kind = REPORT_FAILED };
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(report.text, sizeof(report.text), format, arguments);
	va_end(arguments);
	boot_report(&report);
	_exit(EXIT_KORDON_FAILED);
}

void boot_receive(struct boot_message *message)
{
	int64_t size = host_call(lseek, BOOT_FD_MESSAGE, 0, SEEK_END);
	void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, BOOT_FD_MESSAGE, 0) : MAP_FAILED;
	if (bytes == MAP_FAILED) {
		fputs("kordon-sentry is a part of Kordon and does not run alone; see kordon --help\n", stderr);
		_exit(EXIT_KORDON_FAILED);
	}
	host_close(BOOT_FD_MESSAGE);
	int err = boot_message_parse((struct cursor){ bytes, (size_t)size }, message);
	if (err < 0)
		boot_fail("kordon-sentry is from another version of Kordon; install both programs again");
}
