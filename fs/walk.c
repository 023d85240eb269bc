/* The path walk. It takes one component at a time off the front of what is left of the name.
 * To follow a symlink it puts the target in front of the rest, so it never recurses.
 * When the cache knows every component, it allocates nothing. */
#include "fs/walk.h"

#include <linux/limits.h>
#include <string.h>

#include "platform/base/alloc.h"

#define MAX_SYMLINKS 40
/* Room for the name and every target, with none of them used up. */
#define WORST_CASE_BYTES ((size_t)(MAX_SYMLINKS + 2) * PATH_MAX)
#define LOOKUP_SCOPED (LOOKUP_BENEATH | LOOKUP_IN_ROOT)
/* A result of step(): a symlink's target has taken the component's place. */
#define EXPANDED 1

struct walk {
	uint32_t flags;
	int symlinks;
	const struct path *root;
	struct path at;
	bool fresh; /* the file system has just been asked about `at`, which on a shared mount is a host call */

	/* The component that is being looked up in `at`, and all that follows it. */
	const char *name, *rest;
	size_t length;
	enum entry_kind kind;

	/* After the first symlink, `rest` lies at the end of one of these. */
	char *spilled;
	char local[2 * PATH_MAX];
};

static void walk_end(struct walk *walk)
{
	path_put(&walk->at);
	kfree(walk->spilled);
}
#define AUTO_WALK __attribute__((cleanup(walk_end))) struct walk

static int move_to(struct walk *walk, const struct path *to)
{
	if ((walk->flags & LOOKUP_NO_XDEV) && to->mount != walk->at.mount)
		return -EXDEV;
	if (unlikely(walk->flags & (LOOKUP_STORED | LOOKUP_STILL)) && !to->mount->root->inode->sb->ops->usage)
		return -EXDEV;
	if (unlikely(walk->flags & LOOKUP_STILL) && walk->at.dentry->inode->ops->revalidate)
		return -EXDEV;
	path_set(&walk->at, to);
	walk->fresh = false;
	return 0;
}

/* Sets the fields one by one, to leave the buffer untouched. */
static int walk_begin(struct walk *walk, const struct fs_context *fs, const struct path *start, const char *name,
		      uint32_t flags)
{
	if (!start)
		start = &fs->cwd;
	walk->flags = flags;
	walk->symlinks = 0;
	walk->root = flags & LOOKUP_SCOPED ? start : &fs->root;
	walk->at = path_copy(*name == '/' ? walk->root : start);
	walk->fresh = false;
	walk->name = walk->rest = name;
	walk->length = 0;
	walk->kind = ENTRY_ROOT;
	walk->spilled = NULL;
	if (!*name)
		return flags & LOOKUP_EMPTY ? 0 : -ENOENT;
	if (*name == '/' && (flags & LOOKUP_BENEATH))
		return -EXDEV;
	return S_ISDIR(walk->at.dentry->inode->mode) ? 0 : -ENOTDIR;
}

static const char *skip_slashes(const char *name)
{
	while (*name == '/')
		name++;
	return name;
}

static void take_component(struct walk *walk)
{
	const char *name = skip_slashes(walk->rest), *end = name;
	while (*end && *end != '/')
		end++;
	walk->name = name;
	walk->length = end - name;
	walk->rest = end;
	if (walk->length == 0)
		walk->kind = ENTRY_ROOT;
	else if (walk->length == 1 && name[0] == '.')
		walk->kind = ENTRY_DOT;
	else if (walk->length == 2 && name[0] == '.' && name[1] == '.')
		walk->kind = ENTRY_DOT_DOT;
	else
		walk->kind = ENTRY_NAME;
}

static int step_up(struct walk *walk)
{
	struct path from = mount_ascend(walk->at, walk->root);
	if (path_equal(&from, walk->root) || path_is_mount_root(&from)) {
		if (walk->flags & LOOKUP_BENEATH)
			return -EXDEV;
		struct path top = mount_descend(walk->at);
		return move_to(walk, &top);
	}
	/* A rename can carry a folder out of the part of a file system that a bind mount shows. */
	struct dentry *parent = from.dentry->parent, *shown = from.mount->root;
	if (!parent || (shown->parent && !dentry_is_within(parent, shown)))
		return -ENOENT;
	struct path up = mount_descend((struct path){ from.mount, parent });
	return move_to(walk, &up);
}

/* Moves the rest of the name to where PATH_MAX bytes are free in front of it, from `*space` on. */
static int make_room(struct walk *walk, char **space, char **rest)
{
	size_t size = strlen(walk->rest) + 1;
	if (!walk->spilled && size > sizeof(walk->local) - PATH_MAX) {
		walk->spilled = kalloc_buffer(WORST_CASE_BYTES);
		if (!walk->spilled)
			return -ENOMEM;
	}
	size_t capacity = walk->spilled ? WORST_CASE_BYTES : sizeof(walk->local);
	if (size > capacity - PATH_MAX)
		return -ENAMETOOLONG;
	*space = walk->spilled ?: walk->local;
	*rest = memmove(*space + capacity - size, walk->rest, size);
	return 0;
}

