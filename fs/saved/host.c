/* Saves places in host trees, finds them again, and judges whether they have changed. */
#include "fs/saved/host.h"

#include <string.h>

#include "platform/base/alloc.h"

#define NO_DEVICE UINT64_MAX
#define CURE "restore on the files that the checkpoint was taken with"

struct found_tree {
	struct host_view view;
	bool read_only;
	bool taken; /* a file system has its own copy of the view, and destroys it */
};

static void save_view(const struct host_view *view)
{
	char buffer[PATH_MAX];
	const struct host_id *id = &view->root->id;
	save_uint("tree", view->tree.index);
	save_string("path", trail_path(&view->root->trail, buffer, sizeof(buffer)));
	save_uint("shared", view->changing);
	save_uint("root-device", id->dev);
	save_uint("root-inode", id->ino);
	save_int("root-birth", id->birth);
	for (uint32_t i = 0; i < view->device_count; i++)
		save_uint("device", view->devices[i]);
}

/* A guest's inode number is made of the host's and of the device's place in this list. So on the same tree all
 * numbers stay. On a copy of it, only saved nodes of an overlay keep theirs, and other files must not meet those. */
static void load_devices(const struct record *record, struct host_view *view)
{
	const struct host_id *id = &view->root->id;
	uint64_t former = load_uint(record, "root-device", UINT64_MAX);
	bool is_copy = load_uint(record, "root-inode", UINT64_MAX) != id->ino ||
		       load_int(record, "root-birth", INT64_MIN, INT64_MAX) != id->birth;
	load_each(record, "device", field) {
		uint64_t device = load_uint(field, NULL, UINT64_MAX);
		LOAD_CHECK(view->device_count < HOST_DEVICES_MAX);
		if (is_copy && !view->changing)
			device = NO_DEVICE;
		else if (device == former || device == id->dev)
			device = device == former ? id->dev : NO_DEVICE;
		view->devices[view->device_count++] = device;
	}
}

static struct given_tree *given_tree(uint32_t index)
{
	for (size_t i = 0; i < surroundings->tree_count; i++)
		if (surroundings->trees[i].tree.index == index)
			return &surroundings->trees[i];
	return NULL;
}

static void load_root(const struct record *record, struct found_entry *found)
{
	struct given_tree *given = given_tree(load_uint(record, "tree", UINT32_MAX));
	const char *path = load_string(record, "path", PATH_MAX) ?: "";
	bool shared = load_uint(record, "shared", true);
	if (!given || shared == (given->use == TREE_COPY_ON_WRITE))
		load_fail("%s was a %s mount of the host, and no such mount is given", path,
			  shared ? "shared" : "copy-on-write");
	struct found_tree *tree = load_allocated(kalloc(sizeof(*tree)));
	tree->read_only = given->use != TREE_SHARED;
	tree->view.changing = shared;
	int err = given->tree.fd < 0 ? given->tree.fd : host_view_init(&tree->view, &given->tree, &found->status);
	if (err < 0)
		load_fail("cannot mount %s: %s", path, strerror(-err));
	given->tree.fd = -EBUSY;
	load_devices(record, &tree->view);
	found->tree = tree;
	found->entry = host_entry_ref(tree->view.root);
}

static void entry_save(void *object)
{
	const struct host_entry *entry = object;
	if (!entry->parent) {
		save_view(entry->view);
		return;
	}
	save_host_entry("parent", entry->parent);
	save_string("name", entry->trail.name);
}

static void *entry_create(const struct record *record)
{
	struct found_entry *found = load_allocated(kalloc(sizeof(*found)));
	const struct found_entry *folder = load_optional(record, "parent", "host-entry");
	if (!folder) {
		load_root(record, found);
		return found;
	}
	const char *name = load_name(record, "name");
	found->tree = folder->tree;
	const struct host_view *view = &found->tree->view;
	found->error = folder->error ?: host_lookup(view, folder->entry, name, &found->status, &found->entry);
	if (found->error) {
		found->status = (struct statx){ 0 };
		found->entry = load_allocated(host_entry_new(view, folder->entry, name, &(struct host_id){ 0 }));
		found->entry->barren = true;
	}
	return found;
}

