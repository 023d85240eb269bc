/* Keeps the programs on the caller's PATH working, without showing the folders around them. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/paths.h"
#include "cli/view.h"

#define MOST_PARTS 8

/* Version managers and per-user prefixes: a PATH entry in the first part of home needs all the parts. */
static const char *const managers[][MOST_PARTS] = {
	{ ".pyenv" },
	{ ".nvm" },
	{ ".cargo", ".rustup" },
	{ ".rbenv" },
	{ ".rvm" },
	{ ".nodenv" },
	{ ".goenv" },
	{ ".volta" },
	{ ".bun" },
	{ ".sdkman" },
	{ ".ghcup" },
	{ ".opam" },
	{ ".elan" },
	{ ".asdf", ".tool-versions" },
	{ "go/bin", "go/pkg/mod" },
	{ ".local/share/mise", ".tool-versions" },
	{ ".local/bin", ".local/lib", ".local/include", ".local/pipx", ".local/share/pipx", ".local/share/uv/python",
	  ".local/share/uv/tools" },
};

/* Any of these makes the folder above a `bin` one installation: a venv, conda, Go, a JDK or Homebrew. */
static const char *const installation_marks[] = { "pyvenv.cfg", "conda-meta", "pkg/tool", "lib/modules", "Cellar" };

/* What a `bin` in any other prefix may need beside it. */
static const char *const prefix_parts[] = { "lib", "lib64", "libexec", "include", "share" };

static bool expose_manager(struct view *view, const char *folder)
{
	for (size_t i = 0; i < ARRAY_SIZE(managers); i++) {
		if (!path_below(folder, path_from(view->home, managers[i][0])))
			continue;
		for (size_t part = 0; part < MOST_PARTS && managers[i][part]; part++)
			view_expose(view, path_from(view->home, managers[i][part]));
		return true;
	}
	return false;
}

static void expose_prefix(struct view *view, const char *prefix)
{
	for (size_t i = 0; i < ARRAY_SIZE(installation_marks); i++)
		if (access(path_from(prefix, installation_marks[i]), F_OK) == 0)
			view_expose(view, prefix);
	for (size_t i = 0; i < ARRAY_SIZE(prefix_parts); i++)
		view_expose(view, path_from(prefix, prefix_parts[i]));
}

static bool is_system_path(const char *folder)
{
	return path_depth(folder) <= 1 || path_below(folder, "/usr");
}

static void expose_path_entry(struct view *view, const char *folder)
{
	if (is_system_path(folder))
		return;
	const char *in_home = view->home ? path_below(folder, path_from("/", view->request->caller.home)) : NULL;
	if (in_home)
		folder = path_from(view->home, in_home);
	if (view->home && expose_manager(view, folder))
		return;
	const char *prefix = path_parent(folder);
	bool prefix_is_home = view->home && strcmp(prefix, view->home) == 0;
	if (strcmp(strrchr(folder, '/'), "/bin") == 0 && !prefix_is_home && access(folder, F_OK) == 0)
		expose_prefix(view, prefix);
	view_expose(view, folder);
}

void view_add_toolchains(struct view *view)
{
	char *rest = format_string("%s", getenv("PATH") ?: "");
	for (const char *entry; (entry = strsep(&rest, ":"));)
		if (entry[0] == '/')
			expose_path_entry(view, path_from("/", entry));
}
