/* What the tests of descriptors share. */
#include "tests/guest/io.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>

volatile sig_atomic_t signals_caught;

void *bad_address(void)
{
	return OK(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

struct ends open_pipe(int flags)
{
	int fds[2];
	OK(pipe2(fds, flags));
	return (struct ends){ fds[0], fds[1] };
}

int open_with(const char *path, const char *contents, int flags)
{
	write_file(path, contents);
	return OK(open(path, flags));
}

size_t fill(int fd)
{
	static const char page[PAGE];
	int flags = OK(fcntl(fd, F_GETFL));
	size_t total = 0;
	OK(fcntl(fd, F_SETFL, flags | O_NONBLOCK));
	for (ssize_t count; (count = write(fd, page, sizeof(page))) > 0;)
		total += count;
	CHECK_EQ(errno, EAGAIN);
	OK(fcntl(fd, F_SETFL, flags));
	return total;
}

void send_text(int fd, const char *text)
{
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

const char *receive(int fd, size_t length)
{
	static char text[PIPE_CAPACITY + 1];
	CHECK(length < sizeof(text));
	text[OK(read(fd, text, length))] = '\0';
	return text;
}

int events_of(int fd)
{
	struct pollfd request = { .fd = fd, .events = POLLIN | POLLOUT };
	OK(poll(&request, 1, 0));
	return request.revents;
}

static char pattern_at(size_t index)
{
	return (char)(index % 251);
}

char *patterned(size_t length)
{
	char *bytes = malloc(length);
	CHECK(bytes != NULL);
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_at(i);
	return bytes;
}

void expect_pattern(int fd, size_t length)
{
	char block[5000];
	for (size_t done = 0; done < length;) {
		ssize_t count = read(fd, block, length - done < sizeof(block) ? length - done : sizeof(block));
		CHECK(count > 0);
		for (ssize_t i = 0; i < count; i++)
			CHECK_EQ(block[i], pattern_at(done++));
	}
}

static void count_one(int signo)
{
	(void)signo;
	signals_caught++;
}

void count_signal(int signo, int flags)
{
	OK(sigaction(signo, &(struct sigaction){ .sa_handler = count_one, .sa_flags = flags }, NULL));
}

void keep_interrupting(int flags)
{
	const struct timeval period = { .tv_usec = 10000 };
	count_signal(SIGALRM, flags);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL));
}

sigset_t block_one_signal(int signo)
{
	sigset_t set, old;
	sigemptyset(&set);
	sigaddset(&set, signo);
	OK(sigprocmask(SIG_BLOCK, &set, &old));
	return old;
}
