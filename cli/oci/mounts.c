/* Plans a container's root, mounts, devices, and masked and read-only paths. Only host trees become
 * mounts of the host; the rest is the sentry's own. */
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/globals.h"
#include "cli/oci/bundle.h"
#include "cli/oci/files.h"
#include "cli/paths.h"
#include "cli/users.h"
#include "platform/base/host.h"

#define FOLDER_MODE 0755
#define SCRATCH_MODE 01777
#define DEVICE_MODE 0666
#define PERCENT 100
#define MEMORY_MAJOR 1
#define TTY_AUX_MAJOR 5

/* A tree's restrictions always reach the mounts below it, so the two forms of each are alike. */
static const struct {
	const char *name;
	uint32_t set, clear;
} flag_options[] = {
	{ "ro", .set = MOUNT_READ_ONLY },    { "rro", .set = MOUNT_READ_ONLY },	  { "rw", .clear = MOUNT_READ_ONLY },
	{ "rrw", .clear = MOUNT_READ_ONLY }, { "nosuid", .set = MOUNT_NO_SUID },  { "rnosuid", .set = MOUNT_NO_SUID },
	{ "suid", .clear = MOUNT_NO_SUID },  { "rsuid", .clear = MOUNT_NO_SUID }, { "nodev", .set = MOUNT_NO_DEV },
	{ "rnodev", .set = MOUNT_NO_DEV },   { "dev", .clear = MOUNT_NO_DEV },	  { "rdev", .clear = MOUNT_NO_DEV },
	{ "noexec", .set = MOUNT_NO_EXEC },  { "rnoexec", .set = MOUNT_NO_EXEC }, { "exec", .clear = MOUNT_NO_EXEC },
	{ "rexec", .clear = MOUNT_NO_EXEC },
};

static const char *const other_options[] = { "bind", "rbind", "private", "rprivate", "tmpcopyup", "defaults" };
static const char refused_options[] = "idmap ridmap nosymfollow rnosymfollow remount";

struct request {
	struct field field;
	struct boot_node node;
	bool binds, copies_up;
};

struct plan {
	struct bundle *bundle;
	struct strings frozen; /* made read-only last, when all that goes in them is there */
};

struct strings known_mount_options(void)
{
	struct strings names = strings_of(other_options, ARRAY_SIZE(other_options));
	for (size_t i = 0; i < ARRAY_SIZE(flag_options); i++)
		strings_add(&names, flag_options[i].name);
	return names;
}

static void add_node(struct plan *plan, struct boot_node node)
{
	APPEND(plan->bundle->message.nodes, plan->bundle->message.node_count) = node;
}

static uint64_t option_number(struct field option, const char *text, int base, uint64_t highest)
{
	char *end;
	uint64_t number = strtoull(text, &end, base);
	if (end == text || *end || number > highest)
		field_fault(option, "has a bad value, '%s'", text);
	return number;
}

static uint64_t option_size(const struct plan *plan, struct field option, const char *text)
{
	uint64_t bytes;
	size_t digits = strcspn(text, "%");
	if (text[digits])
		return plan->bundle->message.settings.memory_limit / PERCENT *
		       option_number(option, format_string("%.*s", (int)digits, text), 10, PERCENT);
	if (!parse_size(text, &bytes))
		field_fault(option, "has a bad size, '%s'", text);
	return bytes;
}

