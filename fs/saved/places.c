/* Saves names, mounts, mount namespaces and the contexts that stand in them. Only the names that are in use are
 * saved. Each needs its parent, and each mount the one that it covers, so neither can form a circle. */
#include <string.h>

#include "fs/host/shared.h"
#include "fs/mount_tree.h"
#include "fs/saved/types.h"
#include "platform/base/alloc.h"

/* Dentries. */

static void dentry_save(void *object)
{
	const struct dentry *dentry = object;
	save_needed("parent", &saved_dentry, dentry->parent);
	save_string("name", dentry->name);
	save_inode("inode", dentry->inode);
	save_uint("cached", dentry->cached);
	save_uint("removed", dentry->removed);
}

/* A deleted file of a shared mount comes back in a file system of its own. */
static bool may_be_foreign(const struct dentry *dentry)
{
	return dentry_is_deleted(dentry) && S_ISREG(dentry->inode->mode) &&
	       dentry->inode->ops->saved == &saved_tmp_node;
}

/* Once a mount covers a name, the VFS trusts it without a lookup, even for a rename. So on a shared mount it must
 * not be hidden, nor a folder other than the one whose hidden contents a rename would consider. */
static bool may_trust(const struct dentry *dentry)
{
	AUTO(inode) *found = NULL;
	if (!inode_is_shared(dentry->inode))
		return true;
	if (shared_lookup(dentry->parent->inode, dentry->name, &found) < 0)
		return false;
	return !S_ISDIR(found->mode) ||
	       host_id_equal(&shared_node_of(found)->entry->id, &shared_node_of(dentry->inode)->entry->id);
}

static void *dentry_create(const struct record *record)
{
	struct dentry *parent = load_optional(record, "parent", "dentry");
	struct inode *inode = load_object(record, "inode", "inode");
	const char *name = parent ? load_name(record, "name") : load_string(record, "name", PATH_MAX) ?: "";
	struct dentry *dentry = load_allocated(dentry_new(parent, name, inode));
	if (!parent)
		return dentry;
	bool is_native = inode->sb == parent->inode->sb;
	LOAD_CHECK(S_ISDIR(parent->inode->mode) && (is_native || may_be_foreign(dentry)));
	dentry->removed = load_uint(record, "removed", true);
	if (is_native && load_uint(record, "cached", true) && may_trust(dentry)) {
		LOAD_CHECK(!dentry->removed && !dentry_is_known(parent, name, dentry->length));
		dentry_enter(dentry);
	}
	return dentry;
}

static void dentry_release(void *dentry)
{
	dentry_unref(dentry);
}

SAVED_TYPE(saved_dentry, .name = "dentry", .save = dentry_save, .create = dentry_create, .release = dentry_release);

/* Paths. */

void save_path(const char *name, const struct path *path)
{
	if (!path->dentry)
		return;
	save_begin(name);
	save_needed("mount", &saved_mount, path->mount == &anonymous_mount ? NULL : path->mount);
	save_needed("dentry", &saved_dentry, path->dentry);
	save_end();
}

/* Whether it belongs to a file system that has folders. */
static bool can_be_mounted(const struct dentry *dentry)
{
	return dentry->parent || dentry->inode->ops->lookup;
}

struct path load_optional_path(const struct record *record, const char *name)
{
	const struct record *group = load_field(record, name);
	if (!group)
		return (struct path){ 0 };
	struct mount *mount = load_optional(group, "mount", "mount");
	struct dentry *dentry = load_object(group, "dentry", "dentry");
	if (mount)
		LOAD_CHECK(dentry->inode->sb == mount->root->inode->sb || may_be_foreign(dentry));
	else
		LOAD_CHECK(!dentry->parent && (S_ISREG(dentry->inode->mode) || !can_be_mounted(dentry)));
	return path_copy(&(struct path){ mount ?: &anonymous_mount, dentry });
}

struct path load_path(const struct record *record, const char *name)
{
	LOAD_CHECK(load_field(record, name));
	return load_optional_path(record, name);
}

/* Mounts. */