static void entry_link(UNUSED const struct record *record, void *object)
{
	const struct found_entry *found = object;
	LOAD_CHECK(found->tree->taken);
}

static void entry_release(void *object)
{
	struct found_entry *found = object;
	if (!found->entry->parent)
		kfree(found->tree);
	host_entry_unref(found->entry);
	kfree(found);
}

SAVED_TYPE(saved_host_entry, .name = "host-entry", .save = entry_save, .create = entry_create, .link = entry_link,
	   .release = entry_release);

void save_host_entry(const char *name, const struct host_entry *entry)
{
	save_needed(name, &saved_host_entry, entry);
}

const struct found_entry *load_host_entry(const struct record *record, const char *name, const struct host_view *view)
{
	const struct found_entry *found = load_optional(record, name, "host-entry");
	LOAD_CHECK(!found || (view && found->tree->view.root == view->root));
	return found;
}

bool load_host_view(const struct record *record, const char *name, bool shared, struct host_view *out)
{
	const struct found_entry *found = load_object(record, name, "host-entry");
	struct found_tree *tree = found->tree;
	LOAD_CHECK(!tree->taken && tree->view.changing == shared);
	tree->taken = true;
	*out = tree->view;
	out->root->view = out;
	return tree->read_only;
}

void save_host_stamp(const struct statx *status)
{
	save_begin("stamp");
	save_uint("size", status->stx_size);
	save_int("mtime", status->stx_mtime.tv_sec);
	save_uint("mtime-ns", status->stx_mtime.tv_nsec);
	save_end();
}

/* Archives and some file systems keep only whole seconds. */
static bool has_mtime(const struct record *stamp, struct statx_timestamp time)
{
	uint32_t fraction = load_uint(stamp, "mtime-ns", UINT32_MAX);
	return load_int(stamp, "mtime", INT64_MIN, INT64_MAX) == time.tv_sec &&
	       (fraction == time.tv_nsec || !fraction || !time.tv_nsec);
}

static const char *difference(const struct record *stamp, const struct statx *status, uint32_t type)
{
	if ((status->stx_mode & S_IFMT) != type)
		return "type";
	if (stamp && load_uint(stamp, "size", UINT64_MAX) != status->stx_size)
		return "size";
	return stamp && !has_mtime(stamp, status->stx_mtime) ? "modification time" : NULL;
}

void load_check_unchanged(const struct record *record, const struct found_entry *found, uint32_t type)
{
	char buffer[PATH_MAX];
	const char *changed = found->error ? NULL : difference(load_field(record, "stamp"), &found->status, type);
	if (!found->error && !changed)
		return;
	const char *path = trail_path(&found->entry->trail, buffer, sizeof(buffer));
	if (changed)
		load_fail("the root has changed: %s has another %s; " CURE, path, changed);
	if (found->error == -ENOENT || found->error == -ENOTDIR)
		load_fail("the root has changed: %s is missing or hidden; " CURE, path);
	load_fail("cannot reach %s on the host: %s", path, strerror(-found->error));
}

void save_listing(const struct host_listing *listing)
{
	if (!listing)
		return;
	save_begin("listing");
	for (uint32_t i = 0; i < listing->count; i++) {
		save_begin("entry");
		save_string("name", host_listing_name(listing, i));
		save_uint("inode", listing->entries[i].ino);
		save_uint("type", listing->entries[i].type);
		save_end();
	}
	save_end();
}

struct host_listing *load_listing(const struct record *record)
{
	const struct record *entries = load_field(record, "listing");
	struct host_listing *listing = entries ? load_allocated(kalloc(sizeof(*listing))) : NULL;
	load_each(entries, "entry", entry)
		load_must(host_listing_add(listing, load_name(entry, "name"), load_uint(entry, "inode", UINT64_MAX),
					   load_uint(entry, "type", UINT8_MAX)));
	return listing;
}
