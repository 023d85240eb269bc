/* Sends requests to the file service, and checks its replies. */
#include "cli/files/client.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "fs/tmp/changes_format.h"
#include "platform/base/host.h"
#include "sentry/boot/wire.h"

#define PATIENCE_MS 60000
#define ERRNO_MAX 4095
#define LISTING_MAX (4 * MIB)

struct files {
	int socket;
	int failure; /* that has ended the session, or 0 */
	bool is_watching, appends;
	uint64_t written;
	struct cursor data; /* what is left of the last reply's */
	struct {
		struct files_reply head;
		uint8_t data[FILES_DATA_MAX];
	} reply;
};

static int fail(struct files *files, int error)
{
	files->failure = error;
	return error;
}

static int wait_for(const struct files *files, short events, int timeout_ms)
{
	int64_t ready;
	do
		ready = host_call(poll, &((struct pollfd){ .fd = files->socket, .events = events }), 1, timeout_ms);
	while (ready == -EINTR);
	return ready == 0 ? -ETIMEDOUT : (int)min(ready, 0);
}

static int receive(struct files *files)
{
	int64_t length;
	/* A sentry that hangs up on a request may still have left a reply. */
	for (int tries = 0; tries < 2; tries++)
		if ((length = host_call(recvfrom, files->socket, &files->reply, sizeof(files->reply), MSG_DONTWAIT)) !=
		    -ECONNRESET)
			break;
	if (length <= 0)
		return fail(files, -EPIPE);
	struct files_info *info = &files->reply.head.info;
	if ((size_t)length < sizeof(files->reply.head) || files->reply.head.error > ERRNO_MAX ||
	    info->size > INT64_MAX || info->mtime_nsec >= SECOND)
		return fail(files, -EPROTO);
	files->data = (struct cursor){ files->reply.data, (size_t)length - sizeof(files->reply.head) };
	return -(int)files->reply.head.error;
}

