/* Finds an image by its name, or has the helper make it in a draft folder and then publishes that. */
#include "cli/image/pull.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/image/folders.h"
#include "cli/image/progress.h"
#include "cli/launch.h"
#include "cli/paths.h"
#include "platform/base/host.h"

#define HELPER "kordon-image"
#define MESSAGE_MARK "kordon: "

struct pull {
	const struct store *store;
	const struct image_ref *ref;
	const char *file_state; /* of a local image */
	const char *draft_name;
	int draft; /* locked */
};

/* Changes whenever the tar does, or the list of a folder's images. */
static const char *state_of_file(const char *path)
{
	struct stat status;
	if (stat(path_from(path, "index.json"), &status) < 0 && stat(path_from(path, "manifest.json"), &status) < 0 &&
	    stat(path, &status) < 0)
		die("cannot read the image %s: %m", path);
	return format_string("%ju %jd %jd.%09ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
			     (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/* What was pulled by a tag also answers to its digest. */
static bool find_by_digest(const struct pull *pull, struct record *found)
{
	const struct image_ref *ref = pull->ref;
	if (ref->path || !is_digest(ref->version))
		return false;
	const char *tagged = format_string("%s/%s:", ref->host, ref->repository);
	for (const struct record *name = record_list(pull->store, NAMES); name->key; name++) {
		*found = *name;
		if (starts_with(name->key, tagged) && strcmp(name->source, ref->version) == 0)
			return true;
	}
	return false;
}

static const char *find_and_hold(const struct pull *pull)
{
	struct record name;
	if (!record_read(pull->store, NAMES, pull->ref->name, &name) && !find_by_digest(pull, &name))
		return NULL;
	if (pull->file_state && strcmp(name.source, pull->file_state) != 0)
		return NULL;
	return store_hold(pull->store, name.id) < 0 ? NULL : name.id;
}

static void clear_draft(const struct pull *pull)
{
	struct strings names = list_folder(pull->draft, ".");
	for (uint32_t i = 0; i < names.count; i++)
		if (!remove_tree(pull->draft, names.items[i]))
			die("cannot clear %s: %m", path_from(pull->store->path, pull->draft_name));
}

/* Each name has one draft, so that runs which want the same image wait for the first of them. */
static void lock_draft(struct pull *pull)
{
	pull->draft_name = format_string("drafts/%s", store_file_name(pull->ref->name));
	if ((mkdirat(pull->store->fd, pull->draft_name, STORE_FOLDER_MODE) < 0 && errno != EEXIST) ||
	    (pull->draft = open_folder(pull->store->fd, pull->draft_name)) < 0)
		die("cannot write to the image store %s: %m", pull->store->path);
	if (store_lock(pull->draft, LOCK_EX | LOCK_NB))
		return;
	progress_show(0, "waiting for another pull", pull->ref->name);
	store_lock(pull->draft, LOCK_EX);
	progress_end();
}

static const char *unpack_limit(void)
{
	const char *text = getenv(LIMIT_VARIABLE);
	uint64_t bytes = 0;
	if (text && text[0] && !parse_size(text, &bytes))
		die(LIMIT_VARIABLE "=%s is not a size; write one like 20g", text);
	return format_string("%" PRIu64, bytes);
}

/* The helper dies with this process. Its standard input is the draft, which so stays locked until it has. */
static int start_helper(const struct pull *pull, const char *step, char *const *environment, int output)
{
	AUTO_CLOSE int program = open_helper(HELPER);
	const char *arguments[] = { HELPER, step, pull->store->path, pull->ref->name, unpack_limit(), NULL };
	int parent = getpid(), pid = must(fork(), "start " HELPER);
	if (pid > 0)
		return pid;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && fchdir(pull->draft) == 0 &&
	    dup2(pull->draft, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(output, STDERR_FILENO) >= 0)
		fexecve(program, (char *const *)arguments, environment);
	dprintf(output, "cannot run " HELPER ": %m\n");
	_exit(EXIT_KORDON_FAILED);
}

/* Shows the helper's progress until it ends. Returns the last other line, or NULL. Takes `fd`. */
static char *follow_helper(const struct pull *pull, int fd)
{
	FILE *lines = fdopen(fd, "r");
	if (!lines)
		die("cannot read from " HELPER ": %m");
	char line[REPORT_TEXT_SIZE], *message = NULL;
	for (bool at_start = true, is_whole; fgets(line, sizeof(line), lines); at_start = is_whole) {
		is_whole = strchr(line, '\n');
		line[strcspn(line, "\n")] = '\0';
		if (at_start && starts_with(line, PROGRESS_MARK)) {
			char *activity;
			unsigned long percent = strtoul(line + strlen(PROGRESS_MARK), &activity, 10);
			progress_show(percent, activity + strspn(activity, " "), pull->ref->name);
		} else if (at_start) {
			free(message);
			message = format_string("%s",
						line + (starts_with(line, MESSAGE_MARK) ? strlen(MESSAGE_MARK) : 0));
		}
	}
	fclose(lines);
	progress_end();
	return message;
}

static void run_helper(const struct pull *pull, const char *step, char *const *environment)
{
	int ends[2];
	must(pipe2(ends, O_CLOEXEC), "make a pipe");
	int pid = start_helper(pull, step, environment, ends[1]);
	close(ends[1]);
	const char *message = follow_helper(pull, ends[0]);
	int status = reap_child(pid);
	if (status == 0)
		return;
	clear_draft(pull);
	if (WIFSIGNALED(status))
		message = format_string(HELPER " was ended by a signal: %s", strsignal(WTERMSIG(status)));
	die("image %s: %s", pull->ref->name, message ?: HELPER " failed");
}

/* The helper has read hostile input, so it must not get a symlink mounted as a root. */
static void check_draft(const struct pull *pull)
{
	AUTO_CLOSE int image = open_folder(pull->draft, DRAFT_IMAGE);
	AUTO_CLOSE int root = open_folder(image, IMAGE_ROOT);
	if (root < 0)
		die("image %s: " HELPER " left no root folder: %m", pull->ref->name);
}

static const char *publish(const struct pull *pull)
{
	const struct store *store = pull->store;
	struct field facts = store_read(store, format_string("%s/" DRAFT_IMAGE "/" IMAGE_FACTS, pull->draft_name));
	struct record name = { pull->ref->name, field_string(field_of(facts, "id"), ""),
			       pull->file_state ?: field_string(field_of(facts, "digest"), "") };
	if (!is_digest(name.id) || !starts_with(name.id, SHA256_PREFIX))
		die("image %s: " HELPER " gave it no id", name.key);
	if (store_hold(store, name.id) < 0) {
		check_draft(pull);
		/* After a power cut, a root that has its name must have its contents too. */
		must(syncfs(pull->draft), "write the image to the disk");
		int result = renameat(pull->draft, DRAFT_IMAGE, store->fd, store_image_folder(name.id));
		if ((result < 0 && errno != ENOTEMPTY && errno != EEXIST) || store_hold(store, name.id) < 0)
			die("cannot add %s to the image store %s: %m", name.key, store->path);
	}
	record_write(store, NAMES, &name);
	return name.id;
}

static const char *make_image(const struct pull *pull)
{
	static char *const no_environment[] = { NULL };
	clear_draft(pull);
	if (!pull->ref->path)
		run_helper(pull, "fetch", environ);
	run_helper(pull, "unpack", no_environment);
	const char *id = publish(pull);
	clear_draft(pull);
	return id;
}

const char *pull_image(const struct store *store, const struct image_ref *ref, bool afresh)
{
	struct pull pull = { store, ref, .file_state = ref->path ? state_of_file(ref->path) : NULL };
	const char *id = afresh ? NULL : find_and_hold(&pull);
	if (id)
		return id;
	store_lock(store->fd, LOCK_SH);
	lock_draft(&pull);
	id = (afresh ? NULL : find_and_hold(&pull)) ?: make_image(&pull);
	close(pull.draft);
	store_lock(store->fd, LOCK_UN);
	return id;
}
