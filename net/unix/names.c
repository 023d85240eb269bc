/* The names of Unix sockets: socket files, and abstract names, of which each type has its own. */
#include <stdio.h>

#include "net/unix/internal.h"
#include "platform/base/alloc.h"
#include "platform/base/random.h"

#define NAME_START offsetof(struct abi_sockaddr_un, name)
/* An automatic name is a zero and five hexadecimal digits. */
#define AUTOMATIC_NAMES (1u << 20)
#define AUTOMATIC_LENGTH 6
#define AUTOMATIC_TRIES 4096

static struct hash_table abstract_names;

/* A name within an address. A path is terminated even at full length, by the zeroes past the address. */
struct name_view {
	const char *bytes;
	uint32_t length;
};

static int parse_name(const struct socket_address *address, struct name_view *out)
{
	if (address->length <= NAME_START || address->length > sizeof(address->un) || address->family != AF_UNIX)
		return -EINVAL;
	const char *bytes = (const char *)address->bytes + NAME_START;
	*out = (struct name_view){ bytes, bytes[0] ? strlen(bytes) + 1 : address->length - NAME_START };
	return 0;
}

static struct unix_name *name_new(struct name_view view)
{
	struct unix_name *name = kalloc(sizeof(*name) + view.length);
	if (!name)
		return NULL;
	ref_init(&name->ref);
	name->length = view.length;
	memcpy(name->bytes, view.bytes, view.length);
	return name;
}

struct unix_name *unix_name_ref(struct unix_name *name)
{
	ref_get(&name->ref);
	return name;
}

void unix_name_unref(struct unix_name *name)
{
	if (name && ref_put(&name->ref))
		kfree(name);
}

void unix_name_to_address(const struct unix_name *name, struct socket_address *out)
{
	out->family = AF_UNIX;
	out->length = NAME_START + (name ? name->length : 0);
	if (name)
		memcpy(out->bytes + NAME_START, name->bytes, name->length);
}

static struct unix_socket *find_abstract(struct name_view view, int type)
{
	uint64_t hash = hash_bytes(view.bytes, view.length, type);
	for (struct hash_node *node = NULL; (node = hash_find(&abstract_names, hash, node));) {
		struct unix_socket *bound = container_of(node, struct unix_socket, abstract_node);
		if (bound->socket.type == type && bound->name->length == view.length &&
		    memcmp(bound->name->bytes, view.bytes, view.length) == 0)
			return bound;
	}
	return NULL;
}

static int bind_abstract(struct unix_socket *self, struct name_view view)
{
	if (self->name)
		return -EINVAL;
	if (find_abstract(view, self->socket.type))
		return -EADDRINUSE;
	self->name = name_new(view);
	if (!self->name)
		return -ENOMEM;
	hash_insert(&abstract_names, &self->abstract_node, hash_bytes(view.bytes, view.length, self->socket.type));
	self->holds_abstract_name = true;
	return 0;
}

static int bind_automatically(struct unix_socket *self)
{
	if (self->name)
		return 0;
	for (int i = 0; i < AUTOMATIC_TRIES; i++) {
		char bytes[AUTOMATIC_LENGTH + 1] = "";
		snprintf(bytes + 1, sizeof(bytes) - 1, "%05x", (unsigned)(random_u64() % AUTOMATIC_NAMES));
		int err = bind_abstract(self, (struct name_view){ bytes, AUTOMATIC_LENGTH });
		if (err != -EADDRINUSE)
			return err;
	}
	return -ENOSPC;
}

int unix_bind_if_needed(struct unix_socket *self)
{
	return self->socket.options.pass_credentials ? bind_automatically(self) : 0;
}

static int bind_path(struct unix_socket *self, struct name_view view, const struct fs_context *fs)
{
	if (self->name) {
		AUTO_PATH existing = { 0 };
		return vfs_lookup(fs, NULL, view.bytes, 0, &existing) == 0 ? -EADDRINUSE : -EINVAL;
	}
	AUTO_FREE struct unix_name *name = name_new(view);
	if (!name)
		return -ENOMEM;
	int err = vfs_make(fs, NULL, view.bytes, self->socket.file->inode->mode, 0, NULL, &self->path);
	if (err < 0)
		return err == -EEXIST ? -EADDRINUSE : err;
	path_inode(&self->path)->bound_socket = self;
	self->name = TAKE(name);
	return 0;
}

int unix_bind(struct socket *socket, const struct socket_address *address, const struct fs_context *fs)
{
	struct unix_socket *self = unix_of(socket);
	if (address->length == NAME_START && address->family == AF_UNIX)
		return bind_automatically(self);
	struct name_view view;
	int err = parse_name(address, &view);
	if (err < 0)
		return err;
	return view.bytes[0] ? bind_path(self, view, fs) : bind_abstract(self, view);
}

int unix_take_name(struct unix_socket *self, const char *bytes, uint32_t length, bool claims)
{
	struct name_view view = { bytes, length };
	if (claims)
		return bind_abstract(self, view);
	self->name = name_new(view);
	return self->name ? 0 : -ENOMEM;
}

void unix_unbind(struct unix_socket *self)
{
	if (self->holds_abstract_name)
		hash_remove(&abstract_names, &self->abstract_node);
	self->holds_abstract_name = false;
	if (self->path.dentry && path_inode(&self->path)->bound_socket == self)
		path_inode(&self->path)->bound_socket = NULL;
	path_put(&self->path);
}

static int find_path(const char *name, const struct fs_context *fs, struct unix_socket **out)
{
	AUTO_PATH path = { 0 };
	int err = vfs_lookup(fs, NULL, name, LOOKUP_FOLLOW, &path) ?: inode_permission(path_inode(&path), MAY_WRITE);
	if (err == 0)
		*out = path_inode(&path)->bound_socket;
	return err;
}

int unix_find(const struct socket_address *address, const struct fs_context *fs, int type, struct unix_socket **out)
{
	struct name_view view;
	struct unix_socket *found = NULL;
	int err = parse_name(address, &view);
	if (err < 0)
		return err;
	if (view.bytes[0])
		err = find_path(view.bytes, fs, &found);
	else
		found = find_abstract(view, type);
	if (!found)
		return err ?: -ECONNREFUSED;
	if (found->socket.type != type)
		return -EPROTOTYPE;
	*out = found;
	return 0;
}
