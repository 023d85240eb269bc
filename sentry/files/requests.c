/* Carries out the file service's requests through the VFS, which checks them as it does a guest's. Only regular
 * files and folders are ever opened, so nothing waits for a FIFO or a device. */
#include <stdio.h>

#include "fs/attr.h"
#include "fs/transfer.h"
#include "sentry/files/files.h"

_Static_assert((sizeof(struct files_info) + NAME_MAX + 1) * FILES_NAMES_AT_ONCE <= FILES_DATA_MAX, "a batch fits");

struct name_sink {
	struct dir_sink sink;
	struct text *names;
	size_t count;
};

/* The last name of a path, and the folder that it is in. */
struct last_name {
	struct path folder;
	const char *name;
};

static void last_name_put(struct last_name *last)
{
	path_put(&last->folder);
}
#define AUTO_LAST_NAME __attribute__((cleanup(last_name_put))) struct last_name

static int find_last_name(const struct files_session *session, const char *path, struct last_name *out)
{
	char folder[PATH_MAX];
	size_t length = strlen(path);
	if (length >= sizeof(folder))
		return -ENAMETOOLONG;
	while (length > 0 && path[length - 1] == '/')
		length--;
	while (length > 0 && path[length - 1] != '/')
		length--;
	*(char *)mempcpy(folder, path, length) = '\0';
	out->name = path + length;
	return vfs_lookup(session->fs, NULL, folder, FILES_LOOKUP | LOOKUP_FOLLOW | LOOKUP_DIRECTORY | LOOKUP_EMPTY,
			  &out->folder);
}

static int find(const struct files_session *session, bool follow, struct path *out)
{
	return vfs_lookup(session->fs, NULL, session->path, FILES_LOOKUP | LOOKUP_FRESH | (follow ? LOOKUP_FOLLOW : 0),
			  out);
}

static struct files_info info_of(const struct inode *inode)
{
	return (struct files_info){ .mode = inode->mode,
				    .uid = inode->uid,
				    .gid = inode->gid,
				    .mtime = inode->mtime.sec,
				    .mtime_nsec = inode->mtime.nsec,
				    .size = (uint64_t)inode->size };
}

static int stat_file(struct files_session *session)
{
	AUTO_PATH path = { 0 };
	int result = find(session, session->request.flags & FILES_FOLLOW, &path);
	if (result < 0)
		return result;
	struct inode *inode = path_inode(&path);
	session->reply.head.info = info_of(inode);
	if (S_ISLNK(inode->mode) && inode->ops->readlink)
		result = inode->ops->readlink(inode, (char *)session->reply.data, PATH_MAX - 1);
	session->reply_length = (size_t)max(result, 0);
	return result;
}

static int open_with(struct files_session *session, uint32_t flags)
{
	struct open_request request = { flags | O_NONBLOCK, session->request.mode, FILES_LOOKUP };
	AUTO_PATH path = { 0 };
	file_unref(TAKE(session->file));
	int err = flags & O_EXCL ? -ENOENT : find(session, true, &path);
	if (err == 0 && !S_ISREG(path_inode(&path)->mode) && !S_ISDIR(path_inode(&path)->mode))
		return -ENXIO;
	if (err == 0)
		err = vfs_open_path(&path, request.flags, &session->file);
	else if (err == -ENOENT && flags & O_CREAT)
		err = vfs_open_request(session->fs, NULL, session->path, &request, &session->file);
	if (err == 0)
		session->reply.head.info = info_of(session->file->inode);
	return err;
}

static int open_file(struct files_session *session)
{
	return open_with(session, O_RDONLY);
}

static int create_file(struct files_session *session)
{
	uint32_t flags = session->request.flags;
	return open_with(session, O_WRONLY | O_CREAT | (flags & FILES_APPEND ? O_APPEND : O_TRUNC) |
					  (flags & FILES_EXCLUSIVE ? O_EXCL : 0));
}

static int read_data(struct files_session *session)
{
	int64_t offset = (int64_t)session->request.offset;
	struct iter to = iter_of_buffer(session->reply.data, min(session->request.length, FILES_DATA_MAX));
	int64_t done = session->file ? file_read(session->file, &to, &offset, 0) : -EBADF;
	session->reply_length = (size_t)max(done, (int64_t)0);
	return (int)done;
}

static int write_data(struct files_session *session)
{
	int64_t offset = (int64_t)session->request.offset, done = session->file ? 1 : -EBADF;
	struct iter from = iter_of_buffer((void *)session->data.pos, session->data.left);
	for (size_t total = 0; done > 0 && total < session->data.left; total += (size_t)done)
		done = file_write(session->file, &from, &offset, 0);
	return done == 0 ? -ENOSPC : (int)done;
}

static int close_file(struct files_session *session)
{
	AUTO(file) *file = TAKE(session->file);
	int64_t size = (int64_t)session->request.length;
	if (!file)
		return -EBADF;
	return file->mode & FILE_WRITABLE && size > file_size(file) ? vfs_set_size(&file->path, file, size) : 0;
}

