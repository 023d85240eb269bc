/* Path names as text: nothing here looks at a file system. */
#include "cli/paths.h"

#include "cli/util.h"

char *path_from(const char *base, const char *name)
{
	char *path = format_string("/%s/%s", name[0] == '/' ? "" : base, name);
	size_t length = 0;
	for (const char *part = path; *(part += strspn(part, "/"));) {
		size_t size = strcspn(part, "/");
		if (size == 2 && starts_with(part, "..")) {
			while (length > 0 && path[--length] != '/')
				;
		} else if (size != 1 || part[0] != '.') {
			path[length++] = '/';
			memmove(path + length, part, size);
			length += size;
		}
		part += size;
	}
	path[length ?: 1] = '\0';
	return path;
}

char *path_parent(const char *path)
{
	return path_from(path, "..");
}

const char *path_below(const char *path, const char *folder)
{
	if (strcmp(folder, "/") == 0)
		return path + 1;
	if (!starts_with(path, folder))
		return NULL;
	const char *rest = path + strlen(folder);
	return *rest == '/' ? rest + 1 : *rest ? NULL : rest;
}

unsigned path_depth(const char *path)
{
	unsigned depth = 0;
	for (; *path; path++)
		depth += path[0] == '/' && path[1];
	return depth;
}
