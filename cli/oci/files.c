/* Reads and writes whole files. */
#include "cli/oci/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/host.h"

#define FIRST_CAPACITY (16 * KIB)
#define LARGEST_FILE (64 * MIB)
#define PID_FILE_MODE 0644

char *read_to_end(int fd, size_t *length)
{
	char *bytes = NULL;
	size_t used = 0, capacity = 0;
	for (ssize_t got = 1; got != 0; used += (size_t)got) {
		if (used == capacity) {
			capacity = max(2 * capacity, FIRST_CAPACITY);
			bytes = resize_array(bytes, capacity, 1);
		}
		errno = EFBIG;
		got = used < LARGEST_FILE ? read(fd, bytes + used, capacity - used) : -1;
		if (got < 0) {
			free(bytes);
			return NULL;
		}
	}
	bytes[used] = '\0';
	if (length)
		*length = used;
	return bytes;
}

char *read_file(int folder, const char *name, size_t *length)
{
	AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? NULL : read_to_end(fd, length);
}

bool write_setting(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

bool replace_file(int folder, const char *name, const void *bytes, size_t length, mode_t mode)
{
	const char *draft = format_string("%s.%d.new", name, getpid());
	AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return false;
	if (write_all(fd, bytes, length) && renameat(folder, draft, folder, name) == 0)
		return true;
	host_call(unlinkat, folder, draft, 0);
	return false;
}

bool make_folders(const char *path, mode_t mode)
{
	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return true;
	char *part = format_string("%s/", path);
	for (char *slash = strchr(part + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(part, mode) < 0 && errno != EEXIST)
			return false;
		*slash = '/';
	}
	return true;
}

char *path_through(int fd, const char *rest)
{
	return format_string("/proc/self/fd/%d%s", fd, rest);
}

void write_pid_file(const char *file, int pid)
{
	const char *text = format_string("%d", pid);
	if (file && !replace_file(AT_FDCWD, file, text, strlen(text), PID_FILE_MODE))
		die("cannot write --pid-file %s: %m", file);
}
