/* Decides which changes a patch can carry, and writes each form. */
#include "cli/review/show.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/oci/field.h"
#include "cli/review/patch.h"
#include "cli/review/remarks.h"

/* `git apply` takes no patch of 1 GiB. */
#define PATCH_CONTENTS_MAX (768 * MIB)
#define STAT_NAME_WIDTH_MAX 60
#define STAT_BAR_WIDTH 40

/* Those up to OMIT_MODE are to be expected of any patch. */
enum omission {
	OMIT_NOTHING,
	OMIT_GIT,
	OMIT_HIDDEN,
	OMIT_FOLDER,
	OMIT_MODE,
	OMIT_SPECIAL,
	OMIT_PATH,
	OMIT_SIZE,
	OMIT_UNREADABLE,
	OMISSIONS,
};

static const struct {
	const char *name, *before, *after;
} omissions[OMISSIONS] = {
	[OMIT_GIT] = { "git", "left out git's own files:", "; apply writes those that you name" },
	[OMIT_HIDDEN] = { "hidden", "left out hidden paths:", "; apply writes those that you name" },
	[OMIT_FOLDER] = { NULL, "a patch cannot carry empty folders:", "; apply can" },
	[OMIT_MODE] = { NULL, "a patch cannot carry the exact mode of", "; apply can" },
	[OMIT_SPECIAL] = { "special", "left out devices, FIFOs and sockets:", "" },
	[OMIT_PATH] = { "path", "left out paths that git refuses:", "; apply takes them" },
	[OMIT_SIZE] = { "size", "left out what is too large for a patch:", "; apply takes it" },
	[OMIT_UNREADABLE] = { "unreadable", "left out, since the host's file is gone or cannot be read:", "" },
};

struct row {
	char *path;
	struct patch_counts counts;
};

struct show {
	struct layer *layer;
	const struct change_list *list;
	struct patch_output output;
	uint64_t room;
	struct remark remarks[OMISSIONS], conflicts;
	struct row *rows;
	size_t row_count;
};

static bool is_special(uint32_t mode)
{
	return mode && !S_ISDIR(mode) && !git_mode(mode);
}

static bool git_refuses(const struct change *change)
{
	return change->place->length >= PATH_MAX ||
	       (S_ISLNK(change->after.mode) && is_gitmodules_name(change->place->trail.name));
}

/* Whether only its mode differs, or nothing, so that its data need not be read. */
static bool keeps_data(struct layer *layer, const struct change *change)
{
	return S_ISREG(change->before.mode) && S_ISREG(change->after.mode) &&
	       contents_equal(layer, &change->before, &change->after) == 1;
}

static int load_side(struct layer *layer, const struct version *version, bool without_data, struct patch_side *side)
{
	struct version wanted = git_mode(version->mode) && !without_data ? *version : (struct version){ 0 };
	char *bytes = NULL;
	int err = contents_load(layer, &wanted, &bytes);
	*side = (struct patch_side){ git_mode(version->mode), { (uint8_t *)bytes, wanted.size } };
	return err;
}

static enum omission write_change(struct show *show, const struct change *change, struct patch_counts *counts)
{
	bool without_data = keeps_data(show->layer, change);
	uint64_t size = without_data ? 0 : change->before.size + change->after.size;
	if (size > show->room)
		return OMIT_SIZE;
	struct patch_side old = { 0 }, new = { 0 }, none = { .bytes.pos = (const uint8_t *)"" };
	int err = load_side(show->layer, &change->before, without_data, &old)
			  ?: load_side(show->layer, &change->after, without_data, &new);
	char *path = place_path(change->place);
	if (err == 0 && old.mode && new.mode && (old.mode ^ new.mode) & S_IFMT) {
		patch_write_file(&show->output, path, &old, &none, counts);
		patch_write_file(&show->output, path, &none, &new, counts);
	} else if (err == 0) {
		patch_write_file(&show->output, path, &old, &new, counts);
	}
	free(path);
	free((void *)old.bytes.pos);
	free((void *)new.bytes.pos);
	show->room -= size;
	return err == 0 ? OMIT_NOTHING : OMIT_UNREADABLE;
}

/* Git makes what the umask leaves of 0666 or 0777, and the usual umasks take away only write bits. */
static bool loses_mode(const struct change *change)
{
	const uint32_t free_bits = S_IWGRP | S_IWOTH;
	uint32_t before = change->before.mode, after = change->after.mode;
	if (!S_ISREG(after) && !S_ISDIR(after))
		return false;
	if (!((before ^ after) & S_IFMT) && git_mode(before) == git_mode(after))
		return (before ^ after) & CARRIED_MODE;
	return (after ^ (git_mode(S_ISDIR(after) ? S_IFREG | S_IXUSR : after))) & CARRIED_MODE & ~free_bits;
}

static enum omission take_change(struct show *show, size_t index, struct patch_counts *counts)
{
	const struct change *change = &show->list->items[index];
	if (change->guard)
		return change->guard == GUARDED_GIT ? OMIT_GIT : OMIT_HIDDEN;
	if (change->error)
		return OMIT_UNREADABLE;
	if (is_special(change->after.mode) || is_special(change->before.mode))
		return OMIT_SPECIAL;
	if (git_refuses(change))
		return OMIT_PATH;
	if (change->is_conflict)
		remark_add(&show->conflicts, change->place);
	if (git_mode(change->before.mode) || git_mode(change->after.mode))
		return write_change(show, change, counts) ?: loses_mode(change) ? OMIT_MODE : OMIT_NOTHING;
	if (!(change->before.mode && change->after.mode) && change_is_telling(show->list, index))
		return OMIT_FOLDER;
	return loses_mode(change) ? OMIT_MODE : OMIT_NOTHING;
}