static int ask(struct files *files, struct files_request request, const char *path, struct cursor data)
{
	if (files->failure || files->is_watching)
		return files->failure ?: -EBUSY;
	if (strlen(path) >= PATH_MAX || data.left > FILES_DATA_MAX)
		return -ENAMETOOLONG;
	struct iovec parts[] = { { &request, sizeof(request) },
				 { (char *)path, strlen(path) + 1 },
				 { (void *)data.pos, data.left } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	int64_t sent = host_call(sendmsg, files->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
	int err = sent < 0 && sent != -EPIPE && sent != -ECONNRESET ? -EPROTO : wait_for(files, POLLIN, PATIENCE_MS);
	return err < 0 ? fail(files, err) : receive(files);
}

static int ask_about(struct files *files, uint32_t operation, const char *path, uint32_t flags, uint32_t mode)
{
	return ask(files, (struct files_request){ operation, flags, .mode = mode }, path, (struct cursor){ 0 });
}

static struct cursor terminated(const char *string)
{
	return (struct cursor){ (const uint8_t *)string, strlen(string) + 1 };
}

static int greet(struct files *files, const struct files_user *user)
{
	size_t size = user->group_count * sizeof(*user->groups);
	if (size > FILES_DATA_MAX - sizeof(user->is))
		return -E2BIG;
	uint8_t *groups = mempcpy(files->reply.data, &user->is, sizeof(user->is));
	if (size)
		memcpy(groups, user->groups, size);
	return ask(files, (struct files_request){ .operation = FILES_HELLO }, user->workdir ?: "/",
		   (struct cursor){ files->reply.data, sizeof(user->is) + size });
}

int files_connect(int via, const struct files_user *user, struct files **out)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	struct descriptors fds = descriptors_none();
	fds.of[BOOT_FD_CONTROL] = ends[1];
	int err = command_send(via, (struct control_command){ .kind = COMMAND_FILES }, &fds);
	descriptors_close(&fds);
	struct files *files = calloc(1, sizeof(*files));
	if (!files) {
		host_close(ends[0]);
		return -ENOMEM;
	}
	files->socket = ends[0];
	err = err < 0 ? -EPIPE : greet(files, user);
	if (err == 0)
		*out = files;
	else
		files_disconnect(files);
	return err;
}

void files_disconnect(struct files *files)
{
	if (files)
		host_close(files->socket);
	free(files);
}

int files_stat(struct files *files, const char *path, uint32_t flags, struct files_info *info, char target[PATH_MAX])
{
	int err = ask_about(files, FILES_STAT, path, flags, 0);
	if (err < 0)
		return err;
	if (files->data.left >= PATH_MAX)
		return fail(files, -EPROTO);
	*info = files->reply.head.info;
	if (target)
		*(char *)mempcpy(target, files->data.pos, files->data.left) = '\0';
	return 0;
}

int files_open(struct files *files, const char *path, struct files_info *info)
{
	int err = ask_about(files, FILES_OPEN, path, 0, 0);
	if (err == 0 && !S_ISREG(files->reply.head.info.mode))
		err = -EISDIR;
	if (err == 0 && info)
		*info = files->reply.head.info;
	return err;
}

int files_read(struct files *files, uint64_t offset, uint64_t length, struct cursor *bytes)
{
	int err = ask(files, (struct files_request){ FILES_READ, .offset = offset, .length = length }, "",
		      (struct cursor){ 0 });
	if (err < 0)
		return err;
	if (files->data.left > length)
		return fail(files, -EPROTO);
	*bytes = files->data;
	return (int)bytes->left;
}

int files_create(struct files *files, const char *path, uint32_t flags, uint32_t mode)
{
	files->appends = flags & FILES_APPEND;
	files->written = 0;
	int err = ask_about(files, FILES_CREATE, path, flags, mode);
	if (err == -ENOENT && flags & FILES_PARENTS)
		err = files_make_parents(files, path) ?: ask_about(files, FILES_CREATE, path, flags, mode);
	return err;
}

int files_write(struct files *files, const void *bytes, size_t length)
{
	struct cursor rest = { bytes, length }, piece;
	int err = 0;
	while (err == 0 && rest.left && cursor_take(&rest, min(rest.left, FILES_DATA_MAX), &piece)) {
		bool is_hole =
			!files->appends && !piece.pos[0] && memcmp(piece.pos, piece.pos + 1, piece.left - 1) == 0;
		if (!is_hole)
			err = ask(files, (struct files_request){ FILES_WRITE, .offset = files->written }, "", piece);
		files->written += piece.left;
	}
	return err;
}

int files_close(struct files *files)
{
	return ask(files, (struct files_request){ FILES_CLOSE, .length = files->written }, "", (struct cursor){ 0 });
}

static int take_entries(struct files *files, struct files_listing *listing, size_t *capacity)
{
	while (files->data.left) {
		struct files_info info;
		const char *name;
		if (!cursor_read(&files->data, &info, sizeof(info)) || !record_name(&files->data, &name) ||
		    info.size > INT64_MAX || info.mtime_nsec >= SECOND)
			return fail(files, -EPROTO);
		if (listing->count == LISTING_MAX)
			return -E2BIG;
		if (listing->count == *capacity) {
			*capacity = 2 * *capacity + 1;
			struct files_entry *grown = reallocarray(listing->entries, *capacity, sizeof(*grown));
			if (!grown)
				return -ENOMEM;
			listing->entries = grown;
		}
		listing->entries[listing->count] = (struct files_entry){ info, strdup(name) };
		if (!listing->entries[listing->count++].name)
			return -ENOMEM;
	}
	return 0;
}

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct files_entry *)a)->name, ((const struct files_entry *)b)->name);
}

int files_list(struct files *files, const char *path, struct files_listing *listing)
{
	struct files_listing found = { 0 };
	size_t capacity = 0;
	int err = ask_about(files, FILES_OPEN, path, 0, 0);
	while (err == 0 && (err = ask_about(files, FILES_LIST, "", 0, 0)) == 0 && files->data.left)
		err = take_entries(files, &found, &capacity);
	err = err ?: ask_about(files, FILES_CLOSE, "", 0, 0);
	if (err < 0) {
		files_listing_free(&found);
		return err;
	}
	if (found.count)
		qsort(found.entries, found.count, sizeof(*found.entries), compare_entries);
	*listing = found;
	return 0;
}

void files_listing_free(struct files_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->entries[i].name);
	free(listing->entries);
	*listing = (struct files_listing){ 0 };
}

int files_make_parents(struct files *files, const char *path)
{
	char folder[PATH_MAX];
	if (strlen(path) >= sizeof(folder))
		return -ENAMETOOLONG;
	for (const char *slash = strchr(path, '/'); slash && slash[strspn(slash, "/")];
	     slash = strchr(slash + 1, '/')) {
		*(char *)mempcpy(folder, path, (size_t)(slash + 1 - path)) = '\0';
		int err = ask_about(files, FILES_MAKE_FOLDER, folder, 0, ACCESSPERMS);
		if (err < 0 && err != -EEXIST)
			return err;
	}
	return 0;
}

