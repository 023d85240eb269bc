/* envd's file system service, but for watching. */
#include <inttypes.h>

#include "cli/paths.h"
#include "cli/serve/account.h"

/* Of the paths in one listing, each counted with what its entry takes besides. */
#define LARGEST_LISTING (64 * MIB)
#define ENTRY_BYTES 1024

static unsigned status_for(int error)
{
	switch (-error) {
	case ENOENT:
		return MHD_HTTP_NOT_FOUND;
	case EACCES:
	case EPERM:
	case EROFS:
		return MHD_HTTP_FORBIDDEN;
	case EEXIST:
		return MHD_HTTP_CONFLICT;
	case ENOSPC:
	case EDQUOT:
	case ENOMEM:
	case EFBIG:
		return MHD_HTTP_INSUFFICIENT_STORAGE;
	case EPIPE:
	case EPROTO:
		return MHD_HTTP_BAD_GATEWAY;
	case ETIMEDOUT:
		return MHD_HTTP_GATEWAY_TIMEOUT;
	default:
		return MHD_HTTP_BAD_REQUEST;
	}
}

bool refuse_file(struct request *request, int error, const char *action, const char *path)
{
	const char *cause = error == -EPIPE   ? "the sandbox has ended"
			    : error == -ENXIO ? "it is not a regular file"
			    : error == -EXDEV ? "only a command can reach /proc and /sys, or move a file between mounts"
			    : error == -E2BIG ? "there are too many entries"
					      : strerrordesc_np(-error);
	return refuse(request, status_for(error), "cannot %s %.512s: %s", action, path, cause ?: "unknown error");
}

static void put_permissions(struct json_object *entry, uint32_t mode)
{
	char text[] = "-rwxrwxrwx";
	for (size_t i = 1; text[i]; i++)
		if (!(mode & (S_IRUSR >> (i - 1))))
			text[i] = '-';
	text[0] = (char)(S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '-');
	put_text(entry, "permissions", text);
}

static struct json_object *entry_of(struct account *account, const char *path, const struct files_info *info)
{
	struct json_object *entry = json_object_new_object();
	put_bytes(entry, "name", path[1] ? basename(path) : path);
	put_bytes(entry, "path", path);
	put_text(entry, "type",
		 S_ISDIR(info->mode)   ? "FILE_TYPE_DIRECTORY"
		 : S_ISLNK(info->mode) ? "FILE_TYPE_SYMLINK"
				       : "FILE_TYPE_FILE");
	AUTO_MEMORY char *size = format_string("%" PRIu64, info->size);
	put_text(entry, "size", size);
	put_number(entry, "mode", info->mode & ACCESSPERMS);
	put_permissions(entry, info->mode);
	account_put_owners(account, entry, info);
	put_date(entry, "modifiedTime", info->mtime, info->mtime_nsec);
	char target[PATH_MAX];
	struct files_info again;
	if (S_ISLNK(info->mode) && files_stat(account->files, path, 0, &again, target) == 0)
		put_bytes(entry, "symlinkTarget", target);
	return entry;
}

int entry_describe(struct account *account, const char *path, struct json_object **entry)
{
	struct files_info info;
	int err = files_stat(account->files, path, 0, &info, NULL);
	if (err == 0)
		*entry = entry_of(account, path, &info);
	return err == -ENOTDIR ? -ENOENT : err;
}

char *want_path(struct request *request, const struct account *account, const char *key)
{
	const char *path = want_text(request, request->body, key);
	return account && !request->has_failed ? account_path(account, path ?: "") : NULL;
}

static void reply_entry(struct request *request, struct account *account, const char *path)
{
	struct json_object *entry = NULL;
	int err = entry_describe(account, path, &entry);
	if (err < 0) {
		refuse_file(request, err, "find", path);
		return;
	}
	struct json_object *answer = json_object_new_object();
	json_object_object_add(answer, "entry", entry);
	reply_json(request, MHD_HTTP_OK, answer);
}

void envd_stat(struct request *request)
{
	AUTO(account) *account = account_open_files(request);
	AUTO_MEMORY char *path = want_path(request, account, "path");
	if (path)
		reply_entry(request, account, path);
}