static const struct saved_member mount_members[] = {
	SAVED_NUMBER("id", struct mount, id),
	SAVED_BOUNDED("flags", struct mount, flags, MOUNT_RESTRICTIONS),
	SAVED_BOUNDED("locked-flags", struct mount, locked_flags, MOUNT_RESTRICTIONS),
	SAVED_NUMBER("locked", struct mount, locked),
	SAVED_NUMBER("from-sandbox", struct mount, from_sandbox),
	SAVED_NUMBER("unbindable", struct mount, unbindable),
	SAVED_NUMBER("sealed", struct mount, sealed),
	{ 0 },
};

static void mount_save(void *object)
{
	const struct mount *mount = object;
	save_needed("root", &saved_dentry, mount->root);
	save_string("source", mount->source);
	save_needed("namespace", &saved_mount_namespace, mount->space);
	save_path("point", &mount->point);
	save_members(mount_members, mount);
}

/* The tree takes a reference. */
static void put_in_place(const struct record *record, struct mount *mount)
{
	char buffer[PATH_MAX];
	AUTO_PATH point = load_optional_path(record, "point");
	if (!point.mount) {
		LOAD_CHECK(!mount->space->root);
		mount->space->root = mount_ref(mount);
		return;
	}
	LOAD_CHECK(point.mount->space == mount->space);
	if (dentry_is_deleted(point.dentry) && inode_is_shared(point.dentry->parent->inode))
		load_fail("the mount point %s is missing, hidden or replaced on the host",
			  saved_path_text(&point, buffer));
	mount_place(mount_ref(mount), &point);
}

static void *mount_create(const struct record *record)
{
	struct dentry *root = load_object(record, "root", "dentry");
	struct mount_namespace *space = load_optional(record, "namespace", "mount-namespace");
	const char *source = load_string(record, "source", PATH_MAX) ?: "";
	struct mount *mount = NULL;
	LOAD_CHECK(can_be_mounted(root));
	if (space) {
		load_must(mount_new_in(space, root, source, 0, &mount));
		put_in_place(record, mount);
	} else {
		mount = load_allocated(mount_new(root, source, 0));
		list_remove(&mount->node);
	}
	load_members(record, mount_members, mount);
	return mount;
}

static void mount_release(void *mount)
{
	mount_unref(mount);
}

SAVED_TYPE(saved_mount, .name = "mount", .save = mount_save, .create = mount_create, .release = mount_release);

/* Namespaces. Their mounts are saved with the globals. */

static void namespace_save(void *object)
{
	save_namespace_base(object);
}

static void *namespace_create(const struct record *record)
{
	struct mount_namespace *space = load_namespace_base(record, sizeof(*space), NAMESPACE_MOUNT);
	space->base.release = mount_namespace_release;
	return space;
}

static void namespace_link(UNUSED const struct record *record, void *object)
{
	const struct mount_namespace *space = object;
	LOAD_CHECK(space->root);
}

SAVED_TYPE(saved_mount_namespace, .name = "mount-namespace", .save = namespace_save, .create = namespace_create,
	   .link = namespace_link, .release = namespace_unref);

/* Contexts. */

static void context_save(void *object)
{
	const struct fs_context *fs = object;
	save_path("root", &fs->root);
	save_path("cwd", &fs->cwd);
	save_needed("mounts", &saved_mount_namespace, fs->mounts);
	save_uint("umask", fs->umask);
}

static void *context_create(const struct record *record)
{
	AUTO_PATH root = load_path(record, "root");
	AUTO_PATH cwd = load_path(record, "cwd");
	LOAD_CHECK(S_ISDIR(path_inode(&root)->mode) && S_ISDIR(path_inode(&cwd)->mode));
	const struct fs_context fs = {
		.root = root,
		.cwd = cwd,
		.mounts = load_object(record, "mounts", "mount-namespace"),
		.umask = load_uint(record, "umask", UINT32_MAX) & ACCESSPERMS,
	};
	return load_allocated(fs_context_copy(&fs));
}

static void context_release(void *fs)
{
	fs_context_unref(fs);
}

SAVED_TYPE(saved_fs_context, .name = "fs-context", .save = context_save, .create = context_create,
	   .release = context_release);
