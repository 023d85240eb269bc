/* Helpers for the tests of file systems. */
#include "tests/unit/trees.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/mount.h"
#include "platform/base/caller.h"

#define TEXT_BYTES 4096
#define WORDS_MAX 64
#define DESCRIPTORS_TO_COUNT 1024
#define WALK_DESCRIPTORS 16

struct fs_context *guest;
static char folder[TEXT_BYTES], text[TEXT_BYTES];

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED, struct FTW *walk UNUSED)
{
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

void host_tree_make(const char *name, ...)
{
	snprintf(folder, sizeof(folder), "%s/unit-tree.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	ck_assert(mkdtemp(folder) && chdir(folder) == 0 && atexit(remove_folder) == 0);
	umask(0);
	va_list names;
	va_start(names, name);
	for (; name; name = va_arg(names, const char *)) {
		if (name[strlen(name) - 1] == '/')
			MUST(mkdir(name, 0755));
		else
			host_put(name, name);
	}
	va_end(names);
}

void host_put(const char *path, const char *contents)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	ck_assert_int_eq(write(fd, contents, strlen(contents)), strlen(contents));
	close(fd);
}

static const char *text_of_length(int64_t length)
{
	if (length < 0)
		return NULL;
	text[length] = '\0';
	return text;
}

const char *host_text(const char *path)
{
	int fd = open(path, O_RDONLY);
	if (fd < 0)
		return NULL;
	ssize_t length = read(fd, text, sizeof(text) - 1);
	close(fd);
	return text_of_length(length);
}

int host_descriptors_open(void)
{
	int count = 0;
	for (int fd = 0; fd < DESCRIPTORS_TO_COUNT; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static uint64_t no_limit(int resource UNUSED)
{
	return UINT64_MAX;
}

void guest_mount_tree(enum tree_kind kind, const struct host_tree *tree)
{
	static const struct caller_ops ops = { .limit = no_limit };
	caller_ops = &ops;
	AUTO(inode) *root = NULL;
	if (kind == TREE_TMP)
		MUST(tmpfs_new(&(struct inode_spec){ .mode = S_IFDIR | 0755 }, &root));
	else if (kind == TREE_OVERLAY)
		MUST(overlayfs_new(tree, &root));
	else
		MUST(hostfs_new(tree, kind == TREE_SHARED_READ_ONLY, &root));
	AUTO_PATH path = { 0 };
	MUST(mount_root(root, "test", 0, &path));
	guest = fs_context_new(&path);
	ck_assert_ptr_nonnull(guest);
}

void guest_mount(enum tree_kind kind)
{
	struct host_tree tree = { .guest_path = "/project", .host_uid = getuid(), .host_gid = getgid() };
	tree.fd = kind == TREE_TMP ? -1 : open(".", O_PATH);
	guest_mount_tree(kind, &tree);
}

struct file *guest_open(const char *path, uint32_t flags)
{
	struct file *file = NULL;
	MUST(vfs_open(guest, NULL, path, flags, 0644, &file));
	return file;
}

int guest_open_error(const char *path, uint32_t flags)
{
	AUTO(file) *file = NULL;
	return vfs_open(guest, NULL, path, flags, 0644, &file);
}

struct inode *guest_inode(const char *path)
{
	AUTO_PATH found = { 0 };
	return vfs_lookup(guest, NULL, path, 0, &found) < 0 ? NULL : path_inode(&found);
}

int64_t guest_write(struct file *file, int64_t offset, const char *contents)
{
	struct iter from = iter_of_buffer((char *)contents, strlen(contents));
	return file->ops->write(file, &from, &offset, file->flags & O_APPEND);
}

int guest_put(const char *path, const char *contents)
{
	AUTO(file) *file = NULL;
	return vfs_open(guest, NULL, path, O_WRONLY | O_CREAT | O_TRUNC, 0644, &file)
		       ?: (int)guest_write(file, 0, contents);
}

int guest_mkdir(const char *path)
{
	return vfs_make(guest, NULL, path, S_IFDIR | 0755, 0, NULL, NULL);
}

int guest_rename(const char *from, const char *to, uint32_t flags)
{
	return vfs_rename(guest, NULL, from, NULL, to, flags);
}

const char *guest_file_text(struct file *file)
{
	return text_of_length(file_read_at(file, text, sizeof(text) - 1, 0));
}

const char *guest_text(const char *path)
{
	AUTO(file) *file = NULL;
	return vfs_open(guest, NULL, path, O_RDONLY, 0, &file) < 0 ? NULL : guest_file_text(file);
}

static int compare_words(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *sorted_words(const char *words, size_t count)
{
	const char *sorted[WORDS_MAX];
	ck_assert_uint_le(count, WORDS_MAX);
	for (size_t i = 0; i < count; i++, words += strlen(words) + 1)
		sorted[i] = words;
	qsort(sorted, count, sizeof(*sorted), compare_words);
	int length = 0;
	for (size_t i = 0; i < count; i++)
		length += snprintf(text + length, sizeof(text) - length, "%s%s", i ? " " : "", sorted[i]);
	return text_of_length(length);
}

struct name_sink {
	struct dir_sink sink;
	struct text names;
	size_t count;
};

static bool collect_name(struct dir_sink *sink, const char *name, uint64_t ino UNUSED, uint8_t type UNUSED,
			 int64_t next UNUSED)
{
	struct name_sink *collected = container_of(sink, struct name_sink, sink);
	if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
		text_add(&collected->names, name, strlen(name) + 1);
		collected->count++;
	}
	return true;
}

const char *guest_names(const char *path)
{
	AUTO(file) *file = guest_open(path, O_RDONLY | O_DIRECTORY);
	struct name_sink collected = { .sink.emit = collect_name };
	MUST(file->ops->readdir(file, &collected.sink));
	const char *names = sorted_words(collected.names.bytes, collected.count);
	text_free(&collected.names);
	return names;
}