/* Options that concern only the host's own file systems, like "relatime", are passed over. */
static void take_option(const struct plan *plan, struct request *request, struct field option)
{
	struct node_settings *is = &request->node.is;
	const char *text = field_string(option, ""), *value = strchrnul(text, '=') + 1;
	for (size_t i = 0; i < ARRAY_SIZE(flag_options); i++)
		if (strcmp(text, flag_options[i].name) == 0)
			is->flags = (is->flags | flag_options[i].set) & ~flag_options[i].clear;
	request->binds |= is_listed(text, "bind rbind");
	request->copies_up |= strcmp(text, "tmpcopyup") == 0;
	is->is_shallow &= strcmp(text, "rbind") != 0;
	if (is_listed(text, refused_options))
		field_fault(option, "'%s' is not supported by Kordon", text);
	else if (starts_with(text, "mode="))
		is->mode = (uint32_t)option_number(option, value, 8, ALLPERMS);
	else if (starts_with(text, "uid="))
		is->uid = (uint32_t)option_number(option, value, 10, UINT32_MAX - 1);
	else if (starts_with(text, "gid="))
		is->gid = (uint32_t)option_number(option, value, 10, UINT32_MAX - 1);
	else if (starts_with(text, "size="))
		is->size = option_size(plan, option, value);
}

static void add_kind(struct plan *plan, struct request *request, uint32_t kind)
{
	struct boot_node node = request->node;
	node.is.kind = kind;
	if (!node_is_tree(&node) || kind == NODE_COW) {
		if (node.is.flags & MOUNT_READ_ONLY)
			strings_add(&plan->frozen, node.path);
		node.is.flags &= ~(uint32_t)MOUNT_READ_ONLY;
	}
	add_node(plan, node);
}

static bool is_own_device(const struct stat *status)
{
	return S_ISCHR(status->st_mode) &&
	       (major(status->st_rdev) == MEMORY_MAJOR || major(status->st_rdev) == TTY_AUX_MAJOR);
}

static void add_bind(struct plan *plan, struct request *request)
{
	struct field given = field_required(field_of(request->field, "source"));
	struct boot_node *node = &request->node;
	const char *name = field_string(given, "");
	struct stat status;
	node->source = realpath(name[0] == '/' ? name : format_string("%s/%s", plan->bundle->folder, name), NULL);
	if (!node->source || stat(node->source, &status) < 0)
		field_fault(given, "'%s' cannot be mounted: %m", name);
	node->is.uid = node->is.gid = 0;
	node->is.is_file = S_ISREG(status.st_mode);

	/* Without privilege an engine binds the host's /sys, which it cannot mount anew. */
	if (strcmp(node->source, node->path) == 0 && is_listed(node->path, "/sys /proc /dev")) {
		add_kind(plan, request,
			 is_listed(node->path, "/sys")	 ? NODE_SYS
			 : is_listed(node->path, "/dev") ? NODE_DEV
							 : NODE_PROC);
	} else if (is_own_device(&status)) {
		add_node(plan, (struct boot_node){
				       { NODE_DEVICE, status.st_mode, .device = status.st_rdev }, node->path, NULL });
	} else if (node->is.is_file || S_ISDIR(status.st_mode)) {
		bool overlaid = strcmp(globals.overlay, "all") == 0;
		add_kind(plan, request,
			 node->is.flags & MOUNT_READ_ONLY ? NODE_READ_ONLY
			 : overlaid			  ? NODE_COW
							  : NODE_SHARED);
	} else {
		field_fault(given, "'%s' is a socket, FIFO or device of the host, which a sandbox cannot use", name);
	}
}

/* An overlay of what the image has there is the same as a copy of it. */
static void add_tmpfs(struct plan *plan, struct request *request)
{
	if (strcmp(request->node.path, "/dev") == 0) {
		add_kind(plan, request, NODE_DEV);
		return;
	}
	AUTO_CLOSE int root = request->copies_up ? open(plan->bundle->rootfs, O_PATH | O_CLOEXEC) : -1;
	AUTO_CLOSE int folder = root < 0 ? -1 : open_in_root(root, request->node.path, O_PATH | O_DIRECTORY);
	request->node.source = folder < 0 ? NULL : realpath(path_through(folder, ""), NULL);
	add_kind(plan, request, request->node.source ? NODE_COW : NODE_TMP);
}

