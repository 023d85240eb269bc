/* memfd_create. */
#include "generated/calls/memfd.h"

#include "fs/filesystems.h"

int64_t sys_memfd_create(struct task *t, gptr_str name, uint32_t flags)
{
	int err = memfd_check_flags(flags);
	if (err < 0)
		return err;
	char text[MEMFD_NAME_MAX + 1];
	int64_t length = get_string(t, name, text, sizeof(text));
	if (length < 0)
		return length == -ENAMETOOLONG ? -EINVAL : length;
	AUTO(file) *file = NULL;
	err = memfd_new(text, flags, &file);
	return err < 0 ? err : fdtable_add(t->fds, file, 0, flags & MFD_CLOEXEC);
}
