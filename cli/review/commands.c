/* `diff` and `apply`: gets a named sandbox's changes, and finds the paths that the user means among them. */
#include "cli/review/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/named/record.h"
#include "cli/oci/commands.h"
#include "cli/paths.h"
#include "cli/review/apply.h"
#include "cli/review/changes.h"
#include "cli/review/show.h"
#include "platform/base/host.h"

/* As many as there can be, with flags between them. */
#define ANY_PATHS (ANY_NUMBER - 1)

struct review {
	struct state state;
	struct boot_message message;
	struct strings paths; /* as the user wrote them */
	struct changes changes;
	struct journal journal;
	struct named_path {
		struct layer *layer;
		struct place *place;
	} * named; /* for each of the paths */
};

static struct review open_review(struct strings operands)
{
	struct review review = { state_open(operands.items[0]), .paths = { operands.items + 1, operands.count - 1 } };
	const struct state *state = &review.state;
	if (!state_is_named(state))
		die("%s is an OCI container, whose changes are its engine's to show; use kordon cp for its files",
		    state->id);
	if (state->now.status == STATUS_PAUSED)
		die("the sandbox %s is paused; kordon resume %s lets it answer", state->id, state->id);
	if (state->now.status == STATUS_CREATING)
		die("the sandbox %s is still starting; try again", state->id);
	review.message = named_plan(state);
	review.named = resize_array(NULL, (size_t)review.paths.count + 1, sizeof(*review.named));
	return review;
}

/* The deepest copy-on-write mount that holds a path, by the host's name for it or by the guest's. */
static struct layer *layer_around(const struct changes *changes, const char *path, bool on_host, const char **below)
{
	struct layer *found = NULL;
	for (struct layer *layer = changes->layers; layer < changes->layers + changes->layer_count; layer++) {
		const char *rest = path_below(path, on_host ? layer->host_path : layer->guest_path);
		if (rest && (!found || strlen(rest) < strlen(*below) + layer->is.is_project)) {
			found = layer;
			*below = rest;
		}
	}
	return found;
}

/* A relative path starts at the current folder if that is in the sandbox's, and else at the sandbox's. */
static struct named_path find_path(const struct review *review, const char *argument)
{
	const char *project = state_text(&review->state, "folder"), *here = getcwd(NULL, 0), *below = "";
	const char *path = path_from(here && path_below(here, project) ? here : project, argument);
	struct layer *layer = layer_around(&review->changes, path, true, &below);
	if (!layer && argument[0] == '/')
		layer = layer_around(&review->changes, path, false, &below);
	if (!layer || !argument[0])
		die("'%s' is in none of the sandbox's copy-on-write mounts; kordon cp copies any file out", argument);
	if (strcmp(layer->guest_path, "/") == 0)
		die("%s is in the sandbox's root file system, which is never written; kordon cp copies any file out",
		    argument);
	struct place *place = &layer->host.root;
	char *rest = format_string("%s", layer->is.is_file ? strrchr(layer->host_path, '/') + 1 : below);
	for (const char *name; (name = strsep(&rest, "/")) && *name;) {
		if (!is_plain_name(name))
			die("%s: %s", argument, strerror(ENAMETOOLONG));
		place = place_child(&layer->host, place, name);
	}
	place->is_named = true;
	for (struct place *above = place; above; above = above->parent)
		above->leads_to_named = true;
	return (struct named_path){ layer, place };
}

/* Returns whether it has the changes of every mount that a path is in. */
static bool parse(struct review *review, int fd)
{
	const char *failure = changes_parse(fd, &review->changes);
	if (failure)
		die("%s", failure);
	close(fd);
	bool is_complete = true;
	for (uint32_t i = 0; i < review->paths.count; i++) {
		review->named[i] = find_path(review, review->paths.items[i]);
		is_complete &= review->named[i].layer->root != NULL;
	}
	return is_complete;
}

static void ask_sandbox(struct review *review, const struct state *state, bool settles)
{
	struct control_command command = { .changes = { changes_project_number(&review->message),
							.settles = settles } };
	for (;; command.changes.mount = 0) {
		int fd = changes_scratch_file(state->folder);
		const char *failure = changes_request(state->monitor, &review->message, command, fd);
		if (failure)
			die("%s", failure);
		if (parse(review, fd) || command.changes.mount == 0)
			return;
	}
}

static bool is_wanted(const struct review *review, const struct layer *layer)
{
	return review->paths.count ? layer->host.root.leads_to_named : layer->is.is_project;
}

static bool has_moves(const struct review *review)
{
	bool found = false;
	for (size_t i = 0; i < review->changes.layer_count; i++)
		found |= is_wanted(review, &review->changes.layers[i]) && review->changes.layers[i].has_moves;
	return found;
}

