/* Decides what is mounted where. The root is an empty tmp file system, or --rootfs, and each host
 * folder is a tree of its own: what is left out is then beyond the sentry's reach too. */
#include "cli/view.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/paths.h"

#define FOLDER_MODE 0755
#define SCRATCH_MODE 01777
#define RESOLVER_FILE "/etc/resolv.conf"

/* Of /var only what packages install is here: the rest is logs, mail and the data of services. */
static const char *const system_folders[] = {
	"/usr",
	"/etc",
	"/bin",
	"/sbin",
	"/lib",
	"/lib32",
	"/lib64",
	"/libx32",
	"/opt",
	"/nix/store",
	"/gnu/store",
	"/var/cache",
	"/var/lib/dpkg",
	"/var/lib/apt",
	"/var/lib/rpm",
	"/var/lib/pacman",
	"/var/lib/alternatives",
	"/var/lib/ca-certificates",
	"/var/lib/gems",
	"/var/lib/ghc",
	"/var/lib/texmf",
};

struct fixed_node {
	const char *path;
	uint32_t kind, mode;
	const char *source;
};

static const struct fixed_node kernel_nodes[] = {
	{ "/proc", NODE_PROC, 0, NULL },
	{ "/sys", NODE_SYS, 0, NULL },
	{ "/dev", NODE_DEV, 0, NULL },
};

static const struct fixed_node empty_nodes[] = {
	{ "/tmp", NODE_FOLDER, SCRATCH_MODE, NULL },	{ "/var/tmp", NODE_FOLDER, SCRATCH_MODE, NULL },
	{ "/run", NODE_FOLDER, FOLDER_MODE, NULL },	{ "/run/lock", NODE_FOLDER, SCRATCH_MODE, NULL },
	{ "/home", NODE_FOLDER, FOLDER_MODE, NULL },	{ "/mnt", NODE_FOLDER, FOLDER_MODE, NULL },
	{ "/var", NODE_FOLDER, FOLDER_MODE, NULL },	{ "/var/lib", NODE_FOLDER, FOLDER_MODE, NULL },
	{ "/var/log", NODE_FOLDER, FOLDER_MODE, NULL }, { "/var/run", NODE_LINK, 0, "../run" },
	{ "/var/lock", NODE_LINK, 0, "../run/lock" },
};

/* The deepest host tree or tmp file system that `path` lies in, among the first `count` nodes. */
static const struct boot_node *mount_around(const struct view *view, const char *path, uint32_t count)
{
	const struct boot_node *found = NULL;
	for (const struct boot_node *node = view->message->nodes; node && node < view->message->nodes + count; node++)
		if (node->is.kind <= NODE_TMP && path_below(path, node->path) &&
		    (!found || path_below(node->path, found->path)))
			found = node;
	return found;
}

/* A volume replaces whatever Kordon would have put at or below its place. */
static void add_default(struct view *view, struct boot_node node)
{
	if (!mount_around(view, node.path, view->volume_count))
		APPEND(view->message->nodes, view->message->node_count) = node;
}

static struct boot_node node_of(const struct fixed_node *fixed)
{
	return (struct boot_node){ { .kind = fixed->kind, .mode = fixed->mode }, fixed->path, fixed->source };
}

/* An ordinary caller's files belong to the guest's user, who could not use them otherwise.
 * Root's keep their owners, as under Docker. */
static struct boot_node tree_of(const struct view *view, uint32_t kind, const char *path, const char *source)
{
	const struct view_request *request = view->request;
	const struct user *owner = request->caller.uid == 0 ? &request->caller : &request->guest;
	return (struct boot_node){ { .kind = kind, .uid = owner->uid, .gid = owner->gid }, path, source };
}

/* False for what cannot be mounted: anything but a folder or a regular file. */
static bool examine_source(struct boot_node *node)
{
	struct stat status;
	if (stat(node->source, &status) < 0)
		return false;
	node->is.is_file = S_ISREG(status.st_mode);
	return node->is.is_file || S_ISDIR(status.st_mode);
}

static uint32_t volume_kind(const char *mode, const char *spec)
{
	if (!mode || strcmp(mode, "rw") == 0)
		return NODE_SHARED;
	if (strcmp(mode, "ro") == 0)
		return NODE_READ_ONLY;
	if (strcmp(mode, "cow") != 0)
		die("-v %s: unknown mode '%s'; use rw, ro or cow", spec, mode);
	return NODE_COW;
}

