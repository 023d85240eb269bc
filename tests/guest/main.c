/* guest-tests [PREFIX...] runs the tests whose FILE.NAME starts with a prefix, or all of them,
 * in folders below $TMPDIR. $KORDON_PATIENCE is the time limit of each, in seconds. */
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/guest/test.h"

#define SKIP_STATUS 77
#define TIME_LIMIT_SECONDS 60
#define MAX_ENTRIES 4096

static struct entry {
	char name[160];
	void (*test)(void);
	int (*helper)(int argc, char **argv);
} entries[MAX_ENTRIES];
static int entry_count;
static const char *running = "helper";
const char *test_program;

void test_register(const char *file, const char *name, void (*test)(void))
{
	const char *base = strrchr(file, '/') + 1;
	struct entry *entry = &entries[entry_count++];
	snprintf(entry->name, sizeof(entry->name), "%.*s.%s", (int)strcspn(base, "."), base, name);
	entry->test = test;
}

void helper_register(const char *name, int (*helper)(int argc, char **argv))
{
	struct entry *entry = &entries[entry_count++];
	snprintf(entry->name, sizeof(entry->name), "%s", name);
	entry->helper = helper;
}

void test_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	fprintf(stderr, "%s:%d: ", file, line);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	_exit(EXIT_FAILURE);
}

void test_skip(const char *why)
{
	printf("skip %s: %s\n", running, why);
	_exit(SKIP_STATUS);
}

int wait_for(pid_t child)
{
	int status;
	while (waitpid(child, &status, 0) != child)
		CHECK_EQ(errno, EINTR);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void sleep_ms(int milliseconds)
{
	struct timespec left = { milliseconds / 1000, milliseconds % 1000 * 1000000L };
	while (nanosleep(&left, &left) != 0)
		CHECK_EQ(errno, EINTR);
}

void write_file(const char *path, const char *contents)
{
	int fd = OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
	CHECK_EQ(write(fd, contents, strlen(contents)), strlen(contents));
	CHECK_EQ(close(fd), 0);
}

char *read_file(const char *path)
{
	char *contents = NULL, block[4096];
	size_t length;
	FILE *copy = open_memstream(&contents, &length);
	int fd = OK(open(path, O_RDONLY));
	for (ssize_t count; (count = OK(read(fd, block, sizeof(block)))) > 0;)
		fwrite(block, 1, count, copy);
	close(fd);
	fclose(copy);
	return contents;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	remove(path);
	return 0;
}

static pid_t running_group;

static void time_is_up(int signo)
{
	(void)signo;
	kill(-running_group, SIGKILL);
	kill(running_group, SIGKILL);
}

static int run(const struct entry *entry)
{
	char folder[4096];
	snprintf(folder, sizeof(folder), "%s/guest-test.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	CHECK(mkdtemp(folder) && chmod(folder, 0755) == 0);
	running = entry->name;
	running_group = OK(fork());
	if (running_group == 0) {
		for (int signo = 1; signo < NSIG; signo++)
			signal(signo, SIG_DFL);
		umask(022);
		CHECK(setpgid(0, 0) == 0 && chdir(folder) == 0);
		entry->test();
		_exit(EXIT_SUCCESS);
	}
	const char *patience = getenv("KORDON_PATIENCE");
	alarm(patience ? (unsigned)strtoul(patience, NULL, 10) : TIME_LIMIT_SECONDS);
	/* The group's number stays ours until its leader is reaped. */
	siginfo_t ended;
	while (waitid(P_PID, running_group, &ended, WEXITED | WNOWAIT) != 0)
		CHECK_EQ(errno, EINTR);
	alarm(0);
	kill(-running_group, SIGKILL);
	int status = wait_for(running_group);
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return status;
}

static bool wanted(const char *name, int count, char **prefixes)
{
	for (int i = 0; i < count; i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return count == 0;
}

int main(int argc, char **argv)
{
	test_program = realpath(argv[0], NULL) ?: "/proc/self/exe";
	if (argc > 2 && strcmp(argv[1], "--helper") == 0) {
		for (int i = 0; i < entry_count; i++)
			if (entries[i].helper && strcmp(entries[i].name, argv[2]) == 0)
				return entries[i].helper(argc - 2, argv + 2);
		test_fail(__FILE__, __LINE__, "no helper named %s", argv[2]);
	}

	int passed = 0, failed = 0, skipped = 0;
	setvbuf(stdout, NULL, _IONBF, 0);
	signal(SIGALRM, time_is_up);
	for (int i = 0; i < entry_count; i++) {
		if (!entries[i].test || !wanted(entries[i].name, argc - 1, argv + 1))
			continue;
		int status = run(&entries[i]);
		if (status == EXIT_SUCCESS) {
			passed++;
		} else if (status == SKIP_STATUS) {
			skipped++;
		} else {
			printf("FAIL %s: status %d\n", entries[i].name, status);
			failed++;
		}
	}
	printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
	return failed || passed + skipped == 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
