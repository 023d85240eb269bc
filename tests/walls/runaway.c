/* Takes one kind of resource until it is refused or killed. `runaway KIND [PATH]` exits with REFUSED after the first
 * error, which it names, and if it never meets one it says so and waits for the end of its input. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define REFUSED 3
#define PAGE 4096L
#define MIB (1L << 20)
#define GIB (1L << 30)
#define FIRST_FREE_ADDRESS (64 * GIB)

static const char *path;
static char bytes[64 * 1024];

static long check(long result, const char *call)
{
	if (result != -1)
		return result;
	dprintf(STDOUT_FILENO, "%s: %m\n", call);
	_exit(REFUSED);
}
#define CHECK(call) check((long)(call), #call)

static char *map(long address, long length, int protection, int flags, int fd)
{
	return (char *)CHECK(mmap((void *)address, (size_t)length, protection, flags | MAP_NORESERVE, fd, 0));
}

static void fill(int fd)
{
	while (write(fd, bytes, sizeof(bytes)) > 0)
		;
	if (errno != EAGAIN)
		check(-1, "write");
}

static void memory(long step)
{
	memset(map(0, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), (int)step | 1, MIB);
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

static _Noreturn void stay(int fd)
{
	_exit(read(fd, bytes, 1) != 0);
}

/* The children end when this process does. */
static void forks(long step)
{
	static int tether[2];
	if (step == 0)
		CHECK(pipe(tether));
	if (CHECK(fork()) > 0)
		return;
	close(tether[1]);
	stay(tether[0]);
}

static void threads(long step)
{
	pthread_t thread;
	errno = pthread_create(&thread, NULL, wait_for_ever, (void *)step);
	check(errno ? -1 : 0, "pthread_create");
}

static void descriptors(long step)
{
	CHECK(eventfd((unsigned)step, 0));
}

static void inodes(long step)
{
	char name[256];
	snprintf(name, sizeof(name), "%0200ld", step);
	CHECK(mknod(name, S_IFREG | 0600, 0));
}

static void file_data(long step)
{
	static int fd;
	if (step == 0)
		fd = (int)CHECK(creat("data", 0600));
	fill(fd);
}

static void folders(long step)
{
	char name[256];
	snprintf(name, sizeof(name), "%0200ld", step);
	CHECK(mkdir(name, 0700));
	CHECK(chdir(name));
}

static void mappings(long step)
{
	map(FIRST_FREE_ADDRESS + step * 2 * PAGE, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
}

/* Each costs the host two page tables. */
static void far_mappings(long step)
{
	*map(FIRST_FREE_ADDRESS + step * GIB, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) = 1;
}

/* Each costs the host a mapping, and the sandbox no page. */
static void file_mappings(long step)
{
	static int fd;
	if (step == 0)
		fd = (int)CHECK(open("/bin/sh", O_RDONLY));
	bytes[0] = *map(FIRST_FREE_ADDRESS + step * PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd);
}

/* The sentry reads a large host file, at a new place each time, through a mapping of its own. */
static void views(long step)
{
	static int fd, sink[2];
	static char *held;
	if (step == 0) {
		fd = (int)CHECK(open(path, O_RDONLY));
		held = map(0, PAGE, PROT_READ, MAP_SHARED, fd);
		CHECK(pipe(sink));
	}
	char *page = (char *)CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, step * GIB));
	CHECK(write(sink[1], page, 1));
	CHECK(read(sink[0], bytes, 1));
	CHECK(munmap(page, PAGE));
	bytes[0] = *held;
}

static void pipes(long step)
{
	int ends[2];
	CHECK(pipe2(ends, O_NONBLOCK));
	if (step % 2)
		fcntl(ends[1], F_SETPIPE_SZ, MIB);
	fill(ends[1]);
}

static void unix_sockets(long step)
{
	int ends[2];
	CHECK(socketpair(AF_UNIX, (step % 2 ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK, 0, ends));
	fill(ends[0]);
}

static int bind_to_loopback(int type, struct sockaddr_in *address)
{
	*address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = (int)CHECK(socket(AF_INET, type, 0));
	CHECK(bind(fd, (struct sockaddr *)address, sizeof(*address)));
	CHECK(getsockname(fd, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) }));
	return fd;
}