static void add_volume(struct view *view, const char *spec)
{
	char *mode = format_string("%s", spec);
	const char *source = strsep(&mode, ":"), *target = strsep(&mode, ":");
	if (!source[0] || !target || target[0] != '/')
		die("-v %s: write SRC:DST[:rw|ro|cow], where DST is an absolute path", spec);
	struct boot_node node = tree_of(view, volume_kind(mode, spec), path_from("/", target), realpath(source, NULL));
	if (!node.source)
		die("-v %s: cannot find %s: %m", spec, source);
	if (!examine_source(&node))
		die("-v %s: %s is neither a folder nor a regular file", spec, source);
	if (strcmp(node.path, "/") == 0)
		die("-v %s: DST cannot be /; use --rootfs for another root", spec);
	const struct boot_node *other = mount_around(view, node.path, view->volume_count);
	if (other && strcmp(other->path, node.path) == 0)
		die("-v %s: there is another volume at %s; give each its own place", spec, node.path);
	APPEND(view->message->nodes, view->message->node_count) = node;
	view->volume_count++;
}

static bool is_unwanted(const struct view *view, const char *path)
{
	return is_hidden_by_user(view, path, view->request->rules.count);
}

bool is_kernel_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(kernel_nodes); i++)
		if (path_below(path, kernel_nodes[i].path))
			return !path_below(path, "/dev/shm");
	return false;
}

/* Whether the folder is above the caller's home, and so holds other users' homes as well. */
static bool is_above_home(const struct view *view, const char *path)
{
	const char *rest = view->home ? path_below(view->home, path) : NULL;
	return strcmp(path, "/") == 0 || strcmp(path, "/home") == 0 || (rest && *rest);
}

static bool is_home(const struct view *view, const char *path)
{
	return view->home && strcmp(path, view->home) == 0;
}

static bool is_in_sight(const struct view *view, const char *path)
{
	const struct boot_node *tree = mount_around(view, path, view->message->node_count);
	return tree && node_is_tree(tree) && strcmp(tree->path, "/") != 0;
}

static void add_tree(struct view *view, const char *path, const char *source)
{
	struct boot_node node = tree_of(view, NODE_COW, path, source);
	if (examine_source(&node) && !is_kernel_path(source))
		add_default(view, node);
}

void view_expose(struct view *view, const char *path)
{
	bool in_sight = is_in_sight(view, path);
	if (in_sight && !is_home(view, view->cwd))
		return;
	const char *source = realpath(path, NULL);
	if (!source || is_above_home(view, source) || is_home(view, source) || is_credential(source) ||
	    is_unwanted(view, path) || is_unwanted(view, source))
		return;
	if (in_sight)
		view_unhide(view, path);
	else
		add_tree(view, path, source);
}

/* Where /usr is merged, /bin and its kin are symlinks, and stay so. */
static void add_system_folder(struct view *view, const char *path)
{
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target) - 1);
	if (length < 0 && errno != EINVAL)
		return;
	if (length > 0) {
		target[length] = '\0';
		if (is_in_sight(view, path_from(path_parent(path), target))) {
			add_default(view,
				    (struct boot_node){ { .kind = NODE_LINK }, path, format_string("%s", target) });
			return;
		}
	}
	const char *source = realpath(path, NULL);
	if (source && !is_unwanted(view, path))
		add_tree(view, path, source);
}

/* `kind` is NODE_FOLDER or NODE_TMP. */
static void add_folder(struct view *view, uint32_t kind, const char *path, const struct user *owner)
{
	struct node_settings is = { .kind = kind, .mode = FOLDER_MODE, .uid = owner->uid, .gid = owner->gid };
	add_default(view, (struct boot_node){ is, path, NULL });
}

/* A home in /opt has to be covered. Those of system accounts, such as /usr/sbin, must not be. */
static bool home_needs_cover(const struct view *view)
{
	return is_in_sight(view, view->home) && path_depth(view->home) > 1 && !path_below(view->home, "/usr");
}

/* If $HOME is reached through a symlink, so it is in the guest: the current folder has the real path. */
static void add_homes(struct view *view)
{
	const struct user *caller = &view->request->caller, *guest = &view->request->guest;
	if (view->home) {
		const char *named = path_from("/", caller->home);
		add_folder(view, home_needs_cover(view) ? NODE_TMP : NODE_FOLDER, view->home,
			   caller->uid == 0 ? caller : guest);
		if (strcmp(named, view->home) != 0)
			add_default(view, (struct boot_node){ { .kind = NODE_LINK }, named, view->home });
	}
	if (guest->home)
		add_folder(view, NODE_FOLDER, path_from("/", guest->home), guest);
}

static void add_project(struct view *view)
{
	const char *path = view->request->rootfs ? PROJECT_IN_ROOTFS : view->cwd;
	view->message->workdir = path;
	if (is_kernel_path(path))
		return;
	struct boot_node node = tree_of(view, NODE_COW, path, view->cwd);
	if (!examine_source(&node) || is_above_home(view, view->cwd) || is_kernel_path(view->cwd) ||
	    is_credential(view->cwd) || is_unwanted(view, view->cwd)) {
		add_folder(view, NODE_FOLDER, path, &view->request->guest);
		return;
	}
	node.is.is_project = true;
	/* An image chooses its own user, who must be able to work there even if the caller is root. */
	if (view->request->rootfs) {
		node.is.uid = view->request->guest.uid;
		node.is.gid = view->request->guest.gid;
	}
	if (is_home(view, view->cwd) && !mount_around(view, path, view->volume_count))
		view_hide_settings(view, path);
	add_default(view, node);
}

