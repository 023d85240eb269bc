/* The sentry's end of its link to the cli: the boot message comes in and reports go out. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/base/host.h"
#include "sentry/boot/boot.h"

void report_send(int socket, const struct control_report *report)
{
	while (host_write(socket, report, sizeof(*report)) == -EINTR)
		;
}

int report_failure(struct control_report *report, int error, const char *action, ...)
{
	char what[REPORT_TEXT_SIZE / 2];
	va_list arguments;
	va_start(arguments, action);
	vsnprintf(what, sizeof(what), action, arguments);
	va_end(arguments);
	report->kind = REPORT_FAILED;
	snprintf(report->text, sizeof(report->text), "cannot %s: %s", what, strerrordesc_np(-error));
	return error;
}

void boot_fail(const char *format, ...)
{
	struct control_report report = { .kind = REPORT_FAILED };
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(report.text, sizeof(report.text), format, arguments);
	va_end(arguments);
	report_send(BOOT_FD_CONTROL, &report);
	_exit(EXIT_KORDON_FAILED);
}

int boot_file_open(int fd, struct boot_file *file)
{
	int64_t size = host_call(lseek, fd, 0, SEEK_END);
	void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
	host_close(fd);
	if (bytes == MAP_FAILED)
		return -EBADF;
	file->bytes = bytes;
	file->size = (size_t)size;
	return boot_message_parse((struct cursor){ bytes, file->size }, &file->message);
}

void boot_file_close(struct boot_file *file)
{
	boot_message_free(&file->message);
	if (file->bytes)
		munmap(file->bytes, file->size);
}

void boot_receive(struct boot_file *file)
{
	int err = boot_file_open(BOOT_FD_MESSAGE, file);
	if (err == -EBADF) {
		fputs("kordon-sentry is a part of Kordon and does not run alone; see kordon --help\n", stderr);
		_exit(EXIT_KORDON_FAILED);
	}
	if (err < 0 || file->message.node_count == 0)
		boot_fail("kordon-sentry is from another version of Kordon; install both programs again");
}