static void add_mount(struct plan *plan, struct field mount)
{
	struct field destination = field_required(field_of(mount, "destination")), type = field_of(mount, "type");
	struct request request = {
		.field = mount,
		.node = { { .mode = SCRATCH_MODE, .is_shallow = true, .has_flags = true },
			  .path = path_from("/", field_string(destination, "")) },
	};
	if (strcmp(request.node.path, "/") == 0)
		field_fault(destination, "cannot be /; use root.path");
	field_refuse(field_of(mount, "uidMappings"));
	field_refuse(field_of(mount, "gidMappings"));
	for_each_item(option, field_of(mount, "options"))
		take_option(plan, &request, option);

	const char *name = request.binds ? "bind" : field_string(field_required(type), "");
	/* The sentry's /dev and /sys have these already. */
	if ((is_listed(name, "devpts") && is_listed(request.node.path, "/dev/pts")) ||
	    is_listed(name, "cgroup cgroup2"))
		return;
	if (is_listed(name, "bind"))
		add_bind(plan, &request);
	else if (is_listed(name, "tmpfs mqueue"))
		add_tmpfs(plan, &request);
	else if (is_listed(name, "proc sysfs"))
		add_kind(plan, &request, is_listed(name, "proc") ? NODE_PROC : NODE_SYS);
	else
		field_fault(type, "'%s' is not supported by Kordon; mount it on the host, and bind it", name);
}

static void add_device(struct plan *plan, struct field device)
{
	static const char *const letters[] = { "c", "u", "b", "p" };
	static const uint32_t types[] = { S_IFCHR, S_IFCHR, S_IFBLK, S_IFIFO };
	struct field mode = field_of(device, "fileMode");
	struct node_settings is = {
		.kind = NODE_DEVICE,
		.mode = types[field_choice(field_of(device, "type"), letters, ARRAY_SIZE(letters))] |
			(mode.value ? field_id(mode) & ALLPERMS : DEVICE_MODE),
		.uid = field_id(field_of(device, "uid")),
		.gid = field_id(field_of(device, "gid")),
		.device = makedev(field_id(field_of(device, "major")), field_id(field_of(device, "minor"))),
	};
	add_node(plan, (struct boot_node){ is, field_absolute_path(field_of(device, "path")), NULL });
}

static bool mounts_dev(struct field mounts)
{
	for_each_item(mount, mounts)
		if (strcmp(path_from("/", field_string(field_of(mount, "destination"), "")), "/dev") == 0)
			return true;
	return false;
}

/* A read-only root is an overlay, which has room for mount points while the host's folder stays shut. */
static void add_root(struct plan *plan)
{
	bool read_only = field_bool(field_of(field_of(plan->bundle->config, "root"), "readonly"));
	uint32_t kind = read_only || strcmp(globals.overlay, "none") != 0 ? NODE_COW : NODE_SHARED;
	add_node(plan, (struct boot_node){ { .kind = kind }, "/", plan->bundle->rootfs });
	if (read_only)
		strings_add(&plan->frozen, "/");
}

void plan_mounts(struct bundle *bundle)
{
	struct plan plan = { .bundle = bundle };
	struct field mounts = field_of(bundle->config, "mounts");
	add_root(&plan);
	if (!mounts_dev(mounts))
		add_node(&plan, (struct boot_node){ { .kind = NODE_DEV }, "/dev", NULL });
	for_each_item(mount, mounts)
		add_mount(&plan, mount);
	for_each_item(device, field_of(bundle->platform, "devices"))
		add_device(&plan, device);
	add_node(&plan, (struct boot_node){ { NODE_FOLDER, .mode = FOLDER_MODE }, bundle->message.workdir, NULL });

	for_each_item(path, field_of(bundle->platform, "readonlyPaths"))
		strings_add(&plan.frozen, field_absolute_path(path));
	for (uint32_t i = 0; i < plan.frozen.count; i++)
		add_node(&plan, (struct boot_node){ { .kind = NODE_FREEZE }, plan.frozen.items[i], NULL });
	for_each_item(path, field_of(bundle->platform, "maskedPaths"))
		add_node(&plan, (struct boot_node){ { .kind = NODE_MASK }, field_absolute_path(path), NULL });
}
