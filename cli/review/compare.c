/* Goes through both trees at once, depth first and without recursion, and only where they may differ. */
#include "cli/review/compare.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/paths.h"

/* A hostile file could show one host folder in any number of places. */
#define VISITS_MAX (8 * MIB)
#define LOST_FOLDER_MODE (S_IFDIR | 0755)
/* So that what was applied can be compared again. */
#define FOLDER_MODE_KEPT (S_IRUSR | S_IXUSR)

/* A place to compare, with what the folder around it tells. */
struct visit {
	struct place *place;
	struct kept_node *node;
	struct place *origin; /* without a node, the guest has what the host has there, if anything */
	bool has_entry;
	bool host_lacks_folder; /* the one around it */
	bool is_wanted;
	/* What the guest saw of the host's file here; if `seen_above`, of a folder above it. */
	struct sighting seen;
	bool seen_above;
	enum guard guard;
	const struct place *guarded_at;
};

struct walk {
	struct comparison given;
	struct layer *layer;
	struct host_folder *host;
	struct change_list list;
	struct visit *stack;
	size_t depth, capacity, visits;
	struct kept_node **linked; /* modified, with other names on the host, which only a search finds */
	size_t linked_count;
};

static void push(struct walk *walk, const struct visit *visit)
{
	if (walk->depth == walk->capacity) {
		walk->capacity = 2 * walk->capacity + 1;
		walk->stack = resize_array(walk->stack, walk->capacity, sizeof(*visit));
	}
	walk->stack[walk->depth++] = *visit;
}

static struct version version_on_host(struct place *place, const struct statx *status)
{
	return (struct version){ status->stx_mode, S_ISDIR(status->stx_mode) ? 0 : status->stx_size, .source = place };
}

/* Leaves the status zeroed for a missing file. */
static int stat_if_there(struct walk *walk, const struct place *place, struct statx *status)
{
	int err = place_stat(walk->host, place, status);
	if (err < 0)
		*status = (struct statx){ 0 };
	return err == -ENOENT ? 0 : err;
}

static int compare_inodes(const void *a, const void *b)
{
	uint64_t first = (*(struct kept_node *const *)a)->is.host_ino;
	uint64_t second = (*(struct kept_node *const *)b)->is.host_ino;
	return (first > second) - (first < second);
}

static struct kept_node *find_linked(const struct walk *walk, const struct statx *status)
{
	const struct kept_node *wanted = &(struct kept_node){ .is.host_ino = status->stx_ino };
	if (!walk->linked_count || S_ISDIR(status->stx_mode))
		return NULL;
	struct kept_node **found =
		bsearch(&wanted, walk->linked, walk->linked_count, sizeof(struct kept_node *), compare_inodes);
	return found && (*found)->is.seen.stamp == stamp_of(status, false) ? *found : NULL;
}

/* The sentry may name any origin, so one that the guest could not see counts as missing. */
static int stat_origin(struct walk *walk, const struct place *origin, struct statx *status)
{
	int err = stat_if_there(walk, origin, status);
	if (status->stx_mode && origin->parent &&
	    (!place_is_visible(origin, S_ISDIR(status->stx_mode)) || place_is_alias(walk->host, origin)))
		*status = (struct statx){ 0 };
	return err;
}

static int version_of_node(struct walk *walk, struct kept_node *node, struct version *out)
{
	uint32_t mode = node->is.mode;
	*out = (struct version){ mode, S_ISDIR(mode) ? 0 : node->is.size, .node = node };
	if (node->is.flags & NODE_OWNS_DATA)
		return 0;
	struct statx status;
	int err = stat_origin(walk, node->origin, &status);
	if (err < 0 || (status.stx_mode ^ mode) & S_IFMT)
		return err ?: S_ISDIR(mode) ? 0 : -ENOENT;
	*out = version_on_host(node->origin, &status);
	if (node->is.flags & NODE_MODIFIED)
		out->mode = mode;
	return 0;
}

/* Also finds the visit's node, if only its origin was known. */
static int find_guest_version(struct walk *walk, struct visit *visit, struct version *out)
{
	struct statx status = { 0 };
	struct place *origin = visit->origin;
	if (!visit->node && origin)
		visit->node = origin->node;
	int err = !visit->node && origin ? stat_origin(walk, origin, &status) : 0;
	if (!visit->node && status.stx_mode)
		visit->node = find_linked(walk, &status);
	if (!visit->node) {
		*out = version_on_host(origin, &status);
		if (origin && origin->leads_to_node && !S_ISDIR(out->mode))
			*out = (struct version){ .mode = LOST_FOLDER_MODE };
		return err;
	}
	if (!visit->has_entry && origin == visit->place)
		visit->seen = visit->node->is.seen;
	visit->origin = visit->node->origin;
	return version_of_node(walk, visit->node, out);
}