static bool take_name(struct dir_sink *sink, const char *name, UNUSED uint64_t ino, UNUSED uint8_t type,
		      UNUSED int64_t next)
{
	struct name_sink *own = container_of(sink, struct name_sink, sink);
	if (own->count == FILES_NAMES_AT_ONCE)
		return false;
	if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strlen(name) <= NAME_MAX) {
		text_add(own->names, name, strlen(name) + 1);
		own->count++;
	}
	return true;
}

int files_next_names(struct file *folder, struct text *names)
{
	struct name_sink sink = { { take_name }, names, 0 };
	names->length = 0;
	int err = folder->ops->readdir ? folder->ops->readdir(folder, &sink.sink) : -ENOTDIR;
	return err ?: names->failed ? -ENOMEM : 0;
}

static int add_entry(struct files_session *session, const char *name)
{
	AUTO_PATH path = { 0 };
	int err = vfs_lookup(session->fs, &session->file->path, name, FILES_LOOKUP | LOOKUP_FRESH, &path);
	/* What is out of reach shows as a folder, as a mount point mostly is. */
	if (err < 0 && err != -EXDEV)
		return err == -ENOENT ? 0 : err;
	struct files_info info = err ? (struct files_info){ .mode = S_IFDIR } : info_of(path_inode(&path));
	uint8_t *end = mempcpy(session->reply.data + session->reply_length, &info, sizeof(info));
	end = mempcpy(end, name, strlen(name) + 1);
	session->reply_length = (size_t)(end - session->reply.data);
	return 0;
}

static int list_folder(struct files_session *session)
{
	AUTO_TEXT names = { 0 };
	int err = session->file ? 0 : -EBADF;
	while (err == 0 && !session->reply_length && (err = files_next_names(session->file, &names)) == 0 &&
	       names.length)
		for (size_t at = 0; err == 0 && at < names.length; at += strlen(names.bytes + at) + 1)
			err = add_entry(session, names.bytes + at);
	return err;
}

static int make(struct files_session *session, uint32_t mode, const char *target)
{
	AUTO_LAST_NAME last = { 0 };
	return find_last_name(session, session->path, &last)
		       ?: vfs_make(session->fs, &last.folder, last.name, mode, 0, target, NULL);
}

static int make_folder(struct files_session *session)
{
	return make(session, S_IFDIR | (session->request.mode & (S_ISVTX | ACCESSPERMS)), NULL);
}

static int make_symlink(struct files_session *session)
{
	const char *target;
	if (!cursor_string(&session->data, &target) || !target[0] || strlen(target) >= PATH_MAX)
		return -EINVAL;
	return make(session, S_IFLNK | ACCESSPERMS, target);
}

static int move(struct files_session *session)
{
	AUTO_LAST_NAME from = { 0 };
	AUTO_LAST_NAME to = { 0 };
	const char *path;
	if (!cursor_string(&session->data, &path))
		return -EINVAL;
	uint32_t flags = session->request.flags & FILES_EXCLUSIVE ? RENAME_NOREPLACE : 0;
	return find_last_name(session, session->path, &from)
		       ?: find_last_name(session, path, &to)
		       ?: vfs_rename(session->fs, &from.folder, from.name, &to.folder, to.name, flags);
}

static int remove_name(struct files_session *session)
{
	AUTO_LAST_NAME last = { 0 };
	int err = find_last_name(session, session->path, &last) ?: vfs_unlink(session->fs, &last.folder, last.name);
	return err == -EISDIR ? vfs_rmdir(session->fs, &last.folder, last.name) : err;
}

static int set_mode(struct files_session *session)
{
	AUTO_PATH path = { 0 };
	return find(session, true, &path) ?: vfs_chmod(&path, session->request.mode & ALLPERMS);
}

static int set_time(struct files_session *session)
{
	AUTO_PATH path = { 0 };
	const struct file_time times[] = { { .nsec = UTIME_OMIT },
					   { session->request.mtime, session->request.mtime_nsec % SECOND } };
	return find(session, false, &path) ?: vfs_utimes(&path, times);
}

int files_perform(struct files_session *session)
{
	static int (*const operations[FILES_OPERATIONS])(struct files_session * session) = {
		[FILES_STAT] = stat_file,    [FILES_OPEN] = open_file,		[FILES_CREATE] = create_file,
		[FILES_READ] = read_data,    [FILES_WRITE] = write_data,	[FILES_LIST] = list_folder,
		[FILES_CLOSE] = close_file,  [FILES_MAKE_FOLDER] = make_folder, [FILES_SYMLINK] = make_symlink,
		[FILES_MOVE] = move,	     [FILES_REMOVE] = remove_name,	[FILES_SET_MODE] = set_mode,
		[FILES_SET_TIME] = set_time,
	};
	uint32_t operation = session->request.operation;
	return operation < FILES_OPERATIONS && operations[operation] ? operations[operation](session) : -ENOSYS;
}
