/* `kordon install` and `uninstall`: Kordon's entry among the runtimes in Docker's daemon.json.
 * A file that is not understood is left alone, and so is one that needs no change. */
#include <json-c/json.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/globals.h"
#include "cli/paths.h"

#define RUNTIME_NAME "kordon"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define JSON_SPACE " \t\r\n"
#define LAYOUT (JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE)
#define NEW_FILE_MODE 0644
#define NEW_FOLDER_MODE 0755

static const char *config_file = "/etc/docker/daemon.json";

static const struct flag flags[] = {
	{ "config-file", 0, FLAG_VALUE, "FILE", "default: /etc/docker/daemon.json", .value = &config_file },
	{ 0 },
};

struct daemon_file {
	const char *path; /* absolute, and past any symbolic link */
	int folder; /* locked until we exit */
	struct stat status;
	struct json_object *settings;
};

static void take_flags(char **argv, const char *command, const char *usage)
{
	char **rest = command_flags(argv + 1, command, flags, usage);
	if (rest[0])
		die("unexpected argument '%s'; to name a file, use --config-file %s", rest[0], rest[0]);
	if (!config_file[0])
		die("--config-file needs the name of a file");
}

static unsigned line_at(const char *text, size_t offset)
{
	unsigned line = 1;
	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

/* Like dockerd, it takes a blank file for one with no settings. */
static struct json_object *parse_settings(const char *text)
{
	if (starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	if (!text[strspn(text, JSON_SPACE)])
		return json_object_new_object();
	struct json_tokener *tokener = json_tokener_new();
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	struct json_object *settings = json_tokener_parse_ex(tokener, text, -1);
	if (json_tokener_get_error(tokener) != json_tokener_success)
		die("%s is not valid JSON: line %u: %s; correct it first", config_file,
		    line_at(text, min(json_tokener_get_parse_end(tokener), strlen(text))),
		    json_tokener_error_desc(json_tokener_get_error(tokener)));
	json_tokener_free(tokener);
	if (!json_object_is_type(settings, json_type_object))
		die("%s must hold a JSON object; correct it first", config_file);
	return settings;
}

static void read_settings(struct daemon_file *file)
{
	if (stat(file->path, &file->status) < 0 && errno == ENOENT) {
		file->status = (struct stat){ .st_mode = NEW_FILE_MODE, .st_uid = (uid_t)-1, .st_gid = (gid_t)-1 };
		file->settings = json_object_new_object();
		return;
	}
	if (!S_ISREG(file->status.st_mode))
		die("%s is not a regular file", config_file);
	FILE *stream = fopen(file->path, "re");
	char *text = NULL;
	size_t room = 0;
	ssize_t length = stream ? getdelim(&text, &room, '\0', stream) : -1;
	if (!stream || ferror(stream))
		die("cannot read %s: %m", config_file);
	if (length > 0 && !text[length - 1])
		die("%s is not UTF-8 text; save it as that first", config_file);
	file->settings = parse_settings(length > 0 ? text : "");
	free(text);
	fclose(stream);
}

static struct daemon_file open_daemon_file(void)
{
	struct daemon_file file = { .path = realpath(config_file, NULL) };
	if (!file.path && errno != ENOENT)
		die("cannot open %s: %m", config_file);
	if (!file.path && lstat(config_file, &file.status) == 0)
		die("%s is a link to a file that does not exist; create that file first", config_file);
	if (!file.path)
		file.path = path_from(get_current_dir_name() ?: "/", config_file);
	const char *folder = path_parent(file.path);
	if (mkdir(folder, NEW_FOLDER_MODE) < 0 && errno != EEXIST)
		die("cannot create %s: %m", folder);
	file.folder = must(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), format_string("open %s", folder));
	must(flock(file.folder, LOCK_EX), format_string("lock %s", folder));
	read_settings(&file);
	return file;
}

/* The new text takes the old one's place only once all of it is on the disk. */
static void save(const struct daemon_file *file, const char *change)
{
	char *text = format_string("%s\n", json_object_to_json_string_ext(file->settings, LAYOUT));
	char *draft = format_string("%s.XXXXXX", file->path);
	int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		die("cannot write %s: %m%s", config_file, errno == EACCES ? "; try sudo" : "");
	if (!write_all(fd, text, strlen(text)) || fchown(fd, file->status.st_uid, file->status.st_gid) < 0 ||
	    fchmod(fd, file->status.st_mode & ALLPERMS) < 0 || fsync(fd) < 0 || rename(draft, file->path) < 0) {
		const char *cause = strerror(errno);
		unlink(draft);
		die("cannot write %s: %s", config_file, cause);
	}
	fsync(file->folder);
	if (isatty(STDERR_FILENO))
		say("%s %s; Docker sees it after: systemctl reload docker", change, config_file);
}

/* Adds an empty one if it is missing. */
static struct json_object *member_object(struct json_object *parent, const char *name)
{
	struct json_object *member = json_object_object_get(parent, name);
	if (!member)
		json_object_object_add(parent, name, member = json_object_new_object());
	if (!json_object_is_type(member, json_type_object))
		die("\"%s\" in %s must be a JSON object; correct it first", name, config_file);
	return member;
}

static bool member_is(struct json_object *parent, const char *name, const char *value)
{
	return strcmp(json_object_get_string(json_object_object_get(parent, name)) ?: "", value) == 0;
}

int install_command(int argc UNUSED, char **argv)
{
	take_flags(argv, "kordon install",
		   "Usage: kordon install [flags]\n\nAdds Kordon to Docker's runtimes, for docker run "
		   "--runtime=kordon.\n");
	char self[PATH_MAX];
	self[must(readlink("/proc/self/exe", self, sizeof(self) - 1), "find Kordon's own path in /proc")] = '\0';

	struct daemon_file file = open_daemon_file();
	struct json_object *entry = member_object(member_object(file.settings, "runtimes"), RUNTIME_NAME);
	if (json_object_object_get(entry, "runtimeType"))
		die("%s gives the runtime " RUNTIME_NAME " a \"runtimeType\"; run kordon uninstall first", config_file);
	if (!member_is(entry, "path", self)) {
		json_object_object_add(entry, "path", json_object_new_string(self));
		save(&file, "added the runtime " RUNTIME_NAME " to");
	}
	return EXIT_SUCCESS;
}

int uninstall_command(int argc UNUSED, char **argv)
{
	take_flags(argv, "kordon uninstall",
		   "Usage: kordon uninstall [flags]\n\nTakes Kordon out of Docker's runtimes.\n");
	if (access(config_file, F_OK) < 0 && errno == ENOENT)
		return EXIT_SUCCESS;

	struct daemon_file file = open_daemon_file();
	struct json_object *runtimes = member_object(file.settings, "runtimes");
	if (!json_object_object_get_ex(runtimes, RUNTIME_NAME, NULL))
		return EXIT_SUCCESS;
	/* Dropping that setting too would put containers on runc without a word. */
	if (member_is(file.settings, "default-runtime", RUNTIME_NAME))
		die("Kordon is the \"default-runtime\" in %s; choose another there first", config_file);
	json_object_object_del(runtimes, RUNTIME_NAME);
	if (json_object_object_length(runtimes) == 0)
		json_object_object_del(file.settings, "runtimes");
	save(&file, "removed the runtime " RUNTIME_NAME " from");
	return EXIT_SUCCESS;
}
