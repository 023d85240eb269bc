/* Makes drafts and renames them. */
#include "cli/review/draft.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "platform/base/host.h"

#define DRAFT_MODE 0600

static void take_name(struct draft *draft)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &draft->signals);
	unlinkat(draft->folder, draft->name, 0);
	draft->has_name = true;
}

static void give_up_name(struct draft *draft)
{
	if (!draft->has_name)
		return;
	unlinkat(draft->folder, draft->name, 0);
	draft->has_name = false;
	sigprocmask(SIG_SETMASK, &draft->signals, NULL);
}

void draft_end(struct draft *draft)
{
	give_up_name(draft);
	host_close(draft->fd);
	draft->fd = -1;
}

int draft_file(struct draft *draft)
{
	draft->fd = (int)host_call(openat, draft->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, DRAFT_MODE);
	if (draft->fd == -EOPNOTSUPP) {
		take_name(draft);
		draft->fd = (int)host_call(openat, draft->folder, draft->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
					   DRAFT_MODE);
	}
	return min(draft->fd, 0);
}

int draft_symlink(struct draft *draft, const char *target)
{
	take_name(draft);
	return (int)host_call(symlinkat, target, draft->folder, draft->name);
}

static int link_as(int fd, int folder, const char *name)
{
	char *path = path_through(fd, "");
	int err = (int)host_call(linkat, AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW);
	free(path);
	return err;
}

int draft_link(struct draft *draft, int fd)
{
	take_name(draft);
	int err = link_as(fd, draft->folder, draft->name);
	if (err < 0)
		give_up_name(draft);
	return err;
}

int draft_put(struct draft *draft, const char *name, bool may_replace)
{
	int err = draft->has_name ? -EEXIST : link_as(draft->fd, draft->folder, name);
	if (!draft->has_name && (err != -EEXIST || !may_replace))
		return err;
	/* Otherwise a crash of the host could leave neither the old data nor the new. */
	err = may_replace && draft->fd >= 0 ? (int)host_call(fdatasync, draft->fd) : 0;
	if (err == 0 && !draft->has_name)
		err = draft_link(draft, draft->fd);
	if (err < 0)
		return err;
	err = (int)host_call(renameat2, draft->folder, draft->name, draft->folder, name,
			     may_replace ? 0 : RENAME_NOREPLACE);
	/* NFS knows no flags. */
	if (err == -EINVAL && faccessat(draft->folder, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		err = (int)host_call(renameat, draft->folder, draft->name, draft->folder, name);
	give_up_name(draft);
	return err;
}

int set_mode_through(int fd, mode_t mode)
{
	if (fd < 0)
		return fd;
	char *path = path_through(fd, "");
	int err = (int)host_call(chmod, path, mode);
	free(path);
	return err;
}