static int expand_link(struct walk *walk, struct inode *link)
{
	char *space, *rest;
	int err = make_room(walk, &space, &rest);
	if (err < 0)
		return err;
	int length = link->ops->readlink ? link->ops->readlink(link, space, PATH_MAX) : -EINVAL;
	if (length <= 0)
		return length ?: -ENOENT;
	walk->rest = memmove(rest - length, space, length);
	if (*walk->rest == '/')
		err = walk->flags & LOOKUP_BENEATH ? -EXDEV : move_to(walk, walk->root);
	return err < 0 ? err : EXPANDED;
}

static int jump_through_link(struct walk *walk, struct inode *link)
{
	AUTO_PATH target = { 0 };
	int err = link->ops->jump(link, &target);
	if (err < 0)
		return err;
	if (walk->flags & LOOKUP_NO_MAGICLINKS)
		return -ELOOP;
	return walk->flags & LOOKUP_SCOPED ? -EXDEV : move_to(walk, &target);
}

static int follow_link(struct walk *walk, struct inode *link)
{
	if (++walk->symlinks > MAX_SYMLINKS || (walk->flags & LOOKUP_NO_SYMLINKS))
		return -ELOOP;
	return link->ops->jump ? jump_through_link(walk, link) : expand_link(walk, link);
}

static int find_child(struct walk *walk, struct dentry **out)
{
	if (walk->at.mount->sealed)
		return -ENOENT;
	if ((walk->flags & LOOKUP_CACHED) && !dentry_is_known(walk->at.dentry, walk->name, walk->length))
		return -EAGAIN;
	return dentry_lookup(walk->at.dentry, walk->name, walk->length, out);
}

/* Moves on by the current component. `flags` may hold LOOKUP_FOLLOW and LOOKUP_CREATE. */
static int step(struct walk *walk, uint32_t flags)
{
	if (walk->kind != ENTRY_NAME)
		return walk->kind == ENTRY_DOT_DOT ? step_up(walk) : 0;
	AUTO(dentry) *child = NULL;
	int err = find_child(walk, &child);
	if (err < 0)
		return err;
	if (!child->inode && !(flags & LOOKUP_CREATE))
		return -ENOENT;
	struct path next = { walk->at.mount, child };
	if (dentry_is_covered(child))
		next = mount_descend(next);
	struct inode *inode = next.dentry->inode;
	if (inode && S_ISLNK(inode->mode) && (flags & LOOKUP_FOLLOW))
		return follow_link(walk, inode);
	err = move_to(walk, &next);
	walk->fresh = child->parent->inode->ops->revalidate && !dentry_is_covered(child);
	return err;
}

/* Goes to the folder that holds the last component, and takes that component. */
static int walk_to_last(struct walk *walk)
{
	for (;;) {
		take_component(walk);
		if (walk->kind == ENTRY_ROOT)
			return 0;
		const struct inode *dir = walk->at.dentry->inode;
		int err = S_ISDIR(dir->mode) ? inode_permission(dir, MAY_EXEC) : -ENOTDIR;
		if (err < 0 || !*skip_slashes(walk->rest))
			return err;
		err = step(walk, LOOKUP_FOLLOW);
		if (err < 0)
			return err;
	}
}

static int walk_last(struct walk *walk)
{
	if (*walk->rest == '/') {
		if ((walk->flags & LOOKUP_CREATE) && walk->kind == ENTRY_NAME)
			return -EISDIR;
		walk->flags |= LOOKUP_FOLLOW | LOOKUP_DIRECTORY;
	}
	return step(walk, walk->flags);
}

int vfs_lookup(const struct fs_context *fs, const struct path *start, const char *name, uint32_t flags,
	       struct path *out)
{
	NOT_ZEROED AUTO_WALK walk;
	int err = walk_begin(&walk, fs, start, name, flags);
	if (err < 0)
		return err;
	do
		err = walk_to_last(&walk) ?: walk_last(&walk);
	while (err == EXPANDED);
	if (err < 0)
		return err;
	struct inode *inode = walk.at.dentry->inode;
	if ((walk.flags & LOOKUP_DIRECTORY) && !(inode && S_ISDIR(inode->mode)))
		return -ENOTDIR;
	err = (flags & LOOKUP_FRESH) && !walk.fresh ? inode_refresh(inode) : 0;
	if (err < 0)
		return err;
	*out = path_copy(&walk.at);
	return 0;
}

int entry_lookup(const struct fs_context *fs, const struct path *start, const char *name, struct entry *out)
{
	NOT_ZEROED AUTO_WALK walk;
	int err = walk_begin(&walk, fs, start, name, 0) ?: walk_to_last(&walk);
	if (err < 0)
		return err;
	AUTO(dentry) *child = NULL;
	if (walk.kind == ENTRY_NAME)
		err = find_child(&walk, &child);
	if (err < 0)
		return err;
	out->kind = walk.kind;
	out->trailing_slash = *walk.rest == '/';
	out->path = path_copy(&(struct path){ walk.at.mount, child ?: walk.at.dentry });
	return 0;
}
