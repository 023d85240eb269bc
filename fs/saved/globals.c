/* Saves what the sandbox has once, and holds what a restore is given from outside. */
#include "fs/counters.h"
#include "fs/mount_tree.h"
#include "fs/saved/types.h"
#include "fs/tmp/node.h"
#include "platform/base/host.h"

struct fs_surroundings *surroundings;

static const struct saved_member counter_members[] = {
	SAVED_NUMBER("last-device-minor", struct vfs_counters, device_minor),
	SAVED_NUMBER("last-mount-id", struct vfs_counters, mount_id),
	SAVED_NUMBER("last-rename-cookie", struct vfs_counters, rename_cookie),
	SAVED_NUMBER("last-anonymous-inode", struct vfs_counters, anonymous_ino),
	{ 0 },
};

static void globals_save(UNUSED void *object)
{
	const char *first_refused = NULL;
	save_members(counter_members, &vfs_counters);
	save_uint("hidden-refusals", hidden_refusals(&first_refused));
	save_string("first-hidden", first_refused);
	save_link("memfds", &saved_tmp_fs, memfd_fs);
	save_link("terminals", &saved_terminals, &saved_terminals);
	list_for_each(&all_mounts, struct mount, mount, node)
		save_link("mount", &saved_mount, mount);
}

static void *globals_create(UNUSED const struct record *record)
{
	return &vfs_counters;
}

static void move_to_end(struct list *head, struct list *node)
{
	if (list_linked(node)) {
		list_remove(node);
		list_append(head, node);
	}
}

/* /proc lists mounts by age, in copies of their namespace too. */
static void order_mounts(const struct record *record)
{
	load_each(record, "mount", field) {
		struct mount *mount = load_object(field, NULL, "mount");
		move_to_end(&all_mounts, &mount->node);
		if (mount->point.mount)
			move_to_end(&mount->point.mount->children, &mount->sibling_node);
	}
}

static void globals_link(const struct record *record, UNUSED void *object)
{
	load_members(record, counter_members, &vfs_counters);
	hidden_set_refusals(load_uint(record, "hidden-refusals", UINT64_MAX),
			    load_string(record, "first-hidden", PATH_MAX) ?: "");
	memfd_fs = load_optional(record, "memfds", "tmp-fs");
	if (memfd_fs)
		ref_get(&memfd_fs->sb.ref);
	order_mounts(record);
}

SAVED_TYPE(saved_fs_globals, .name = "fs-globals", .save = globals_save, .create = globals_create,
	   .link = globals_link);

void saved_fs_begin(struct fs_surroundings *given)
{
	surroundings = given;
}

struct tty *saved_fs_end(void)
{
	struct tty *console = attach_standard_streams();
	for (size_t i = 0; i < surroundings->tree_count; i++)
		host_close(surroundings->trees[i].tree.fd);
	for (int i = 0; i < STANDARD_STREAMS; i++)
		host_close(surroundings->streams[i].fd);
	surroundings = NULL;
	return console;
}