int files_make_folder(struct files *files, const char *path, uint32_t flags, uint32_t mode)
{
	int err = ask_about(files, FILES_MAKE_FOLDER, path, 0, mode);
	if (err == -ENOENT && flags & FILES_PARENTS)
		err = files_make_parents(files, path) ?: ask_about(files, FILES_MAKE_FOLDER, path, 0, mode);
	struct files_info info;
	if (err == -EEXIST && flags & FILES_PARENTS && files_stat(files, path, FILES_FOLLOW, &info, NULL) == 0)
		return S_ISDIR(info.mode) ? 0 : err;
	return err;
}

int files_symlink(struct files *files, const char *path, const char *target)
{
	return ask(files, (struct files_request){ .operation = FILES_SYMLINK }, path, terminated(target));
}

int files_move(struct files *files, const char *from, const char *to, uint32_t flags)
{
	struct files_info info;
	int err = flags & FILES_PARENTS ? files_stat(files, from, 0, &info, NULL) ?: files_make_parents(files, to) : 0;
	return err ?: ask(files, (struct files_request){ FILES_MOVE, .flags = flags }, from, terminated(to));
}

/* Removes what it can in the folder at `path`, and adds to `path` the name of a folder that is not empty. */
static int clear_folder(struct files *files, char path[PATH_MAX], bool *went_down)
{
	struct files_listing listing = { 0 };
	size_t length = strlen(path);
	int err = files_list(files, path, &listing);
	for (size_t i = 0; err == 0 && i < listing.count; i++) {
		bool fits = (size_t)snprintf(path + length, PATH_MAX - length, "/%s", listing.entries[i].name) <
			    PATH_MAX - length;
		err = fits ? ask_about(files, FILES_REMOVE, path, 0, 0) : -ENAMETOOLONG;
		err = err == -ENOENT ? 0 : err;
	}
	files_listing_free(&listing);
	*went_down = err == -ENOTEMPTY;
	if (!*went_down)
		path[length] = '\0';
	return *went_down ? 0 : err;
}

int files_remove(struct files *files, const char *path, uint32_t flags)
{
	int err = ask_about(files, FILES_REMOVE, path, 0, 0);
	if (err != -ENOTEMPTY || !(flags & FILES_RECURSIVE) || strcmp(basename(path), "..") == 0)
		return err;
	char at[PATH_MAX];
	size_t top = (size_t)snprintf(at, sizeof(at), "%s", path);
	for (uint64_t steps = 0; steps < LISTING_MAX; steps++) {
		bool went_down;
		err = clear_folder(files, at, &went_down);
		if (err == 0 && !went_down)
			err = ask_about(files, FILES_REMOVE, at, 0, 0);
		if (err < 0 || (!went_down && strlen(at) == top))
			return err;
		if (!went_down)
			*strrchr(at, '/') = '\0';
	}
	return -ENOTEMPTY;
}

int files_set_mode(struct files *files, const char *path, uint32_t mode)
{
	return ask_about(files, FILES_SET_MODE, path, 0, mode);
}

int files_set_time(struct files *files, const char *path, int64_t mtime, uint32_t nsec)
{
	return ask(files, (struct files_request){ FILES_SET_TIME, .mtime = mtime, .mtime_nsec = nsec }, path,
		   (struct cursor){ 0 });
}

int files_watch_start(struct files *files, const char *path, uint32_t flags)
{
	int err = ask_about(files, FILES_WATCH, path, flags, 0);
	files->is_watching = true;
	return err < 0 ? fail(files, err) : 0;
}

static bool stays_below(const char *path)
{
	for (const char *dots = strstr(path, ".."); dots; dots = strstr(dots + 1, ".."))
		if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
			return false;
	return path[0] != '/';
}

int files_next_event(struct files *files, int timeout_ms, struct files_event *event)
{
	if (files->failure || !files->is_watching)
		return files->failure ?: -EINVAL;
	if (!files->data.left) {
		int err = wait_for(files, POLLIN, timeout_ms);
		if (err == -ETIMEDOUT)
			return -EAGAIN;
		if (err < 0 || (err = receive(files)) < 0)
			return fail(files, err);
	}
	if (!cursor_read(&files->data, &event->mask, sizeof(event->mask)) ||
	    !cursor_string(&files->data, &event->path) || !stays_below(event->path))
		return fail(files, -EPROTO);
	return 0;
}

int files_descriptor(const struct files *files)
{
	return files->socket;
}
