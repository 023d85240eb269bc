/* Lists and removes folders. */
#include "cli/image/folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* An image lies a few folders deep in a draft. */
#define MOST_LEVELS (DEEPEST_FOLDER + 8)

int open_folder(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int is_child(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

struct strings list_folder(int parent, const char *name)
{
	struct strings names = { 0 };
	struct dirent **entries = NULL;
	int count = scandirat(parent, name, &entries, is_child, alphasort);
	for (int i = 0; i < count; i++) {
		strings_add(&names, format_string("%s", entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return names;
}

struct level {
	DIR *folder;
	const char *name; /* in the level above, which keeps it until its next readdir() */
};

/* Removes a file, or opens a folder as one more level. */
static bool remove_or_enter(int parent, const char *name, struct level *levels, unsigned *depth)
{
	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return true;
	if (errno != EISDIR)
		return false;
	errno = ENAMETOOLONG;
	int fd = *depth < MOST_LEVELS ? open_folder(parent, name) : -1;
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (folder)
		levels[(*depth)++] = (struct level){ folder, name };
	return folder != NULL;
}

bool remove_tree(int parent, const char *name)
{
	struct level levels[MOST_LEVELS];
	unsigned depth = 0;
	bool ok = remove_or_enter(parent, name, levels, &depth);
	while (depth > 0) {
		struct level level = levels[depth - 1];
		const struct dirent *entry = ok ? readdir(level.folder) : NULL;
		if (entry) {
			ok = !is_child(entry) || remove_or_enter(dirfd(level.folder), entry->d_name, levels, &depth);
			continue;
		}
		closedir(level.folder);
		depth--;
		ok = ok && unlinkat(depth ? dirfd(levels[depth - 1].folder) : parent, level.name, AT_REMOVEDIR) == 0;
	}
	return ok;
}