/* Before an `apply`, the sandbox has to stop depending on the host files that it has moved. */
static void get_changes(struct review *review, bool for_apply)
{
	if (review->state.now.status != STATUS_STOPPED) {
		ask_sandbox(review, &review->state, for_apply);
		return;
	}
	int fd = changes_open_kept(review->state.folder);
	parse(review, fd >= 0 ? fd : changes_make_empty(&review->message));
	if (!for_apply || !has_moves(review))
		return;
	struct state visit = named_visit(review->state.id);
	ask_sandbox(review, &visit, true);
	named_end_visit(&visit);
}

/* A path with no change is no mistake, unless neither side has heard of it. */
static void check_paths(const struct review *review, struct layer *layer)
{
	for (uint32_t i = 0; i < review->paths.count; i++) {
		const struct place *place = review->named[i].place;
		struct statx status;
		if (review->named[i].layer == layer && !place->is_known && !journal_knows(&review->journal, place) &&
		    (host_folder_open(&layer->host) ?: place_stat(&layer->host, place, &status)) == -ENOENT)
			die("neither the sandbox nor the host has %s; kordon diff %s --stat lists the changes",
			    review->paths.items[i], review->state.id);
	}
}

static struct change_list compare_layer(struct review *review, struct layer *layer)
{
	struct change_list list;
	const char *failure = compare(
		&(struct comparison){ &review->changes, layer, &review->journal, review->paths.count > 0 }, &list);
	if (failure)
		die("%s", failure);
	check_paths(review, layer);
	return list;
}

int diff_command(UNUSED int argc, char **argv)
{
	static bool wants_stat, wants_json;
	static const struct flag flags[] = {
		{ "stat", 0, FLAG_SWITCH, NULL, "a line for each file, in place of a patch", .on = &wants_stat },
		{ "json", 0, FLAG_SWITCH, NULL, "an object for each change, in an array", .on = &wants_json },
		{ 0 },
	};
	static const struct syntax syntax = {
		"NAME [PATH...]", "Prints what a named sandbox has changed in its folder, as a patch for git apply.",
		flags, 1, ANY_PATHS
	};
	struct strings operands = oci_begin(argv, &syntax);
	if (wants_stat && wants_json)
		die("--stat and --json do not go together; choose one");
	struct review review = open_review(operands);
	review.journal = journal_open(review.state.folder, false);
	get_changes(&review, false);
	struct layer *layer = review.paths.count ? review.named[0].layer : changes_project(&review.changes);
	for (uint32_t i = 1; i < review.paths.count; i++)
		if (review.named[i].layer != layer)
			die("%s and %s are in different mounts; ask for one at a time", review.paths.items[0],
			    review.paths.items[i]);
	struct change_list list = layer ? compare_layer(&review, layer) : (struct change_list){ 0 };
	const struct show_request request = { wants_json   ? SHOW_JSON
					      : wants_stat ? SHOW_STAT
							   : SHOW_PATCH,
					      .fd = STDOUT_FILENO };
	const char *failure = changes_show(layer, &list, &request);
	if (failure)
		die("%s", failure);
	return EXIT_SUCCESS;
}

/* The changes of two sandboxes take turns, since their drafts have one name. */
static int lock_folder(struct layer *layer)
{
	int err = host_folder_open(&layer->host);
	int fd = err ?: openat(layer->host.root_fd, ".", O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		say("waiting for another program's lock on %s", layer->host.path);
		flock(fd, LOCK_EX);
	}
	return fd;
}

int apply_command(UNUSED int argc, char **argv)
{
	static struct application application;
	static const struct flag flags[] = {
		{ "force", 'f', FLAG_SWITCH, NULL, "overwrite what has changed on the host",
		  .on = &application.is_forced },
		{ 0 },
	};
	static const struct syntax syntax = {
		"NAME [PATH...]",
		"Writes a named sandbox's changes to the host: those in its folder, or at the PATHs.\n"
		".git and hidden paths are skipped unless they are named.",
		flags, 1, ANY_PATHS
	};
	struct review review = open_review(oci_begin(argv, &syntax));
	get_changes(&review, true);
	review.journal = journal_open(review.state.folder, true);
	application.journal = &review.journal;
	umask(0);
	signal(SIGXFSZ, SIG_IGN);
	for (struct layer *layer = review.changes.layers; layer < review.changes.layers + review.changes.layer_count;
	     layer++) {
		if (!is_wanted(&review, layer))
			continue;
		UNUSED AUTO_CLOSE int lock = lock_folder(layer);
		struct change_list list = compare_layer(&review, layer);
		apply_changes(&application, layer, &list);
	}
	bool ok = apply_conclude(&application);
	if (isatty(STDERR_FILENO))
		say("applied %" PRIu64 " change%s", application.applied, application.applied == 1 ? "" : "s");
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