static const char *type_name(uint32_t mode)
{
	return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "symlink" : "special";
}

static void put_mode(struct json_object *object, const char *key, uint32_t mode)
{
	char text[sizeof("0000")];
	snprintf(text, sizeof(text), "%04o", mode & CARRIED_MODE);
	if (mode)
		put_text(object, key, text);
}

static void put_json(FILE *file, const struct change *change, const struct row *row, enum omission omission)
{
	uint32_t before = change->before.mode, after = change->after.mode;
	struct json_object *object = json_object_new_object();
	put_text(object, "path", row->path);
	put_text(object, "status", !before ? "added" : !after && !change->error ? "deleted" : "modified");
	put_text(object, "type", type_name(after ?: before));
	put_mode(object, "old_mode", before);
	put_mode(object, "mode", after);
	put_number(object, "size", change->after.size);
	put_number(object, "insertions", row->counts.added);
	put_number(object, "deletions", row->counts.removed);
	json_object_object_add(object, "binary", json_object_new_boolean(row->counts.is_binary));
	json_object_object_add(object, "conflict", json_object_new_boolean(change->is_conflict));
	if (omissions[omission].name)
		put_text(object, "left_out", omissions[omission].name);
	fputs(json_text(object, false), file);
	json_object_put(object);
}

static void put_bar(FILE *file, char sign, uint64_t count, uint64_t most)
{
	for (uint64_t left = most <= STAT_BAR_WIDTH ? count : (count * STAT_BAR_WIDTH + most - 1) / most; left; left--)
		fputc(sign, file);
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void put_table(FILE *file, const struct row *rows, size_t count)
{
	uint64_t added = 0, removed = 0, most = 0;
	size_t width = 0;
	for (const struct row *row = rows; row && row < rows + count; row++) {
		width = max(width, min(strlen(row->path), (size_t)STAT_NAME_WIDTH_MAX));
		most = max(most, row->counts.added + row->counts.removed);
		added += row->counts.added;
		removed += row->counts.removed;
	}
	int digits = max(snprintf(NULL, 0, "%" PRIu64, most), (int)strlen("Bin"));
	for (const struct row *row = rows; row && row < rows + count; row++) {
		uint64_t lines = row->counts.added + row->counts.removed;
		fprintf(file, " %-*s | ", (int)width, row->path);
		if (row->counts.is_binary)
			fprintf(file, "%*s", digits, "Bin");
		else
			fprintf(file, "%*" PRIu64 "%s", digits, lines, lines ? " " : "");
		put_bar(file, '+', row->counts.is_binary ? 0 : row->counts.added, most);
		put_bar(file, '-', row->counts.is_binary ? 0 : row->counts.removed, most);
		fputc('\n', file);
	}
	if (count)
		fprintf(file, " %zu file%s changed, %" PRIu64 " insertion%s(+), %" PRIu64 " deletion%s(-)\n", count,
			plural(count), added, plural(added), removed, plural(removed));
}

static void show_change(struct show *show, size_t index, enum show_form form, FILE *file)
{
	const struct change *change = &show->list->items[index];
	struct row row = { 0 };
	enum omission omission = take_change(show, index, &row.counts);
	if (omission)
		remark_add(&show->remarks[omission], change->guard ? change->guarded_at : change->place);
	bool is_in_patch = !omissions[omission].name && (git_mode(change->before.mode) || git_mode(change->after.mode));
	if (form == SHOW_PATCH || !(form == SHOW_STAT ? is_in_patch : change_is_telling(show->list, index)))
		return;
	char *label = place_label(change->place);
	row.path = printable(label, strlen(label));
	free(label);
	APPEND(show->rows, show->row_count) = row;
	if (form == SHOW_JSON) {
		fputs(show->row_count == 1 ? "\n  " : ",\n  ", file);
		put_json(file, change, &row, omission);
	}
}

const char *changes_show(struct layer *layer, const struct change_list *list, const struct show_request *request)
{
	FILE *file = fdopen(fcntl(request->fd, F_DUPFD_CLOEXEC, 0), "w");
	if (!file)
		return format_string("cannot write the changes: %m");
	struct show show = {
		layer,
		list,
		{ request->form == SHOW_PATCH ? file : NULL, isatty(request->fd) },
		PATCH_CONTENTS_MAX,
		.conflicts = { "the host has changed these too, which the patch would undo:", "", .count = 0 },
	};
	for (int i = 0; i < OMISSIONS; i++)
		show.remarks[i] = (struct remark){ .before = omissions[i].before, .after = omissions[i].after };
	if (request->form == SHOW_JSON)
		fputc('[', file);
	for (size_t i = 0; i < list->count && !ferror(file); i++)
		show_change(&show, i, request->form, file);
	if (request->form == SHOW_JSON)
		fputs(show.row_count ? "\n]\n" : "]\n", file);
	if (request->form == SHOW_STAT)
		put_table(file, show.rows, show.row_count);
	bool has_failed = ferror(file);
	if (fclose(file) != 0 || has_failed)
		return format_string("cannot write the changes: %m");
	for (int i = request->is_terse ? OMIT_MODE + 1 : 0; i < OMISSIONS && request->form != SHOW_JSON; i++)
		if (request->form == SHOW_PATCH || omissions[i].name)
			remark_say(&show.remarks[i]);
	if (request->form != SHOW_JSON)
		remark_say(&show.conflicts);
	return NULL;
}
