/* Finds, makes and removes containers' state. */
#include "cli/oci/state.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/globals.h"
#include "cli/oci/files.h"
#include "cli/oci/sockets.h"
#include "cli/paths.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define RECORD "kordon.json"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
#define REPLY_RECHECK_MS 200
#define FIRST_USER_NAMESPACE_INODE 0xeffffffd

static bool lacks_real_root(void)
{
	struct stat status;
	return geteuid() != 0 ||
	       (stat("/proc/self/ns/user", &status) == 0 && status.st_ino != FIRST_USER_NAMESPACE_INODE);
}

bool is_rootless(void)
{
	return strcmp(globals.rootless, "auto") == 0 ? lacks_real_root() : strcmp(globals.rootless, "false") != 0;
}

static const char *runtime_folder(const char *name)
{
	const char *own = getenv("XDG_RUNTIME_DIR");
	if (own && own[0] == '/' && lacks_real_root())
		return format_string("%s/%s", own, name);
	return geteuid() == 0 ? format_string("/run/%s", name) : format_string("/tmp/%s-%u", name, geteuid());
}

/* Somebody else may have made it first, as in /tmp. */
static int open_private_folder(const char *path)
{
	struct stat status;
	mkdir(path, STATE_FOLDER_MODE);
	int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)))
		return fd;
	host_close(fd);
	return -1;
}

int state_open_cache(void)
{
	return open_private_folder(runtime_folder("kordon-cache"));
}

const char *state_home(void)
{
	const char *own = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	if (own && own[0] == '/')
		return path_from(own, "kordon");
	/* Under sudo it may be another user's, who could not use the folders that root made there. */
	struct stat status;
	if (!home || home[0] != '/' || (geteuid() == 0 && stat(home, &status) == 0 && status.st_uid != 0))
		home = user_home("/", geteuid());
	return home ? path_from(home, ".local/state/kordon") : NULL;
}

static const char *root_of_containers(void)
{
	static const char *path;
	if (path)
		return path;
	if (globals.root)
		return path = globals.root[0] == '/' ? globals.root : path_from(getcwd(NULL, 0) ?: "/", globals.root);
	path = runtime_folder("kordon");
	AUTO_CLOSE int fd = open_private_folder(path);
	if (fd < 0)
		die("cannot keep state in %s, which must be a folder of your own; choose another with --root", path);
	return path;
}

/* NULL if there is none. Another user's will not do, since its records say what is mounted and run. */
static const char *root_of_named(void)
{
	const char *home = globals.root ? NULL : state_home();
	struct stat status;
	if (!home)
		return globals.root ? root_of_containers() : NULL;
	const char *path = path_from(home, "sandboxes");
	return stat(path, &status) == 0 ? (status.st_uid == geteuid() ? path : NULL) : errno == ENOENT ? path : NULL;
}

struct strings state_roots(void)
{
	struct strings roots = { 0 };
	const char *named = root_of_named();
	if (named && !globals.root)
		strings_add(&roots, named);
	strings_add(&roots, root_of_containers());
	return roots;
}

bool state_id_is_valid(const char *id)
{
	return id[0] && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= NAME_MAX && !is_listed(id, ". ..");
}

static struct state state_in(const char *root, const char *id)
{
	return (struct state){ id, format_string("%s/%s", root, id), .folder = -1, .lock = -1, .monitor = -1 };
}

/* In the root that has it, or else in the last. */
static struct state state_of(const char *id)
{
	if (!state_id_is_valid(id))
		die("invalid container ID '%s'; use letters, digits and _ + - .", id);
	const char *named = globals.root ? NULL : root_of_named();
	struct state state = state_in(named ?: "", id);
	return named && access(state.path, F_OK) == 0 ? state : state_in(root_of_containers(), id);
}

