/* Applies in three passes: removals from the bottom up, what is new from the top down, and the modes of folders
 * from the bottom up. The journal learns of each step, so a run that is cut short can be repeated. */
#include "cli/review/apply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/review/draft.h"
#include "fs/host/entry.h"
#include "platform/base/host.h"

#define FAILURES_SHOWN 10
#define NO_ID ((uint32_t)-1)

/* A folder that was read-only, and is writable for now. */
struct opening {
	struct place *place;
	uint32_t mode;
};

struct run {
	struct application *application;
	struct layer *layer;
	struct host_folder *host;
	struct opening *openings;
	size_t opening_count;
};

/* Takes it off the list. */
static void give_up(struct change *change)
{
	struct place *place = TAKE(change->place);
	place->has_failed = true;
	place_let_stay(place);
}

static void pass_over(struct run *run, struct change *change, enum apply_remark why)
{
	remark_add(&run->application->remarks[why], change->guard ? change->guarded_at : change->place);
	give_up(change);
}

static void fail(struct run *run, struct change *change, int error)
{
	if (error == -ESTALE || error == -EEXIST) {
		pass_over(run, change, REFUSED_CONFLICT);
		return;
	}
	char *label = place_label(change->place);
	if (error == -ENOTEMPTY && run->application->failed++ < FAILURES_SHOWN)
		say("cannot replace the folder %s, which holds files that have to stay; move them away", label);
	else if (error != -ENOTEMPTY && run->application->failed++ < FAILURES_SHOWN)
		say("cannot write %s: %s; mend that and run apply again", label, strerror(-error));
	free(label);
	give_up(change);
}

static void sift(struct run *run, struct change *change)
{
	uint32_t mode = change->after.mode;
	if (change->guard)
		pass_over(run, change, change->guard == GUARDED_GIT ? SKIPPED_GIT : SKIPPED_HIDDEN);
	else if (change->place->parent->has_failed)
		give_up(change);
	else if (change->error || change->place->is_needed)
		pass_over(run, change, REFUSED_UNREADABLE);
	else if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
		pass_over(run, change, SKIPPED_SPECIAL);
	else if (change->is_conflict && !run->application->is_forced)
		pass_over(run, change, REFUSED_CONFLICT);
}

/* The folder around a place, made writable if it is the user's own. */
static int enter_around(struct run *run, const struct place *place, struct statx *status)
{
	const uint32_t needed = S_IWUSR | S_IXUSR;
	int fd = place_enter(run->host, place->parent);
	int err = fd < 0 ? fd : host_stat(fd, "", status);
	if (err < 0)
		return err;
	if ((status->stx_mode & needed) != needed && geteuid() != 0 && place->parent->parent &&
	    set_mode_through(fd, status->stx_mode | needed) == 0)
		APPEND(run->openings, run->opening_count) = (struct opening){ place->parent, status->stx_mode };
	return fd;
}

/* -ESTALE if the host's file is no longer the one that was compared. */
static int check_unchanged(struct run *run, const struct change *change, struct statx *status)
{
	int err = place_stat(run->host, change->place, status);
	bool is_same = err == 0 && change_stamp(status, change->is_linked) == change->stamp;
	return is_same || (err == 0 && S_ISDIR(change->before.mode)) ? 0 : err < 0 && err != -ENOENT ? err : -ESTALE;
}

static void note_result(struct run *run, const struct change *change, bool is_linked)
{
	struct statx status;
	if (place_stat(run->host, change->place, &status) == 0)
		journal_add(run->application->journal, change->place, change_stamp(&status, is_linked));
}

/* A rename can put a file or a symlink only in the place of another. */
static bool has_to_go(const struct change *change)
{
	return change->before.mode &&
	       (!change->after.mode || S_ISDIR(change->before.mode) != S_ISDIR(change->after.mode));
}

static int remove_old(struct run *run, struct change *change)
{
	struct statx status;
	const struct place *place = change->place;
	bool is_folder = S_ISDIR(change->before.mode);
	if (is_folder && place->stays && !change->after.mode) {
		give_up(change);
		return 0;
	}
	int err = check_unchanged(run, change, &status), fd = err ?: enter_around(run, place, &status);
	if (fd < 0)
		return fd;
	journal_add(run->application->journal, place, 0);
	err = (int)host_call(unlinkat, fd, place->trail.name, is_folder ? AT_REMOVEDIR : 0);
	if (err == -ENOTEMPTY && !change->after.mode)
		return -ESTALE;
	if (err == 0)
		change->before.mode = 0;
	return err;
}

