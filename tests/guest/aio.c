/* Linux's own asynchronous I/O. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "tests/guest/children.h"

static aio_context_t new_context(void)
{
	aio_context_t context = 0;
	OK(syscall(SYS_io_setup, 4, &context));
	return context;
}

TEST(a_request_completes_with_its_result_and_signals_an_eventfd)
{
	write_file("file", "hello world");
	aio_context_t context = new_context();
	char bytes[16] = "";
	int counter = OK(eventfd(0, 0));
	struct iocb request = {
		.aio_data = 77,
		.aio_lio_opcode = IOCB_CMD_PREAD,
		.aio_fildes = OK(open("file", O_RDONLY)),
		.aio_buf = (uintptr_t)bytes,
		.aio_nbytes = sizeof(bytes),
		.aio_offset = 6,
		.aio_flags = IOCB_FLAG_RESFD,
		.aio_resfd = counter,
	};
	struct iocb bad = { .aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = request.aio_fildes },
		    *requests[] = { &request, &bad };
	CHECK_EQ(syscall(SYS_io_submit, context, 2L, requests), 1);
	CHECK_ERRNO(syscall(SYS_io_submit, context, 1L, requests + 1), EBADF);
	eventfd_t count;
	OK(eventfd_read(counter, &count));
	CHECK_EQ(count, 1);
	struct io_event events[2];
	CHECK_EQ(syscall(SYS_io_getevents, context, 2L, 2L, events, &(struct timespec){ 0, 1000000 }), 1);
	CHECK_EQ(events[0].data, 77);
	CHECK_EQ(events[0].res, 5);
	CHECK_STR(bytes, "world");
}

TEST(a_context_belongs_to_one_address_space_until_it_is_destroyed)
{
	aio_context_t context = new_context();
	IN_CHILD(CHECK_ERRNO(syscall(SYS_io_destroy, context), EINVAL));
	OK(syscall(SYS_io_destroy, context));
	CHECK_ERRNO(syscall(SYS_io_submit, context, 0L, NULL), EINVAL);
}
