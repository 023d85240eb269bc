/* Names changed files for the audit log, and leaves out what only repeats an earlier note. */
#include "fs/notes.h"

#include <linux/magic.h>

#include "fs/dentry.h"
#include "fs/host/backward_path.h"
#include "fs/host/shared.h"
#include "fs/tmp/node.h"
#include "platform/base/caller.h"

#define RECENT_COUNT 256
#define CUT_MARK ".../"

/* The most telling thing that was noted of one process and one file. To forget one costs only a repeated note. */
static struct recent {
	uint64_t dev, ino;
	struct file_time birth;
	int32_t pid;
	enum note_kind kind;
} recents[RECENT_COUNT];

static bool is_shared(const struct superblock *sb)
{
	return sb->ops->magic == HOSTFS_SUPER_MAGIC;
}

static const struct host_view *view_of(struct superblock *sb)
{
	if (is_shared(sb))
		return &container_of(sb, struct shared_fs, sb)->view;
	return sb->ops->magic == OVERLAYFS_SUPER_MAGIC ? container_of(sb, struct tmp_fs, sb)->lower : NULL;
}

/* A path that is too long keeps its end. The root's `dentry` adds nothing to the trail. */
static const char *describe(const struct trail *trail, const struct dentry *dentry, char buffer[PATH_MAX])
{
	struct backward_path path = backward_path_in(buffer + strlen(CUT_MARK), PATH_MAX - strlen(CUT_MARK));
	while (dentry && dentry->parent && backward_path_prepend(&path, dentry->name))
		dentry = dentry->parent;
	bool fits = !dentry || !dentry->parent;
	while (fits && trail->parent && backward_path_prepend(&path, trail->name))
		trail = trail->parent;
	const char *lead = fits && !trail->parent ? "/" : CUT_MARK;
	return memcpy(path.start - strlen(lead), lead, strlen(lead));
}

/* Creation stands for the writes that follow it, and a write for the change of times. */
static bool is_news(enum note_kind kind, const struct inode *inode, int32_t pid)
{
	if (kind > NOTE_ATTRIBUTES)
		return true;
	struct recent *recent = &recents[(inode->ino ^ (uint64_t)pid) % RECENT_COUNT];
	bool same = recent->pid == pid && recent->ino == inode->ino && recent->dev == inode->sb->dev &&
		    recent->birth.sec == inode->btime.sec && recent->birth.nsec == inode->btime.nsec;
	if (same && kind != NOTE_CREATED && kind >= recent->kind)
		return false;
	*recent = (struct recent){ inode->sb->dev, inode->ino, inode->btime, pid, kind };
	return true;
}

void note_file_slowly(enum note_kind kind, const struct dentry *dentry, const struct dentry *to)
{
	struct inode *inode = dentry->inode;
	const struct host_view *view = view_of(inode->sb);
	bool leaves_nothing = kind != NOTE_DELETED && inode->nlink == 0;
	if (!view || leaves_nothing || (kind == NOTE_MODIFIED && !S_ISREG(inode->mode)))
		return;
	struct note note = { .kind = kind, .pid = caller_ops->ids().pid };
	if (!note.pid || !is_news(kind, inode, note.pid))
		return;

	static char buffers[2][PATH_MAX];
	struct cursor paths[2] = { note_string(describe(&view->root->trail, dentry, buffers[0])) };
	if (to)
		paths[1] = note_string(describe(&view->root->trail, to, buffers[1]));
	/* A change on the host outlasts the sentry, so its note must too. */
	(is_shared(inode->sb) ? note_send : note_queue)(note, paths, to ? 2 : 1);
}

void note_hidden(const struct trail *trail)
{
	static char buffer[PATH_MAX];
	if (notes_level != NOTES_NONE)
		note_denial(NOTE_DENIED_FILE, describe(trail, NULL, buffer));
}