/* A file stays its owner's, and a new one goes to its folder's. Only root can give one away. */
static void hand_over(int fd, const char *name, const struct statx *model, bool replaces)
{
	if (geteuid() == 0 || replaces)
		host_call(fchownat, fd, name, geteuid() == 0 ? model->stx_uid : NO_ID, model->stx_gid,
			  AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

static int make_folder(struct run *run, const struct change *change)
{
	struct statx around;
	const char *name = change->place->trail.name;
	int fd = enter_around(run, change->place, &around);
	int err = fd < 0 ? fd : (int)host_call(mkdirat, fd, name, (change->after.mode & CARRIED_MODE) | S_IRWXU);
	if (err < 0)
		return err;
	hand_over(fd, name, &around, false);
	note_result(run, change, false);
	return 0;
}

/* It may be a file that nobody can read. */
static int open_to_link(struct run *run, const struct place *place)
{
	int fd = place_enter(run->host, place->parent);
	return fd < 0 ? fd : (int)host_call(openat, fd, place->trail.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static int draft_contents(struct run *run, const struct version *version, int first_name, struct draft *draft)
{
	if (first_name >= 0 && draft_link(draft, first_name) == 0)
		return 0;
	if (S_ISREG(version->mode))
		return draft_file(draft) ?: contents_write(run->layer, version, draft->fd);
	char *target = NULL;
	int err = contents_load(run->layer, version, &target) ?: draft_symlink(draft, target);
	free(target);
	return err;
}

static int put_new(struct run *run, const struct change *change)
{
	const struct version *after = &change->after;
	struct kept_node *node = after->node;
	bool replaces = change->before.mode != 0;
	struct statx model;
	AUTO_CLOSE int first_name = node && node->written_at ? open_to_link(run, node->written_at) : -1;
	int around = enter_around(run, change->place, &model);
	/* Reading the data may leave that folder. */
	AUTO_CLOSE int folder = around < 0 ? around : (int)host_call(fcntl, around, F_DUPFD_CLOEXEC, 0);
	AUTO_DRAFT draft = draft_in(folder, DRAFT_NAME);
	int err = min(folder, 0) ?: draft_contents(run, after, first_name, &draft);
	if (err == 0 && replaces)
		err = check_unchanged(run, change, &model);
	if (err < 0)
		return err;
	hand_over(draft.fd >= 0 ? draft.fd : folder, draft.fd >= 0 ? "" : DRAFT_NAME, &model, replaces);
	err = draft.fd >= 0 ? (int)host_call(fchmod, draft.fd, after->mode & CARRIED_MODE) : 0;
	err = err ?: draft_put(&draft, change->place->trail.name, replaces);
	if (err < 0)
		return err;
	note_result(run, change, node && node->is.nlink > 1);
	if (node && draft.fd >= 0)
		node->written_at = change->place;
	return 0;
}

static int set_folder_mode(struct run *run, const struct change *change)
{
	struct statx status;
	int fd = place_enter(run->host, change->place);
	int err = fd < 0 ? fd : host_stat(fd, "", &status);
	if (err < 0 || !((status.stx_mode ^ change->after.mode) & CARRIED_MODE))
		return err;
	/* The host's own setgid bit, which a folder inherits, is no guest's doing. */
	err = set_mode_through(fd, (change->after.mode & CARRIED_MODE) | (status.stx_mode & S_ISGID));
	if (err == 0)
		note_result(run, change, false);
	return err;
}

static void remove_all(struct run *run, const struct change_list *list)
{
	for (size_t i = list->count; i-- > 0;) {
		struct change *change = &list->items[i];
		int err = change->place && has_to_go(change) ? remove_old(run, change) : 0;
		if (err < 0)
			fail(run, change, err);
	}
	/* The folder that is open may be among those that went. */
	host_folder_leave(run->host);
}

static void add_all(struct run *run, const struct change_list *list)
{
	for (struct change *change = list->items; change && change < list->items + list->count; change++) {
		if (!change->place || !change->after.mode || S_ISDIR(change->before.mode))
			continue;
		int err = 0;
		if (change->place->parent->has_failed)
			give_up(change);
		else
			err = S_ISDIR(change->after.mode) ? make_folder(run, change) : put_new(run, change);
		if (err < 0)
			fail(run, change, err);
	}
}

static void finish_folders(struct run *run, const struct change_list *list)
{
	while (run->opening_count > 0) {
		const struct opening *opening = &run->openings[--run->opening_count];
		int err = set_mode_through(place_enter(run->host, opening->place), opening->mode);
		if (err < 0 && err != -ENOENT)
			fail(run, &(struct change){ .place = opening->place }, err);
	}
	for (size_t i = list->count; i-- > 0;) {
		struct change *change = &list->items[i];
		/* A new folder has its mode already, unless that would have kept its files out. */
		bool is_due = S_ISDIR(change->after.mode) && (change->before.mode || !(change->after.mode & S_IWUSR));
		int err = change->place && is_due ? set_folder_mode(run, change) : 0;
		if (err < 0)
			fail(run, change, err);
		run->application->applied += change->place != NULL;
	}
}

void apply_changes(struct application *application, struct layer *layer, struct change_list *list)
{
	struct run run = { application, layer, &layer->host, .openings = NULL };
	for (size_t i = 0; i < list->count; i++)
		sift(&run, &list->items[i]);
	remove_all(&run, list);
	add_all(&run, list);
	finish_folders(&run, list);
	free(run.openings);
}

bool apply_conclude(struct application *application)
{
	static const char *const texts[APPLY_REMARKS][2] = {
		[SKIPPED_GIT] = { "skipped git's own files:", "; name a path to apply it" },
		[SKIPPED_HIDDEN] = { "skipped hidden paths:", "; name a path to apply it" },
		[SKIPPED_SPECIAL] = { "dropped devices, FIFOs and sockets:", "" },
		[REFUSED_CONFLICT] = { "refused what has changed on the host meanwhile:",
				       "; see kordon diff, and use --force to overwrite it" },
		[REFUSED_UNREADABLE] = { "refused what needs a host file that is gone or cannot be read:", "" },
	};
	bool ok = application->failed == 0;
	for (int i = 0; i < APPLY_REMARKS; i++) {
		struct remark *remark = &application->remarks[i];
		remark->before = texts[i][0];
		remark->after = texts[i][1];
		remark_say(remark);
		ok &= i < REFUSED_CONFLICT || remark->count == 0;
	}
	if (application->failed > FAILURES_SHOWN)
		say("%" PRIu64 " more could not be written", application->failed - FAILURES_SHOWN);
	return ok;
}
