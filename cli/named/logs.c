/* `logs`: prints what the keeper has stored of a sandbox's output. */
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "cli/escapes.h"
#include "cli/named/named.h"
#include "cli/oci/commands.h"
#include "platform/base/host.h"

#define CHUNK_BYTES (16 * KIB)

/* A terminal gets only the escape sequences that a guest may send it. */
static void print_rest(int file)
{
	static struct escape_filter filter;
	uint8_t bytes[CHUNK_BYTES], vetted[CHUNK_BYTES + LONGEST_ESCAPE];
	bool is_terminal = isatty(STDOUT_FILENO);
	for (ssize_t got; (got = read(file, bytes, sizeof(bytes))) > 0;) {
		size_t length = is_terminal ? escapes_filter(&filter, bytes, (size_t)got, vetted) : (size_t)got;
		if (!write_all(STDOUT_FILENO, is_terminal ? vetted : bytes, length))
			die("cannot write the output: %m");
	}
}

static bool is_same_file(int one, int other)
{
	struct stat first, second;
	return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_ino == second.st_ino;
}

/* Goes on from where `*file` stands, and into the file that has taken its place, if one has. */
static void print_news(int folder, int *file)
{
	int newest = openat(folder, STATE_OUTPUT, O_RDONLY | O_CLOEXEC);
	print_rest(*file);
	if (newest < 0 || is_same_file(*file, newest)) {
		host_close(newest);
		return;
	}
	host_close(*file);
	*file = newest;
	print_rest(*file);
}

static int watch_folder(const char *path)
{
	int fd = must(inotify_init1(IN_CLOEXEC | IN_NONBLOCK), "follow the output");
	must(inotify_add_watch(fd, path, IN_MODIFY), "follow the output");
	return fd;
}

/* False once the sandbox has stopped. */
static bool await_news(int changes, int keeper)
{
	struct pollfd fds[] = { { .fd = changes, .events = POLLIN }, { .fd = keeper } };
	char events[CHUNK_BYTES];
	poll(fds, ARRAY_SIZE(fds), -1);
	while (read(changes, events, sizeof(events)) > 0)
		;
	return !fds[1].revents;
}

int logs_command(UNUSED int argc, char **argv)
{
	static bool follow;
	static const struct flag flags[] = {
		{ "follow", 'f', FLAG_SWITCH, NULL, "go on until the sandbox stops", .on = &follow }, { 0 }
	};
	static const struct syntax syntax = {
		"NAME", "Prints the latest output of a detached sandbox's command and background processes.", flags, 1,
		1
	};
	struct state state = state_open(oci_begin(argv, &syntax).items[0]);
	if (!state_is_named(&state) && !field_bool(field_of(state.record, "isCopy")))
		die("%s is a container, whose output its engine has; ask the engine", state.id);
	bool goes_on = follow && state.now.status != STATUS_STOPPED && state.monitor >= 0;
	AUTO_CLOSE int changes = goes_on ? watch_folder(state.path) : -1;
	AUTO_CLOSE int file = openat(state.folder, STATE_OLDER_OUTPUT, O_RDONLY | O_CLOEXEC);
	print_news(state.folder, &file);
	while (goes_on) {
		goes_on = await_news(changes, state.monitor);
		print_news(state.folder, &file);
	}
	return EXIT_SUCCESS;
}
