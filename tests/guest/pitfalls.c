/* Corners near the faults that users have met in other sandboxes: appending, busy programs, files whose
 * names change, SIGPIPE, large splices and sockets that are used again. */
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/guest/file_checks.h"
#include "tests/guest/io.h"

#define BIG_PIPE (4 * PIPE_CAPACITY)

TEST(appending_can_be_turned_on_and_off_in_an_open_file)
{
	int fd = open_with("log", "one", O_RDWR);
	OK(fcntl(fd, F_SETFL, O_APPEND));
	send_text(fd, "two");
	OK(fcntl(fd, F_SETFL, 0));
	CHECK_EQ(pwrite(fd, "O", 1, 0), 1);
	CHECK_STR(read_file("log"), "Onetwo");
}

TEST(an_appender_follows_a_log_that_is_cut_and_renamed)
{
	int fd = open_with("log", "old", O_WRONLY | O_APPEND);
	send_text(fd, "er");
	OK(truncate("log", 0));
	send_text(fd, "a");
	OK(rename("log", "log.1"));
	write_file("log", "");
	send_text(fd, "b");
	CHECK_EQ(lseek(fd, 0, SEEK_CUR), 2);
	CHECK_STR(read_file("log.1"), "ab");
	CHECK_STR(read_file("log"), "");
}

/* Gives a descriptor that writes the copy. */
static int copy_program(const char *from, const char *to)
{
	int source = OK(open(from, O_RDONLY)), fd = OK(open(to, O_RDWR | O_CREAT | O_TRUNC, 0755));
	while (OK(sendfile(fd, source, NULL, INT32_MAX)) > 0)
		continue;
	return fd;
}

HELPER(report_and_pause)
{
	send_text(STDOUT_FILENO, "!");
	return pause();
}

TEST(a_running_program_is_busy_under_every_name_but_can_be_replaced)
{
	close(copy_program(test_program, "program"));
	OK(link("program", "alias"));
	struct ends ready = open_pipe(0);
	IN_CHILD({
		OK(dup2(ready.write, STDOUT_FILENO));
		OK(execl("program", "program", "--helper", "report_and_pause", NULL));
	});
	CHECK_STR(receive(ready.read, 1), "!");
	CHECK_ERRNO(truncate("program", 0), ETXTBSY);
	CHECK_ERRNO(open("alias", O_RDONLY | O_TRUNC), ETXTBSY);
	write_file("upgrade", "new");
	OK(rename("upgrade", "program"));
	OK(open("program", O_WRONLY));
	CHECK_ERRNO(open("alias", O_WRONLY), ETXTBSY);
}

TEST(a_writable_mapping_keeps_a_program_from_running)
{
	int fd = copy_program(test_program, "program");
	CHECK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) != MAP_FAILED);
	close(fd);
	CHECK_ERRNO(execl("program", "program", "--helper", "none", NULL), ETXTBSY);
}

TEST(a_program_that_is_rewritten_in_place_runs_its_new_code)
{
	close(copy_program("/bin/true", "program"));
	CHECK_EQ(wait_for(IN_CHILD(OK(execl("program", "true", NULL)))), 0);
	close(copy_program("/bin/false", "program"));
	CHECK_EQ(wait_for(IN_CHILD(OK(execl("program", "false", NULL)))), 1);
}

TEST(open_files_follow_an_exchange_of_their_names)
{
	int left = open_with("left", "L", O_RDWR);
	write_file("right", "R");
	OK(renameat2(AT_FDCWD, "left", AT_FDCWD, "right", RENAME_EXCHANGE));
	OK(fchmod(left, 0600));
	OK(ftruncate(left, 0));
	CHECK_STR(link_target(proc_name(left)), absolute("right"));
	CHECK_EQ(permissions_of("right"), 0600);
	CHECK_STR(read_file("right"), "");
	CHECK_STR(read_file("left"), "R");
}