void envd_make_folder(struct request *request)
{
	AUTO(account) *account = account_open_files(request);
	AUTO_MEMORY char *path = want_path(request, account, "path");
	if (!path)
		return;
	struct files_info info;
	int err = files_make_parents(account->files, path) ?: files_make_folder(account->files, path, 0, ACCESSPERMS);
	/* A client takes "already exists" for success. */
	if (err == -EEXIST && (files_stat(account->files, path, FILES_FOLLOW, &info, NULL) < 0 || !S_ISDIR(info.mode)))
		err = -ENOTDIR;
	if (err == 0 || refuse_file(request, err, "make the folder", path))
		reply_entry(request, account, path);
}

/* An empty path means the working folder, which nobody means to move or remove. */
static char *want_named_path(struct request *request, const struct account *account, const char *key)
{
	if (!(want_text(request, request->body, key) ?: "")[0])
		refuse(request, MHD_HTTP_BAD_REQUEST, "'%s' is missing", key);
	return want_path(request, account, key);
}

void envd_move(struct request *request)
{
	AUTO(account) *account = account_open_files(request);
	AUTO_MEMORY char *from = want_named_path(request, account, "source");
	AUTO_MEMORY char *to = want_named_path(request, account, "destination");
	if (!from || !to)
		return;
	int err = files_move(account->files, from, to, FILES_PARENTS);
	if (err == 0 || refuse_file(request, err, "move", from))
		reply_entry(request, account, to);
}

void envd_remove(struct request *request)
{
	AUTO(account) *account = account_open_files(request);
	AUTO_MEMORY char *path = want_named_path(request, account, "path");
	if (!path)
		return;
	int err = files_remove(account->files, path, FILES_RECURSIVE);
	if (err == 0 || err == -ENOENT || refuse_file(request, err, "remove", path))
		reply_json(request, MHD_HTTP_OK, json_object_new_object());
}

struct walk {
	struct account *account;
	struct json_object *entries;
	uint64_t size;
	struct strings folders; /* that are found, level by level; it owns them */
};

static int list_one(struct walk *walk, const char *folder)
{
	struct files_listing listing = { 0 };
	int err = files_list(walk->account->files, folder, &listing);
	for (size_t i = 0; err == 0 && i < listing.count; i++) {
		AUTO_MEMORY char *path = path_from(folder, listing.entries[i].name);
		struct json_object *entry = entry_of(walk->account, path, &listing.entries[i].info);
		json_object_array_add(walk->entries, entry);
		walk->size += ENTRY_BYTES + strlen(path) + bytes_member(entry, "symlinkTarget").left;
		err = walk->size > LARGEST_LISTING ? -E2BIG : 0;
		if (S_ISDIR(listing.entries[i].info.mode))
			strings_add(&walk->folders, TAKE(path));
	}
	files_listing_free(&listing);
	return err;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(text_member(*(struct json_object *const *)a, "path", ""),
		      text_member(*(struct json_object *const *)b, "path", ""));
}

void envd_list_folder(struct request *request)
{
	int64_t depth = max(want_number(request, request->body, "depth", UINT32_MAX, 1), 1);
	AUTO(account) *account = account_open_files(request);
	AUTO_MEMORY char *path = want_path(request, account, "path");
	if (!path)
		return;
	struct walk walk = { account, json_object_new_array(), 0, { 0 } };
	int err = list_one(&walk, path);
	for (uint32_t i = 0; i < walk.folders.count; i++) {
		AUTO_MEMORY char *folder = (char *)walk.folders.items[i];
		if (err == 0 && path_depth(folder) - path_depth(path) < depth)
			err = list_one(&walk, folder);
		/* One that is closed, or has just gone, is listed without its contents. */
		if (err == -EACCES || err == -ENOENT || err == -EXDEV)
			err = 0;
	}
	free(walk.folders.items);
	json_object_array_sort(walk.entries, compare_paths);
	AUTO_JSON *answer = json_object_new_object();
	json_object_object_add(answer, "entries", walk.entries);
	if (err == 0 || refuse_file(request, err, "list", path))
		reply_json(request, MHD_HTTP_OK, TAKE(answer));
}
