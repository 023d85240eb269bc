/* The calls that open a file by name. */
#include "generated/calls/open.h"

#include <linux/openat2.h>

#include "sentry/abi/process.h"
#include "sentry/sys/at.h"

/* libc defines O_LARGEFILE as 0, but the kernel sets this bit, and F_GETFL shows it. */
#define ABI_O_LARGEFILE 0100000
#define PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define OPEN_FLAGS                                                                                                   \
	(PATH_FLAGS | O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC | O_ASYNC | \
	 O_DIRECT | ABI_O_LARGEFILE | O_NOATIME | O_TMPFILE)
#define CREATING_FLAGS (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define RESOLVE_SCOPES (RESOLVE_BENEATH | RESOLVE_IN_ROOT)
#define RESOLVE_FLAGS (RESOLVE_SCOPES | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_CACHED)
/* The LOOKUP_* flags are in the order of the RESOLVE_* flags. */
#define LOOKUP_OF_RESOLVE(resolve) ((resolve)*LOOKUP_NO_XDEV)
_Static_assert(LOOKUP_OF_RESOLVE(RESOLVE_CACHED) == LOOKUP_CACHED, "lookup flags");

static int64_t open_descriptor(struct task *t, const struct at_name *at, struct open_request request)
{
	if (!fdtable_has_room(t->fds))
		return -EMFILE;
	if (!(request.flags & O_PATH))
		request.flags |= ABI_O_LARGEFILE;
	AUTO(file) *file = NULL;
	int err = vfs_open_request(t->fs, at->start, at->text, &request, &file);
	int fd = err ?: fdtable_add(t->fds, file, 0, request.flags & O_CLOEXEC);
	if (fd >= 0)
		t->offers.fd = (uint32_t)fd;
	return fd;
}

int64_t sys_openat(struct task *t, int32_t dirfd, gptr_str name, uint32_t flags, uint32_t mode)
{
	struct open_request request = { .flags = flags & (flags & O_PATH ? PATH_FLAGS : OPEN_FLAGS), .mode = mode };
	NOT_ZEROED struct at_name at;
	return at_name_get(t, dirfd, name, &at) ?: open_descriptor(t, &at, request);
}

int64_t sys_open(struct task *t, gptr_str name, uint32_t flags, uint32_t mode)
{
	return sys_openat(t, AT_FDCWD, name, flags, mode);
}

int64_t sys_creat(struct task *t, gptr_str name, uint32_t mode)
{
	return sys_openat(t, AT_FDCWD, name, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

static bool how_is_valid(const struct abi_open_how *how)
{
	uint64_t allowed_flags = how->flags & O_PATH ? PATH_FLAGS : OPEN_FLAGS;
	uint64_t allowed_mode = how->flags & CREATING_FLAGS ? ALLPERMS : 0;
	return !(how->flags & ~allowed_flags) && !(how->mode & ~allowed_mode) && !(how->resolve & ~RESOLVE_FLAGS) &&
	       (how->resolve & RESOLVE_SCOPES) != RESOLVE_SCOPES;
}

int64_t sys_openat2(struct task *t, int32_t dirfd, gptr_str name, gptr_open_how how, uint64_t size)
{
	struct abi_open_how wanted;
	int err = size < sizeof(wanted) ? -EINVAL : get_growing_struct(t, how.addr, size, &wanted, sizeof(wanted));
	if (err < 0)
		return err;
	if (!how_is_valid(&wanted))
		return -EINVAL;
	NOT_ZEROED struct at_name at;
	err = at_name_get(t, dirfd, name, &at);
	/* Under RESOLVE_IN_ROOT an absolute name needs the descriptor too. */
	AUTO_PATH root = { 0 };
	if (err == 0 && (wanted.resolve & RESOLVE_IN_ROOT)) {
		err = at_resolve(t, dirfd, "", &root);
		at.start = at_start(&root);
	}
	if (err < 0)
		return err;
	return open_descriptor(t, &at,
			       (struct open_request){ wanted.flags, wanted.mode, LOOKUP_OF_RESOLVE(wanted.resolve) });
}