static bool has_stamp(const struct statx *status, uint64_t stamp)
{
	return change_stamp(status, false) == stamp || change_stamp(status, true) == stamp;
}

static bool is_older(const struct statx *status, int64_t time)
{
	return (__int128)status->stx_ctime.tv_sec * SECOND + status->stx_ctime.tv_nsec <= time;
}

/* Whether the host still has what the guest saw, or what `apply` has left. */
static bool host_is_unchanged(const struct walk *walk, const struct visit *visit, const struct statx *status)
{
	const struct journal *journal = walk->given.journal;
	bool is_folder = S_ISDIR(status->stx_mode);
	if (journal_has(journal, visit->place, change_stamp(status, false)) ||
	    journal_has(journal, visit->place, change_stamp(status, true)))
		return true;
	if (status->stx_mode && !place_is_visible(visit->place, is_folder))
		return is_folder || is_older(status, walk->layer->root->is.seen.time);
	if (!visit->seen_above)
		return has_stamp(status, visit->seen.stamp);
	return !status->stx_mode || (visit->seen.stamp && (is_folder || is_older(status, visit->seen.time)));
}

/* Whether the guest lacks the host's file only because it never saw it. */
static bool was_never_seen(const struct walk *walk, const struct visit *visit, const struct change *change)
{
	return !journal_knows(walk->given.journal, visit->place) &&
	       (!visit->seen.stamp || !place_is_visible(visit->place, S_ISDIR(change->before.mode)));
}

/* 1 or 0, or -errno. */
static int versions_differ(struct walk *walk, const struct change *change)
{
	const struct version *before = &change->before, *after = &change->after;
	uint32_t compared = S_ISLNK(after->mode) ? S_IFMT : S_IFMT | CARRIED_MODE;
	if ((before->mode ^ after->mode) & compared & ~(S_ISDIR(after->mode) ? FOLDER_MODE_KEPT : 0))
		return 1;
	if (!S_ISREG(after->mode) && !S_ISLNK(after->mode))
		return 0;
	int equal = contents_equal(walk->layer, before, after);
	return equal == -EACCES ? 1 : equal < 0 ? equal : !equal;
}

static void judge(struct walk *walk, const struct visit *visit, const struct statx *status, struct change *change)
{
	int differs = change->error ? 1 : versions_differ(walk, change);
	bool is_unchanged = host_is_unchanged(walk, visit, status);
	if (!differs && !is_unchanged && visit->node)
		journal_add(walk->given.journal, visit->place, change->stamp);
	/* Both sides have made the folder, and the host's mode is as good as the guest's. */
	bool both_made_it = S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode) && !visit->seen.stamp;
	if (!differs || (both_made_it && !is_unchanged && !change->error))
		return;
	if (S_ISDIR(change->after.mode))
		change->after.mode |= FOLDER_MODE_KEPT;
	change->error = change->error ?: min(differs, 0);
	/* What goes with a folder is judged file by file. */
	change->is_conflict = !is_unchanged && !(S_ISDIR(change->before.mode) && !change->after.mode);
	if (!change->after.node && change->after.source && change->after.source != visit->place)
		change->after.source->is_needed |= !S_ISDIR(change->after.mode) && change->after.mode;
	APPEND(walk->list.items, walk->list.count) = *change;
}

/* The last comes first, as on a stack, and of two with one name the one with an entry is taken first. */
static int compare_visits(const void *a, const void *b)
{
	const struct visit *first = a, *second = b;
	return strcmp(second->place->trail.name, first->place->trail.name) ?: first->has_entry - second->has_entry;
}

static void push_name(struct walk *walk, const struct visit *pattern, const char *name)
{
	struct visit visit = *pattern;
	visit.place = place_child(walk->host, pattern->place, name);
	visit.origin = pattern->origin ? place_child(walk->host, pattern->origin, name) : NULL;
	push(walk, &visit);
}

