/* `cp`: works out, by Docker's rules, what is copied to where. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/files/copy.h"
#include "cli/named/named.h"
#include "cli/named/record.h"
#include "cli/oci/commands.h"
#include "cli/review/commands.h"
#include "fs/tmp/changes_format.h"

static bool follows_link;
static struct state visit; /* of a stopped sandbox, while it lasts */

/* As Docker does, it takes what starts with / or . for a host path even if it has a colon. */
static const char *guest_part(const char *operand, const char **name)
{
	const char *colon = strchr(operand, ':');
	if (!colon || strchr("/.", operand[0]) || memchr(operand, '/', (size_t)(colon - operand)))
		return NULL;
	*name = format_string("%.*s", (int)(colon - operand), operand);
	return colon[1] ? colon + 1 : ".";
}

static bool ends_in_slash(const char *path)
{
	return path[0] && path[strlen(path) - 1] == '/';
}

static const char *last_name(const char *path)
{
	char *copy = format_string("%s", path);
	while (ends_in_slash(copy))
		copy[strlen(copy) - 1] = '\0';
	return basename(copy);
}

static const char *folder_part(const char *path)
{
	size_t length = strlen(path);
	while (length > 1 && path[length - 1] == '/')
		length--;
	return format_string("%.*s.", (int)(length - min(strlen(last_name(path)), length)), path);
}

/* The name that the source gets in the destination; NULL if it takes the destination's own place.
 * The mode of the destination is 0 if it is missing. */
static const char *name_in_destination(const char *source, uint32_t mode, const char *destination, uint32_t mode_there)
{
	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
		die("%s is a device, FIFO or socket, which cp does not copy", source);
	if (S_ISDIR(mode) && mode_there && !S_ISDIR(mode_there))
		die("cannot copy a folder to %s, which is %s", destination,
		    S_ISLNK(mode_there) ? "a symlink; add a / to follow it" : "a file; choose another name");
	if (!S_ISDIR(mode) && !mode_there && ends_in_slash(destination))
		die("there is no folder %s; create it first", destination);
	return S_ISDIR(mode_there) && is_plain_name(last_name(source)) ? last_name(source) : NULL;
}

/* What leads to a host path is the user's own choice, and is followed. `name` is NULL for the folder itself. */
static void open_host(struct copy *copy, const char *folder, const char *name)
{
	const char *resolved = realpath(folder, NULL);
	if (!resolved)
		die("cannot find the folder %s: %m", folder);
	host_folder_init(&copy->host, resolved, "/");
	int err = host_folder_open(&copy->host);
	if (err < 0)
		die("cannot open %s: %s", resolved, strerror(-err));
	copy->top = name ? place_child(&copy->host, &copy->host.root, name) : &copy->host.root;
}

static void copy_to_guest(struct copy *copy, const char *source, const char *destination)
{
	struct stat status;
	const char *path = follows_link ? realpath(source, NULL) : source;
	if (!path || lstat(path, &status) < 0)
		die("cannot copy %s: %m", source);
	struct files_info there = { 0 };
	int err = files_stat(copy->files, destination, FILES_FOLLOW, &there, NULL);
	if (err < 0 && err != -ENOENT)
		die("cannot copy to %s: %s", destination, copy_explain(err));
	const char *name = name_in_destination(source, status.st_mode, destination, there.mode);
	copy->guest_top = name ? format_string("%s/%s", destination, name) : destination;
	if (S_ISDIR(status.st_mode))
		open_host(copy, path, NULL);
	else
		open_host(copy, folder_part(path), last_name(path));
	copy_in(copy);
}

static void copy_to_host(struct copy *copy, const char *source, const char *destination)
{
	struct files_info info;
	struct stat status;
	int err = files_stat(copy->files, source, follows_link ? FILES_FOLLOW : 0, &info, NULL);
	if (err < 0)
		die("cannot copy %s: %s", source, copy_explain(err));
	if (lstat(destination, &status) < 0) {
		if (errno != ENOENT)
			die("cannot copy to %s: %m", destination);
		status.st_mode = 0;
	}
	const char *name = name_in_destination(source, info.mode, destination, status.st_mode);
	copy->guest_top = source;
	if (S_ISDIR(status.st_mode))
		open_host(copy, destination, name);
	else
		open_host(copy, folder_part(destination), last_name(destination));
	copy_out(copy, &info);
}

/* What is copied in belongs to a named sandbox's user, and as under Docker to a container's root. */
static struct files_user user_of(const struct state *state)
{
	struct files_user user = { .is.is_privileged = true };
	if (!state_is_named(state))
		return user;
	struct boot_message process = named_process(state);
	user.is.uid = process.settings.uid;
	user.is.gid = process.settings.gid;
	user.workdir = process.workdir;
	return user;
}

static void end_visit(void)
{
	const char *id = TAKE(visit.id);
	struct state state = visit;
	state.id = id;
	if (id)
		named_end_visit(&state);
}

static void fail(const char *line)
{
	oci_report(line);
	end_visit();
	exit(EXIT_FAILURE);
}

static struct files *connect_to(const char *name)
{
	struct state state = state_open(name);
	if (state.now.status == STATUS_PAUSED)
		die("%s is paused; kordon resume %s lets it answer", name, name);
	if (state.now.status == STATUS_STOPPED && state_is_named(&state))
		state = visit = named_visit(name);
	else if (state.now.status == STATUS_STOPPED || state.now.status == STATUS_CREATING)
		die("container not running");
	die_through(fail);
	struct files *files;
	struct files_user user = user_of(&state);
	int err = files_connect(state.monitor, &user, &files);
	if (err < 0)
		die("cannot reach the files of %s: %s", name, copy_explain(err));
	return files;
}

int cp_command(UNUSED int argc, char **argv)
{
	static const struct flag flags[] = {
		{ "follow-link", 'L', FLAG_SWITCH, NULL, "if SRC is a symlink, copy what it leads to",
		  .on = &follows_link },
		{ 0 },
	};
	static const struct syntax syntax = { "[NAME:]SRC [NAME:]DST",
					      "Copies a file or a folder into a sandbox or container, or out of it.\n"
					      "SRC/. stands for what is in a folder.",
					      flags, 2, 2 };
	struct strings operands = oci_begin(argv, &syntax);
	const char *source = operands.items[0], *destination = operands.items[1], *name = NULL;
	const char *from_guest = guest_part(source, &name), *to_guest = guest_part(destination, &name);
	if (!from_guest == !to_guest || !source[0] || !destination[0])
		die("one path must be a sandbox's and one the host's; write kordon cp SRC NAME:DST or kordon cp "
		    "NAME:SRC DST");
	if (is_listed(source, "-") || is_listed(destination, "-"))
		die("cp takes no tar stream; use kordon exec %s tar, or ./- for a file of that name", name);
	signal(SIGXFSZ, SIG_IGN);
	struct copy copy = { .files = connect_to(name) };
	if (from_guest)
		copy_to_host(&copy, from_guest, destination);
	else
		copy_to_guest(&copy, source, to_guest);
	files_disconnect(copy.files);
	end_visit();
	return EXIT_SUCCESS;
}