static void add_host_system(struct view *view)
{
	APPEND(view->message->nodes, view->message->node_count) =
		node_of(&(struct fixed_node){ "/", NODE_TMP, FOLDER_MODE, NULL });
	for (size_t i = 0; i < ARRAY_SIZE(empty_nodes); i++)
		add_default(view, node_of(&empty_nodes[i]));
	for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
		add_system_folder(view, system_folders[i]);
	add_homes(view);
}

/* Whoever unpacked the image stands for its root. It gets the files that an engine would add. */
static void add_rootfs(struct view *view)
{
	const char *hosts = format_string(HOSTS_FILE, view->message->hostname);
	APPEND(view->message->nodes, view->message->node_count) =
		node_of(&(struct fixed_node){ "/", NODE_COW, 0, view->request->rootfs });
	add_default(view, node_of(&(struct fixed_node){ "/tmp", NODE_FOLDER, SCRATCH_MODE, NULL }));
	add_default(view, node_of(&(struct fixed_node){ "/etc/hosts", NODE_FILE, 0, hosts }));
}

/* An image's list of name servers may be a symlink that leads nowhere yet. */
static const char *resolver_place(const char *rootfs)
{
	char target[PATH_MAX] = "";
	bool is_link = readlink(format_string("%s" RESOLVER_FILE, rootfs), target, sizeof(target) - 1) > 0;
	return is_link ? path_from(path_parent(RESOLVER_FILE), target) : RESOLVER_FILE;
}

/* The host's list of name servers is often a symlink into /run, which the guest has its own of. */
static void add_resolver(struct view *view)
{
	const char *source = realpath(RESOLVER_FILE, NULL);
	if (source && !view->request->rootfs)
		view_expose(view, source);
	else if (source && !is_unwanted(view, RESOLVER_FILE))
		add_tree(view, resolver_place(view->request->rootfs), source);
}

/* A rule is enough for what lies in a mount. Anything else needs one. */
static void add_shown(struct view *view, const char *argument)
{
	const char *path = view_rule_path(view, argument);
	if (!path || strpbrk(path, "*?"))
		return;
	const char *in_project = view->request->rootfs ? path_below(path, view->cwd) : NULL;
	const char *place = in_project ? path_from(PROJECT_IN_ROOTFS, in_project) : path;
	const char *source = realpath(path, NULL);
	if (strcmp(place, "/") == 0 || is_kernel_path(path))
		die("--show %s: the sandbox has its own; mount the host's elsewhere with -v", argument);
	if (!source && !is_in_sight(view, place) && !view->request->rootfs)
		die("--show %s: cannot find it on the host", argument);
	view_unhide(view, place);
	if (source && !is_in_sight(view, place))
		add_tree(view, place, source);
}

/* Parents come first, and otherwise the order stays. */
static void sort_nodes(struct boot_message *message)
{
	for (uint32_t i = 1; i < message->node_count; i++) {
		struct boot_node node = message->nodes[i];
		uint32_t place = i;
		for (; place > 0 && path_depth(message->nodes[place - 1].path) > path_depth(node.path); place--)
			message->nodes[place] = message->nodes[place - 1];
		message->nodes[place] = node;
	}
}

static const char *resolve_home(const char *home)
{
	const char *path = home ? realpath(home, NULL) ?: path_from("/", home) : NULL;
	return path && strcmp(path, "/") != 0 ? path : NULL;
}

bool view_build(const struct view_request *request, struct boot_message *message)
{
	struct view view = { request, message, .cwd = getcwd(NULL, 0), .home = resolve_home(request->caller.home) };
	if (!view.cwd)
		die("cannot find the current folder: %m");
	for (uint32_t i = 0; i < request->volumes.count; i++)
		add_volume(&view, request->volumes.items[i]);
	for (size_t i = 0; i < ARRAY_SIZE(kernel_nodes); i++)
		add_default(&view, node_of(&kernel_nodes[i]));
	if (request->rootfs)
		add_rootfs(&view);
	else
		add_host_system(&view);
	if (message->settings.host_network)
		add_resolver(&view);
	add_project(&view);
	if (!request->rootfs)
		view_add_toolchains(&view);
	for (uint32_t i = 0; i < request->rules.count; i++)
		if (request->rules.items[i][0] == RULE_SHOW)
			add_shown(&view, request->rules.items[i] + 1);
	view_add_rules(&view);
	sort_nodes(message);
	return strcmp(view.cwd, "/") == 0 || is_in_sight(&view, message->workdir);
}