/* The lock has a descriptor of its own, which the monitor can close. */
static bool open_folder(struct state *state, bool lock)
{
	state->folder = open(state->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (state->folder < 0 && errno != ENOENT && errno != ENOTDIR)
		die("cannot open %s: %m", state->path);
	if (state->folder < 0 || !lock)
		return state->folder >= 0;
	state->lock = openat(state->folder, ".", O_RDONLY | O_CLOEXEC);
	return state->lock >= 0 && flock(state->lock, LOCK_EX) == 0;
}

bool state_try_lock(struct state *state)
{
	if (state->lock < 0)
		state->lock = openat(state->folder, ".", O_RDONLY | O_CLOEXEC);
	return state->lock >= 0 && flock(state->lock, LOCK_EX | LOCK_NB) == 0;
}

/* A crash of the host can leave an empty one. */
static bool has_record(const struct state *state)
{
	struct stat status;
	return fstatat(state->folder, RECORD, &status, 0) == 0 && status.st_size > 0;
}

void state_remove_remnant(const struct state *state)
{
	static const char *const names[] = { RECORD, STATE_SOCKET, STATE_EXIT, STATE_OUTPUT, STATE_OLDER_OUTPUT };
	/* The lock shows that the path is still this folder's. */
	struct stat status;
	if (state->lock < 0 || fstat(state->lock, &status) < 0 || status.st_nlink == 0 || has_record(state))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		unlinkat(state->folder, names[i], 0);
	rmdir(state->path);
}

static _Noreturn void refuse_taken(const char *id, bool is_named)
{
	if (is_named)
		die("a sandbox named %s already exists; choose another name, or use kordon start or kordon delete", id);
	die("container with given ID already exists: %s", id);
}

/* Names are one space, whichever root holds them. */
static void refuse_if_taken(const char *id, bool is_named)
{
	struct state found = state_of(id);
	if (!open_folder(&found, false))
		return;
	if (is_named && state_try_lock(&found))
		state_remove_remnant(&found);
	host_close(found.lock);
	close(found.folder);
	if (access(found.path, F_OK) == 0)
		refuse_taken(id, is_named);
}

struct state state_claim(const char *id, bool is_named)
{
	refuse_if_taken(id, is_named);
	const char *root = is_named ? root_of_named() : root_of_containers();
	if (!root)
		die("there is no home of your own to keep the sandbox in; set XDG_STATE_HOME, or give --root");
	struct state state = state_in(root, id);
	if (!make_folders(root, STATE_FOLDER_MODE))
		die("cannot create the state folder %s: %m; choose another with --root", root);
	if (mkdir(state.path, STATE_FOLDER_MODE) < 0) {
		if (errno == EEXIST)
			refuse_taken(id, is_named);
		die("cannot create %s: %m", state.path);
	}
	/* Until it is locked, a delete may take the empty folder away and another create make it anew. */
	if (!open_folder(&state, true) || faccessat(state.folder, RECORD, F_OK, 0) == 0)
		die("container %s was deleted while it was being created", id);
	state.record = (struct field){ json_object_new_object(), RECORD, "", 0 };
	state.now.status = STATUS_CREATING;
	put_number(state.record.value, "format", STATE_FORMAT);
	put_text(state.record.value, "created", time_stamp(wall_clock()));
	return state;
}

bool state_try_save(const struct state *state)
{
	const char *text = json_text(state->record.value, false);
	return replace_file(state->folder, RECORD, text, strlen(text), STATE_FILE_MODE);
}

void state_save(const struct state *state)
{
	if (!state_try_save(state))
		die("cannot write the state in %s: %m", state->path);
}

void state_make_durable(const struct state *state)
{
	static const char *const names[] = { RECORD, ".", ".." };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO_CLOSE int fd = openat(state->folder, names[i], O_RDONLY | O_CLOEXEC);
		fsync(fd);
	}
}

static bool is_suspended(int pid)
{
	char *text = read_file(AT_FDCWD, format_string("/proc/%d/stat", pid), NULL);
	const char *name_end = text ? strrchr(text, ')') : NULL;
	bool is_stopped = name_end && starts_with(name_end, ") T");
	free(text);
	return is_stopped;
}

/* False if the keeper is in the foreground of a shell's job, and Ctrl-Z has stopped that. */
static bool await_reply(const struct state *state)
{
	while (poll(&(struct pollfd){ .fd = state->monitor, .events = POLLIN }, 1, REPLY_RECHECK_MS) == 0)
		if (state_is_named(state) && is_suspended(state_pid(state)))
			return false;
	return true;
}

void state_request(struct state *state, uint32_t kind, const struct descriptors *fds)
{
	struct monitor_reply *reply = &state->now;
	*reply = (struct monitor_reply){ .status = STATUS_STOPPED };
	if (command_send(state->monitor, (struct control_command){ .kind = kind }, fds) < 0)
		return;
	if (!await_reply(state)) {
		if (kind != REQUEST_STATUS)
			die("the kordon do that runs %s is suspended, and will act on this once it is continued",
			    state->id);
		reply->status = STATUS_PAUSED;
		return;
	}
	ssize_t length = read(state->monitor, reply, sizeof(*reply));
	if (length <= 0)
		return;
	if (length < (ssize_t)offsetof(struct monitor_reply, failure) + REPLY_TEXT_SIZE ||
	    reply->version != CONTROL_VERSION || reply->status >= STATUS_COUNT)
		die("container %s runs under another version of Kordon; use that version, or delete --force",
		    state->id);
	if (reply->failure[0])
		die("%.*s", REPLY_TEXT_SIZE, reply->failure);
}

void state_ask(struct state *state, uint32_t kind)
{
	state_request(state, kind, NULL);
}

bool state_find(const char *id, bool lock, struct state *state)
{
	*state = state_of(id);
	size_t length;
	const char *text = open_folder(state, lock) ? read_file(state->folder, RECORD, &length) : NULL;
	if (!text || length == 0)
		return false;
	state->record = field_parse(text, length, format_string("%s/" RECORD, state->path));
	if (field_id(field_of(state->record, "format")) != STATE_FORMAT)
		die("container %s was made by another version of Kordon; use that version", id);
	state->monitor = socket_connect(state->folder, STATE_SOCKET, SOCK_SEQPACKET);
	return true;
}

static bool is_locked(const struct state *state)
{
	AUTO_CLOSE int fd = openat(state->folder, ".", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

void state_refresh(struct state *state)
{
	state_ask(state, REQUEST_STATUS);
	if (!state_pid(state) && is_locked(state))
		state->now.status = STATUS_CREATING;
}

struct state state_open(const char *id)
{
	struct state state;
	if (!state_find(id, false, &state))
		die("container does not exist: %s", id);
	state_refresh(&state);
	return state;
}

void state_remove(const struct state *state)
{
	DIR *listing = fdopendir(openat(state->folder, ".", O_RDONLY | O_CLOEXEC));
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (entry->d_type != DT_DIR && strcmp(entry->d_name, RECORD) != 0)
			unlinkat(state->folder, entry->d_name, 0);
	if (listing)
		closedir(listing);
	unlinkat(state->folder, RECORD, 0);
	if (rmdir(state->path) < 0 && errno != ENOENT)
		die("cannot remove %s: %m", state->path);
}