static int push_listed(struct walk *walk, const struct visit *pattern, const struct place *folder)
{
	struct strings names = { 0 };
	int err = place_list(walk->host, folder, &names);
	for (uint32_t i = 0; i < names.count; i++)
		push_name(walk, pattern, names.items[i]);
	names_free(&names);
	return err == -ENOENT ? 0 : err;
}

static void push_entries(struct walk *walk, const struct visit *pattern, const struct kept_node *folder)
{
	struct cursor contents = folder->contents;
	struct entry_record entry;
	for (const char *name; entry_take(&contents, &entry, &name);) {
		struct visit visit = *pattern;
		visit.place = place_child(walk->host, pattern->place, name);
		visit.node = entry.serial ? layer_node(walk->layer, entry.serial) : NULL;
		visit.origin = NULL;
		visit.has_entry = true;
		if (!visit.seen_above)
			visit.seen = entry.seen;
		/* Nothing is known of a node that was gone before it could be written. */
		if (entry.serial && !visit.node)
			visit.place->was_compared = true;
		push(walk, &visit);
	}
}

/* Pushes all the names that may differ in a place that is a folder on either side. */
static int descend(struct walk *walk, const struct visit *visit, const struct change *change)
{
	bool guest_has_folder = S_ISDIR(change->after.mode), host_has_folder = S_ISDIR(change->before.mode);
	struct place *origin = guest_has_folder ? visit->origin : NULL;
	bool is_in_place = origin == visit->place;
	struct visit pattern = *visit;
	pattern.node = NULL;
	pattern.origin = origin;
	pattern.has_entry = false;
	pattern.host_lacks_folder = !host_has_folder;
	pattern.seen_above = !is_in_place;
	if (is_in_place)
		pattern.seen = (struct sighting){ 0 };

	size_t first = walk->depth;
	if (guest_has_folder && visit->node && !visit->node->was_visited) {
		visit->node->was_visited = true;
		push_entries(walk, &pattern, visit->node);
	}
	for (const struct place *below = origin ? origin->first_child : NULL; below; below = below->next_sibling)
		if (below->leads_to_node)
			push_name(walk, &pattern, below->trail.name);
	int err = origin && !is_in_place ? push_listed(walk, &pattern, origin) : 0;
	if (err == 0 && host_has_folder && (!is_in_place || walk->linked_count))
		err = push_listed(walk, &pattern, visit->place);
	if (err < 0 && !is_in_place) {
		walk->depth = first;
		return err;
	}
	if (walk->depth > first)
		qsort(walk->stack + first, walk->depth - first, sizeof(*visit), compare_visits);
	return 0;
}

static void remove_draft(struct walk *walk, const struct place *folder)
{
	if (walk->given.journal->takes_notes)
		unlinkat(place_enter(walk->host, folder), DRAFT_NAME, 0);
}

/* False if the place is of no concern. */
static bool admit(struct visit *visit)
{
	struct place *place = visit->place;
	if (place->was_compared || strcmp(place->trail.name, DRAFT_NAME) == 0)
		return false;
	place->was_compared = true;
	visit->is_wanted |= place->is_named;
	return visit->is_wanted || place->leads_to_named;
}

/* To name something in a guarded folder lifts the guard for that alone. */
static void find_guard(struct walk *walk, struct visit *visit, const struct change *change)
{
	const struct place *place = visit->place;
	if (visit->guard || !place->parent || place->is_named)
		return;
	bool only_folders = S_ISDIR(change->before.mode ?: S_IFDIR) && S_ISDIR(change->after.mode ?: S_IFDIR);
	enum guard guard = place_guard(place, only_folders);
	if (!guard && change->before.mode && place_is_alias(walk->host, place))
		guard = GUARDED_HIDDEN;
	if (guard && place->leads_to_named) {
		visit->is_wanted = false;
	} else if (guard) {
		visit->guard = guard;
		visit->guarded_at = place;
	}
}

