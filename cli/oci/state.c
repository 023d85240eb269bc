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
#include "platform/base/host.h"

#define RECORD "kordon.json"
#define FOLDER_MODE 0700
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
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
	mkdir(path, FOLDER_MODE);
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

const char *state_root(void)
{
	if (globals.root)
		return globals.root[0] == '/' ? globals.root : path_from(getcwd(NULL, 0) ?: "/", globals.root);
	const char *path = runtime_folder("kordon");
	AUTO_CLOSE int fd = open_private_folder(path);
	if (fd < 0)
		die("cannot keep state in %s, which must be a folder of your own; choose another with --root", path);
	return path;
}

bool state_id_is_valid(const char *id)
{
	return id[0] && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= NAME_MAX && !is_listed(id, ". ..");
}

static struct state state_of(const char *id)
{
	if (!state_id_is_valid(id))
		die("invalid container ID '%s'; use letters, digits and _ + - .", id);
	return (struct state){ id, format_string("%s/%s", state_root(), id), .folder = -1, .lock = -1, .monitor = -1 };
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

struct state state_claim(const char *id)
{
	struct state state = state_of(id);
	if (!make_folders(state_root(), FOLDER_MODE))
		die("cannot create the state folder %s: %m", state_root());
	if (mkdir(state.path, FOLDER_MODE) < 0) {
		if (errno == EEXIST)
			die("container with given ID already exists: %s", id);
		die("cannot create %s: %m", state.path);
	}
	/* Until it is locked, a delete may take the empty folder away and another create make it anew. */
	if (!open_folder(&state, true) || faccessat(state.folder, RECORD, F_OK, 0) == 0)
		die("container %s was deleted while it was being created", id);
	state.record = (struct field){ json_object_new_object(), RECORD, "", 0 };
	state.now.status = STATUS_CREATING;
	put_number(state.record.value, "format", STATE_FORMAT);
	return state;
}

void state_save(const struct state *state)
{
	const char *text = json_text(state->record.value, false);
	if (!replace_file(state->folder, RECORD, text, strlen(text), STATE_FILE_MODE))
		die("cannot write the state in %s: %m", state->path);
}

void state_ask(struct state *state, uint32_t kind)
{
	struct monitor_reply *reply = &state->now;
	ssize_t length = 0;
	if (command_send(state->monitor, (struct control_command){ .kind = kind }, NULL) == 0)
		length = read(state->monitor, reply, sizeof(*reply));
	if (length <= 0)
		*reply = (struct monitor_reply){ .status = STATUS_STOPPED };
	else if (length != sizeof(*reply) || reply->version != CONTROL_VERSION || reply->status >= STATUS_COUNT)
		die("container %s runs under another version of Kordon; use that version, or delete --force",
		    state->id);
	if (reply->failure[0])
		die("%.*s", REPLY_TEXT_SIZE, reply->failure);
}

bool state_find(const char *id, bool lock, struct state *state)
{
	*state = state_of(id);
	size_t length;
	const char *text = open_folder(state, lock) ? read_file(state->folder, RECORD, &length) : NULL;
	if (!text)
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

const char *state_text(const struct state *state, const char *key)
{
	return field_string(field_of(state->record, key), "");
}

int state_pid(const struct state *state)
{
	return (int)field_unsigned(field_of(state->record, "pid"), INT_MAX);
}

const char *status_name(enum container_status status)
{
	static const char *const names[STATUS_COUNT] = { "stopped", "creating", "created", "running", "paused" };
	return names[status];
}

struct json_object *state_describe(const struct state *state)
{
	struct json_object *object = json_object_new_object();
	put_text(object, "ociVersion", OCI_VERSION);
	put_text(object, "id", state->id);
	put_number(object, "pid", state->now.status == STATUS_STOPPED ? 0 : (uint64_t)state_pid(state));
	put_text(object, "status", status_name(state->now.status));
	put_text(object, "bundle", state_text(state, "bundle"));
	put_text(object, "rootfs", state_text(state, "rootfs"));
	put_text(object, "created", state_text(state, "created"));
	if (field_keys(field_of(state->record, "annotations")).count > 0)
		put_field(object, "annotations", field_of(state->record, "annotations"));
	put_text(object, "owner", "");
	return object;
}
