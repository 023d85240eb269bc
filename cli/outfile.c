/* Writes a result file under a name of its own, and renames it into place. */
#include "cli/outfile.h"

#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/view.h"

#define DRAFT_PREFIX ".kordon-"
#define FILE_MODE 0666

/* To open one of our own descriptors again would lose its offset, and fails for a socket. */
static int open_stream(const char *path)
{
	const char *number = is_listed(path, "/dev/stdout")   ? "1"
			     : is_listed(path, "/dev/stderr") ? "2"
			     : starts_with(path, "/dev/fd/")  ? path + strlen("/dev/fd/")
							      : "";
	uint64_t fd;
	if (!parse_number(number, INT32_MAX, &fd))
		return open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
	if ((fcntl((int)fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
		return fcntl((int)fd, F_DUPFD_CLOEXEC, STREAM_COUNT);
	errno = EBADF;
	return -1;
}

static bool open_folder(struct outfile *file)
{
	file->name = strrchr(file->path, '/') + 1;
	file->folder_path = format_string("%.*s", (int)(file->name - file->path), file->path);
	file->folder = open(file->folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (file->folder < 0)
		return false;
	struct stat status;
	bool exists = fstatat(file->folder, file->name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
	if (exists && S_ISDIR(status.st_mode))
		errno = EISDIR;
	if (exists ? S_ISDIR(status.st_mode) : errno != ENOENT)
		return false;
	if (outfile_begin(file) < 0)
		return false;
	outfile_finish(file, false);
	return true;
}

struct outfile outfile_open(const char *flag, const char *path)
{
	struct outfile file = { path, .folder = -1, .fd = -1 };
	if (is_kernel_path(path) ? (file.fd = open_stream(path)) < 0 : !open_folder(&file))
		die("cannot write %s %s: %m", flag, path);
	return file;
}

int outfile_begin(struct outfile *file)
{
	uint64_t random;
	if (file->folder < 0)
		return file->fd;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return -1;
	char *digit = stpcpy(file->draft, DRAFT_PREFIX);
	for (; digit < file->draft + sizeof(file->draft) - 1; random >>= 4)
		*digit++ = "0123456789abcdef"[random & 0xf];
	*digit = '\0';
	file->fd = openat(file->folder, file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
	return file->fd;
}

/* Otherwise the caller would read, at the path, a file that the guest has made. */
static bool folder_is_in_place(const struct outfile *file)
{
	struct stat held, named;
	if (fstat(file->folder, &held) == 0 && stat(file->folder_path, &named) == 0 && held.st_dev == named.st_dev &&
	    held.st_ino == named.st_ino)
		return true;
	errno = ESTALE;
	return false;
}

bool outfile_finish(struct outfile *file, bool is_whole)
{
	if (file->fd < 0)
		return false;
	is_whole &= close(file->fd) == 0;
	file->fd = -1;
	if (file->folder < 0)
		return is_whole;
	if (is_whole && renameat(file->folder, file->draft, file->folder, file->name) == 0)
		return folder_is_in_place(file);
	int cause = errno;
	unlinkat(file->folder, file->draft, 0);
	errno = cause;
	return false;
}
