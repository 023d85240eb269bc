/* Leases on files. */
#include <fcntl.h>
#include <signal.h>

#include "tests/guest/children.h"

static int open_with_lease(int type)
{
	write_file("file", "");
	int fd = OK(open("file", O_RDONLY));
	if (fcntl(fd, F_SETLEASE, type) < 0 && errno == EINVAL)
		test_skip("the file system has no leases");
	CHECK_EQ(fcntl(fd, F_GETLEASE), type);
	return fd;
}

TEST(other_opens_stand_in_the_way_of_a_lease)
{
	int fd = open_with_lease(F_RDLCK), reader = OK(open("file", O_RDONLY));
	CHECK_ERRNO(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
	OK(close(reader));
	OK(fcntl(fd, F_SETLEASE, F_WRLCK));
	OK(fcntl(fd, F_SETLEASE, F_UNLCK));
	OK(open("file", O_WRONLY));
	CHECK_ERRNO(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
}

TEST(an_open_warns_the_holder_and_waits_until_it_gives_way)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	OK(sigprocmask(SIG_BLOCK, &signals, NULL));
	int fd = open_with_lease(F_WRLCK);
	pid_t child = SPAWN(CHECK_ERRNO(open("file", O_RDONLY | O_NONBLOCK), EAGAIN); OK(open("file", O_RDONLY)));
	CHECK_EQ(sigwaitinfo(&signals, NULL), SIGIO);
	CHECK_EQ(fcntl(fd, F_GETLEASE), F_RDLCK);
	wait_until_sleeping(child);
	OK(fcntl(fd, F_SETLEASE, F_RDLCK));
	CHECK_EQ(wait_for(child), 0);
}