static void tcp_sockets(long step)
{
	static struct sockaddr_in address;
	static int listener;
	if (step == 0)
		CHECK(listen(listener = bind_to_loopback(SOCK_STREAM, &address), 1));
	int fd = (int)CHECK(socket(AF_INET, SOCK_STREAM, 0));
	CHECK(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	CHECK(accept(listener, NULL, NULL));
	CHECK(fcntl(fd, F_SETFL, O_NONBLOCK));
	fill(fd);
}

static void udp_sockets(long step)
{
	struct sockaddr_in address;
	int fd = bind_to_loopback(SOCK_DGRAM, &address);
	for (long i = 0; i < 8 + step % 2; i++)
		CHECK(sendto(fd, bytes, sizeof(bytes) / 2, 0, (struct sockaddr *)&address, sizeof(address)));
}

static void timers(long step)
{
	timer_t timer;
	CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_notify = SIGEV_NONE }, &timer));
	CHECK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = 1000 + step }, NULL));
}

static void signals(long step)
{
	if (step == 0) {
		sigset_t all;
		sigfillset(&all);
		sigprocmask(SIG_BLOCK, &all, NULL);
	}
	CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){ .sival_int = (int)step }));
}

static void epoll_nests(long step)
{
	static int inner;
	int outer = (int)CHECK(epoll_create1(0));
	if (step > 0)
		CHECK(epoll_ctl(outer, EPOLL_CTL_ADD, inner, &(struct epoll_event){ .events = EPOLLIN }));
	inner = outer;
}

static void attributes(long step)
{
	char name[32];
	snprintf(name, sizeof(name), "%ld", step);
	CHECK(mknod(name, S_IFREG | 0600, 0));
	CHECK(setxattr(name, "user.ballast", bytes, sizeof(bytes), 0));
}

/* Each new one watches the same thousand, which in turn watch one more. */
static void epolls(long step)
{
	static int inner[1000];
	struct epoll_event event = { .events = EPOLLIN };
	for (size_t i = 0; step == 0 && i < sizeof(inner) / sizeof(*inner); i++) {
		inner[i] = (int)CHECK(epoll_create1(0));
		CHECK(epoll_ctl(inner[i], EPOLL_CTL_ADD, (int)CHECK(epoll_create1(0)), &event));
	}
	int outer = (int)CHECK(epoll_create1(0));
	for (size_t i = 0; i < sizeof(inner) / sizeof(*inner); i++)
		CHECK(epoll_ctl(outer, EPOLL_CTL_ADD, inner[i], &event));
}

static void watches(long step)
{
	static int fd;
	char name[PAGE];
	if (step == 0)
		fd = (int)CHECK(inotify_init());
	snprintf(name, sizeof(name), "%s/%ld", path, step);
	CHECK(mknod(name, S_IFREG | 0600, 0));
	CHECK(inotify_add_watch(fd, name, IN_MODIFY));
}

static const struct {
	const char *name;
	void (*take)(long step);
	long steps; /* enough to go far past the test's limits, and not so many as to hurt a host */
} kinds[] = {
	{ "memory", memory, 600 },
	{ "forks", forks, 1000 },
	{ "threads", threads, 1000 },
	{ "descriptors", descriptors, 4000000 },
	{ "inodes", inodes, 4000000 },
	{ "file-data", file_data, 1 },
	{ "folders", folders, 4000000 },
	{ "mappings", mappings, 200000 },
	{ "far-mappings", far_mappings, 100000 },
	{ "file-mappings", file_mappings, 15000 },
	{ "views", views, 2000 },
	{ "pipes", pipes, 10000 },
	{ "unix-sockets", unix_sockets, 10000 },
	{ "tcp-sockets", tcp_sockets, 2000 },
	{ "udp-sockets", udp_sockets, 10000 },
	{ "timers", timers, 4000000 },
	{ "signals", signals, 8000000 },
	{ "epoll-nests", epoll_nests, 10000 },
	{ "attributes", attributes, 10000 },
	{ "epolls", epolls, 10000 },
	{ "watches", watches, 100000 },
};

static void raise_to_hard_limit(int resource)
{
	struct rlimit limit;
	getrlimit(resource, &limit);
	setrlimit(resource, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int main(int argc, char **argv)
{
	raise_to_hard_limit(RLIMIT_NOFILE);
	raise_to_hard_limit(RLIMIT_SIGPENDING);
	path = argv[argc - 1];
	for (size_t i = 0; argc > 1 && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (strcmp(argv[1], kinds[i].name) != 0)
			continue;
		for (long step = 0; step < kinds[i].steps; step++)
			kinds[i].take(step);
		dprintf(STDOUT_FILENO, "never refused\n");
		stay(STDIN_FILENO);
	}
	return EXIT_FAILURE;
}
