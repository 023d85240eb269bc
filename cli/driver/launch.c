/* Finds the `kordon` program for a server, and starts its commands. */
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/driver/driver.h"
#include "cli/globals.h"
#include "cli/launch.h"
#include "cli/oci/sockets.h"
#include "cli/oci/state.h"
#include "cli/paths.h"
#include "platform/base/host.h"

static struct strings prefix; /* the program, and the global flags that every command gets */
static const char *sandboxes;

void driver_become(const char *helper)
{
	program_arguments[0] = realpath("/proc/self/exe", NULL);
	if (!program_arguments[0])
		die("cannot find Kordon's own program: %m");
	errno = -(int)host_call(execveat, open_helper(helper), "", program_arguments, environ, AT_EMPTY_PATH);
	die("cannot run %s: %m", helper);
}

char **driver_init(char **argv, const char *command)
{
	const struct flag *const tables[] = { global_flags, NULL };
	char **name = argv[0] && argv[0][0] == '/' ? flags_parse(argv + 1, tables, "kordon") : NULL;
	if (!name || !name[0] || strcmp(name[0], command) != 0)
		die("this is a part of Kordon and does not run alone; see kordon %s --help", command);
	strings_add(&prefix, argv[0]);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	for (; name > argv + 1; name--)
		name[0] = name[-1];
	return argv + 2;
}

void driver_take_globals(void)
{
	if (globals.root) {
		globals.root = path_from(current_folder(), globals.root);
		strings_add(&prefix, format_string("--root=%s", globals.root));
	}
	strings_add(&prefix, format_string("--platform=%s", globals.platform));
	sandboxes = state_roots().items[0];
}

static int spawn(char *const *argv, const posix_spawn_file_actions_t *actions)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	int pid, error = posix_spawn(&pid, prefix.items[0], actions, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	return error ? -error : pid;
}

int driver_spawn(const char *const *words, const int streams[STREAM_COUNT], const char *folder)
{
	struct strings argv = strings_of(prefix.items, prefix.count);
	for (; *words; words++)
		strings_add(&argv, *words);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	int error = folder ? posix_spawn_file_actions_addchdir_np(&actions, folder) : 0;
	for (int fd = 0; fd < STREAM_COUNT && !error; fd++)
		error = streams[fd] < 0 ? posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0)
					: posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
	int pid = error ? -error : spawn((char *const *)argv.items, &actions);
	posix_spawn_file_actions_destroy(&actions);
	free(argv.items);
	return pid;
}

const char *driver_root(void)
{
	return sandboxes;
}

int driver_connect(const char *name)
{
	if (!state_id_is_valid(name))
		return -ENOENT;
	char *path = format_string("%s/%s", sandboxes, name);
	AUTO_CLOSE int folder = (int)host_call(openat, AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	free(path);
	if (folder < 0)
		return folder;
	int keeper = socket_connect(folder, STATE_SOCKET, SOCK_SEQPACKET);
	return keeper < 0 ? -errno : keeper;
}

int driver_files(const char *name, const struct files_user *user, struct files **out)
{
	AUTO_CLOSE int keeper = driver_connect(name);
	return keeper < 0 ? -EPIPE : files_connect(keeper, user, out);
}