TEST(a_file_that_a_rename_replaced_changes_apart_from_its_successor)
{
	int old = open_with("file", "old", O_RDWR);
	write_file("new", "new");
	OK(rename("new", "file"));
	OK(fchmod(old, 0600));
	OK(fallocate(old, 0, 0, PAGE));
	OK(futimens(old, (struct timespec[]){ { 1, 0 }, { 2, 0 } }));
	struct stat status, successor = status_of("file");
	OK(fstat(old, &status));
	CHECK(status.st_mode == (S_IFREG | 0600) && status.st_size == PAGE && status.st_mtime == 2);
	CHECK(successor.st_mode == (S_IFREG | 0644) && successor.st_size == 3 && successor.st_mtime > 2);
}

TEST(a_removed_folder_can_still_be_flushed)
{
	OK(mkdir("dir", 0755));
	int fd = OK(open("dir", O_RDONLY));
	OK(rmdir("dir"));
	OK(fsync(fd));
}

static int widowed_socket(int type)
{
	int ends[2];
	OK(socketpair(AF_UNIX, type, 0, ends));
	close(ends[1]);
	return ends[0];
}

TEST(every_way_of_writing_to_a_closed_stream_raises_sigpipe)
{
	int file = open_with("file", "data", O_RDONLY);
	struct ends source = open_pipe(0), unread = open_pipe(0);
	send_text(source.write, "data");
	close(unread.read);
	count_signal(SIGPIPE, 0);
	const int streams[] = { unread.write, widowed_socket(SOCK_STREAM) };
	for (int i = 0; i < 2; i++) {
		signals_caught = 0;
		CHECK_ERRNO(writev(streams[i], &(struct iovec){ "x", 1 }, 1), EPIPE);
		CHECK_ERRNO(sendfile(streams[i], file, NULL, 1), EPIPE);
		CHECK_ERRNO(splice(source.read, NULL, streams[i], NULL, 1, 0), EPIPE);
		CHECK_EQ(signals_caught, 3);
	}
	CHECK_ERRNO(send(streams[1], "x", 1, MSG_NOSIGNAL), EPIPE);
	CHECK_ERRNO(write(widowed_socket(SOCK_DGRAM), "x", 1), ECONNREFUSED);
	CHECK_EQ(signals_caught, 3);
}

/* Bound to loopback, but not listening. */
static int bound_socket(struct sockaddr_in *address)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	socklen_t length = sizeof(*address);
	*address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	OK(bind(fd, (struct sockaddr *)address, length));
	OK(getsockname(fd, (struct sockaddr *)address, &length));
	return fd;
}

TEST(a_socket_that_was_refused_carries_all_of_a_big_pipe)
{
	struct sockaddr_in address;
	int server = bound_socket(&address), client = OK(socket(AF_INET, SOCK_STREAM, 0));
	CHECK_ERRNO(connect(client, (struct sockaddr *)&address, sizeof(address)), ECONNREFUSED);
	OK(listen(server, 1));
	OK(connect(client, (struct sockaddr *)&address, sizeof(address)));

	struct ends source = open_pipe(0);
	OK(fcntl(source.write, F_SETPIPE_SZ, BIG_PIPE));
	CHECK_EQ(write(source.write, patterned(BIG_PIPE), BIG_PIPE), BIG_PIPE);
	close(source.write);
	pid_t pump = IN_CHILD(while (OK(splice(source.read, NULL, client, NULL, BIG_PIPE, 0)) > 0) continue);
	expect_pattern(OK(accept(server, NULL, NULL)), BIG_PIPE);
	CHECK_EQ(wait_for(pump), 0);
}

/* Event loops watch whatever they are given to read. */
TEST(the_blocking_random_device_can_be_watched)
{
	int epoll = OK(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN };
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, OK(open("/dev/random", O_RDONLY)), &event));
	CHECK_EQ(epoll_wait(epoll, &event, 1, 0), 1);
}
