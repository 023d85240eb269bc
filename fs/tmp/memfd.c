/* Tmp files that are in no folder. They count as memory, not against the disk limit. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "fs/tmp/node.h"
#include "platform/base/caller.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x8U
#define MFD_EXEC 0x10U
#endif

struct tmp_fs *memfd_fs;

int memfd_check_flags(uint32_t flags)
{
	if (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL | MFD_EXEC))
		return -EINVAL;
	return flags & MFD_NOEXEC_SEAL && flags & MFD_EXEC ? -EINVAL : 0;
}

int memfd_new(const char *name, uint32_t flags, struct file **out)
{
	if (memfd_check_flags(flags) < 0 || strlen(name) > MEMFD_NAME_MAX)
		return -EINVAL;
	if (!memfd_fs)
		memfd_fs = tmp_fs_new(&tmpfs_ops);
	if (!memfd_fs)
		return -ENOMEM;
	memfd_fs->quota = NULL;

	struct inode_spec spec = {
		.mode = S_IFREG | (flags & MFD_NOEXEC_SEAL ? DEFFILEMODE : ACCESSPERMS),
		.uid = current->cred->fsuid,
		.gid = current->cred->fsgid,
	};
	AUTO(inode) *inode = NULL;
	if (tmp_node_new(memfd_fs, &spec, &inode) < 0)
		return -ENOMEM;
	inode->nlink = 0;
	if (flags & (MFD_ALLOW_SEALING | MFD_NOEXEC_SEAL))
		tmp_node_of(inode)->seals = flags & MFD_NOEXEC_SEAL ? F_SEAL_EXEC : 0;

	char shown[sizeof("/memfd: (deleted)") + MEMFD_NAME_MAX];
	snprintf(shown, sizeof(shown), "/memfd:%s (deleted)", name);
	return file_open_detached(inode, shown, O_RDWR, out);
}