static void examine(struct walk *walk, struct visit *visit)
{
	struct place *place = visit->place;
	struct statx status = { 0 };
	struct change change = { .place = place };
	change.error = visit->host_lacks_folder ? 0 : stat_if_there(walk, place, &status);
	change.before = version_on_host(place, &status);
	change.is_linked = !S_ISDIR(status.stx_mode) && status.stx_nlink > 1;
	change.stamp = change_stamp(&status, change.is_linked);
	change.error = change.error ?: find_guest_version(walk, visit, &change.after);
	place->is_known = visit->has_entry || change.after.mode;
	bool is_untouched = !visit->has_entry && !visit->node && visit->origin == place && !place->leads_to_node;
	if (change.error && is_untouched)
		return;
	if (!change.error && change.before.mode && !change.after.mode && was_never_seen(walk, visit, &change)) {
		place_let_stay(place);
		return;
	}
	find_guard(walk, visit, &change);
	change.guard = visit->guard;
	change.guarded_at = visit->guarded_at;
	if (S_ISDIR(change.before.mode))
		remove_draft(walk, place);
	if (!change.error && (S_ISDIR(change.before.mode) || S_ISDIR(change.after.mode)))
		change.error = descend(walk, visit, &change);
	/* Of the folders above a named place, only those are wanted that it needs. */
	bool is_needed = S_ISDIR(change.after.mode) && !S_ISDIR(change.before.mode);
	if (place->parent && (visit->is_wanted || is_needed))
		judge(walk, visit, &status, &change);
}

/* The sandbox has made those that the host lacks, and the guest never saw what they cover. */
static void pass_over_mount_points(struct walk *walk)
{
	const struct strings *points = &walk->given.changes->mount_points;
	for (uint32_t i = 0; i < points->count && !walk->layer->is.is_file; i++) {
		const char *below = path_below(points->items[i], walk->layer->guest_path);
		char *path = format_string("%s", below ?: ""), *rest = path;
		struct place *place = &walk->host->root;
		for (const char *name; (name = strsep(&rest, "/")) && is_plain_name(name);) {
			place->leads_to_mount = true;
			place = place_child(walk->host, place, name);
		}
		place->was_compared = place->parent != NULL;
		free(path);
	}
}

/* The same goes for the new folders that lead to them, unless the guest has put something else there. */
static void drop_ways_to_mounts(struct change_list *list)
{
	struct change *end = list->items + list->count, *first = end;
	for (size_t i = list->count; i-- > 0;) {
		const struct change *change = &list->items[i];
		bool is_way = change->place->leads_to_mount && !change->before.mode && S_ISDIR(change->after.mode);
		if (!is_way || (first < end && first->place->parent == change->place))
			*--first = *change;
	}
	list->count = (size_t)(end - first);
	if (list->count)
		memmove(list->items, first, list->count * sizeof(*first));
}

static void find_linked_nodes(struct walk *walk)
{
	const uint32_t flags = NODE_LINKED_ON_HOST | NODE_MODIFIED;
	for (size_t i = 0; i < walk->layer->node_count && !walk->layer->is.is_file; i++)
		if ((walk->layer->nodes[i]->is.flags & flags) == flags)
			APPEND(walk->linked, walk->linked_count) = walk->layer->nodes[i];
	if (walk->linked_count)
		qsort(walk->linked, walk->linked_count, sizeof(struct kept_node *), compare_inodes);
}

const char *compare(const struct comparison *comparison, struct change_list *out)
{
	struct journal none = { 0 };
	struct layer *layer = comparison->layer;
	struct walk walk = { *comparison, layer, &layer->host, .list = { 0 } };
	*out = walk.list;
	if (!layer->root)
		return NULL;
	int err = host_folder_open(walk.host);
	if (err < 0)
		return format_string("cannot open %s, on which the sandbox was started: %s", walk.host->path,
				     strerror(-err));
	walk.given.journal = comparison->journal ?: &none;
	pass_over_mount_points(&walk);
	find_linked_nodes(&walk);
	struct place *root = &walk.host->root;
	push(&walk, &(struct visit){ root, layer->is.is_file ? NULL : layer->root, root,
				     .is_wanted = !comparison->only_named });
	while (walk.depth > 0 && walk.visits++ < VISITS_MAX) {
		struct visit visit = walk.stack[--walk.depth];
		if (admit(&visit))
			examine(&walk, &visit);
	}
	free(walk.stack);
	free(walk.linked);
	drop_ways_to_mounts(&walk.list);
	*out = walk.list;
	return walk.depth ? "the sandbox has changed too many files to compare" : NULL;
}

bool change_is_telling(const struct change_list *list, size_t index)
{
	const struct change *change = &list->items[index];
	bool comes_or_goes =
		S_ISDIR(change->before.mode | change->after.mode) && !(change->before.mode && change->after.mode);
	return !comes_or_goes || change->error || index + 1 == list->count || change[1].place->parent != change->place;
}
