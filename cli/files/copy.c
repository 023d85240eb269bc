/* Goes through the source breadth first, and then sets the modes and times of the new folders from the bottom up.
 * Devices, FIFOs and sockets are left out. */
#include "cli/files/copy.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/review/draft.h"
#include "cli/review/remarks.h"
#include "platform/base/host.h"

struct item {
	struct place *place;
	char *guest_path;
	struct files_info info; /* of the source */
	bool is_new_folder;
};

struct queue {
	struct item *items;
	size_t count;
	struct remark dropped;
};

static const char folder_in_the_way[] = "a folder has that name; remove it, or copy to another";
static const char file_in_the_way[] = "a file or symlink has that name; remove it, or copy to another";

const char *copy_explain(int error)
{
	if (error == -EXDEV)
		return "cp does not reach /proc and /sys; use kordon exec with cat";
	return error == -EPIPE ? "the sandbox has ended" : strerror(-error);
}

static _Noreturn void fail(const struct item *item, const char *cause)
{
	die("cannot copy %s: %s", item->guest_path, cause);
}

static void check(const struct item *item, int result)
{
	if (result < 0)
		fail(item, copy_explain(result));
}

static struct queue queue_of(const struct copy *copy, struct files_info info)
{
	struct queue queue = { .dropped = { "dropped devices, FIFOs and sockets:", "", .count = 0 } };
	APPEND(queue.items, queue.count) =
		(struct item){ copy->top, format_string("%s", copy->guest_top), .info = info };
	return queue;
}

static void add_below(struct copy *copy, struct queue *queue, size_t index, const char *name, struct files_info info)
{
	const struct item *folder = &queue->items[index];
	struct item item = { place_child(&copy->host, folder->place, name),
			     format_string("%s/%s", folder->guest_path, name), .info = info };
	APPEND(queue->items, queue->count) = item;
}

static void queue_finish(struct queue *queue)
{
	remark_say(&queue->dropped);
	for (size_t i = 0; i < queue->count; i++)
		free(queue->items[i].guest_path);
	free(queue->items);
}

static int send_file(struct copy *copy, const struct item *item)
{
	static uint8_t buffer[FILES_DATA_MAX];
	AUTO_CLOSE int fd = place_open_file(&copy->host, item->place);
	int err = min(fd, 0) ?: files_create(copy->files, item->guest_path, 0, S_IRUSR | S_IWUSR);
	for (int64_t length; err == 0 && (length = host_call(read, fd, buffer, sizeof(buffer))) != 0;)
		err = length < 0 ? (int)length : files_write(copy->files, buffer, (size_t)length);
	return err ?: files_close(copy->files);
}

static int send_symlink(struct copy *copy, const struct item *item)
{
	char target[PATH_MAX] = "";
	int fd = place_enter(&copy->host, item->place->parent);
	int64_t length = fd < 0 ? fd : host_call(readlinkat, fd, item->place->trail.name, target, sizeof(target) - 1);
	return length < 0 ? (int)length : files_symlink(copy->files, item->guest_path, target);
}

static void send_folder(struct copy *copy, struct queue *queue, size_t index, bool exists)
{
	struct item *item = &queue->items[index];
	struct strings names = { 0 };
	item->is_new_folder = !exists;
	check(item, exists ? 0 : files_make_folder(copy->files, item->guest_path, 0, S_IRWXU));
	check(item, place_list(&copy->host, item->place, &names));
	for (uint32_t i = 0; i < names.count; i++)
		add_below(copy, queue, index, names.items[i], (struct files_info){ 0 });
	names_free(&names);
}

/* Some shared file systems take neither, and the copy is made all the same. */
static void send_attributes(struct copy *copy, const struct item *item)
{
	int err = S_ISLNK(item->info.mode) ? 0 : files_set_mode(copy->files, item->guest_path, item->info.mode);
	err = err ?: files_set_time(copy->files, item->guest_path, item->info.mtime, item->info.mtime_nsec);
	check(item, err == -EPERM ? 0 : err);
}

static void send_item(struct copy *copy, struct queue *queue, size_t index)
{
	struct item *item = &queue->items[index];
	struct statx status;
	check(item, place_stat(&copy->host, item->place, &status));
	uint32_t mode = status.stx_mode;
	item->info =
		(struct files_info){ mode, .mtime = status.stx_mtime.tv_sec, .mtime_nsec = status.stx_mtime.tv_nsec };
	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
		remark_add(&queue->dropped, item->place);
		return;
	}
	struct files_info there = { 0 };
	int err = files_stat(copy->files, item->guest_path, S_ISDIR(mode) ? FILES_FOLLOW : 0, &there, NULL);
	check(item, err == -ENOENT ? 0 : err);
	if (there.mode && S_ISDIR(there.mode) != S_ISDIR(mode))
		fail(item, S_ISDIR(mode) ? file_in_the_way : folder_in_the_way);
	if (S_ISDIR(mode)) {
		send_folder(copy, queue, index, there.mode != 0);
		return;
	}
	/* A new file leaves other names of the old one, and whoever runs it, alone. A mounted one cannot be removed. */
	err = there.mode ? files_remove(copy->files, item->guest_path, 0) : 0;
	check(item, err == -EBUSY && S_ISREG(mode) ? 0 : err);
	check(item, S_ISREG(mode) ? send_file(copy, item) : send_symlink(copy, item));
	send_attributes(copy, item);
}

void copy_in(struct copy *copy)
{
	struct queue queue = queue_of(copy, (struct files_info){ 0 });
	for (size_t i = 0; i < queue.count; i++)
		send_item(copy, &queue, i);
	for (size_t i = queue.count; i-- > 0;)
		if (queue.items[i].is_new_folder)
			send_attributes(copy, &queue.items[i]);
	queue_finish(&queue);
}

/* The guest's modes are kept, but for setuid and setgid, and the umask still holds. */
static mode_t mode_on_host(const struct item *item)
{
	mode_t mask = umask(0);
	umask(mask);
	return item->info.mode & (S_ISVTX | ACCESSPERMS) & ~(mask & (S_IWGRP | S_IWOTH));
}

static int set_time(int fd, const char *name, const struct item *item)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { item->info.mtime, item->info.mtime_nsec } };
	return (int)host_call(utimensat, fd, name, times, name ? AT_SYMLINK_NOFOLLOW : 0);
}

/* No more than the file held when it was opened. */
static int receive_data(struct copy *copy, const struct item *item, int fd)
{
	struct files_info info;
	struct cursor bytes;
	uint64_t offset = 0;
	int result = files_open(copy->files, item->guest_path, &info);
	while (result >= 0 && (result = files_read(copy->files, offset, info.size - offset, &bytes)) > 0) {
		bool is_hole = !bytes.pos[0] && memcmp(bytes.pos, bytes.pos + 1, bytes.left - 1) == 0;
		if (!is_hole && (lseek(fd, (off_t)offset, SEEK_SET) < 0 || !write_all(fd, bytes.pos, bytes.left)))
			return -errno;
		offset += bytes.left;
	}
	return result ?: (int)host_call(ftruncate, fd, offset);
}

static int receive_file(struct copy *copy, const struct item *item)
{
	char name[NAME_MAX], target[PATH_MAX];
	snprintf(name, sizeof(name), ".kordon-cp-%d", getpid());
	AUTO_DRAFT draft = draft_in(place_enter(&copy->host, item->place->parent), name);
	struct files_info link;
	int err = min(draft.folder, 0);
	if (err == 0 && S_ISLNK(item->info.mode))
		err = files_stat(copy->files, item->guest_path, 0, &link, target)
			      ?: draft_symlink(&draft, target) ?: set_time(draft.folder, name, item);
	else if (err == 0)
		err = draft_file(&draft) ?: receive_data(copy, item, draft.fd)
			      ?: (int)host_call(fchmod, draft.fd, mode_on_host(item)) ?: set_time(draft.fd, NULL, item);
	return err ?: draft_put(&draft, item->place->trail.name, true);
}

static void receive_folder(struct copy *copy, struct queue *queue, size_t index)
{
	struct item *item = &queue->items[index];
	struct files_listing listing = { 0 };
	int err = files_list(copy->files, item->guest_path, &listing);
	/* As under Docker, the /proc and /sys below a root come out empty. */
	check(item, err == -EXDEV && index > 0 ? 0 : err);
	int fd = item->place->parent ? place_enter(&copy->host, item->place->parent) : -EEXIST;
	err = fd < 0 ? fd : (int)host_call(mkdirat, fd, item->place->trail.name, S_IRWXU);
	item->is_new_folder = err == 0;
	if (err == -EEXIST && (err = place_enter(&copy->host, item->place)) == -ENOENT)
		fail(item, file_in_the_way);
	check(item, err);
	for (size_t i = 0; i < listing.count; i++)
		add_below(copy, queue, index, listing.entries[i].name, listing.entries[i].info);
	files_listing_free(&listing);
}

static void receive_item(struct copy *copy, struct queue *queue, size_t index)
{
	const struct item *item = &queue->items[index];
	int err = 0;
	if (S_ISDIR(item->info.mode))
		receive_folder(copy, queue, index);
	else if (!S_ISREG(item->info.mode) && !S_ISLNK(item->info.mode))
		remark_add(&queue->dropped, item->place);
	else if ((err = receive_file(copy, item)) < 0)
		fail(item, err == -EISDIR ? folder_in_the_way : copy_explain(err));
}

void copy_out(struct copy *copy, const struct files_info *info)
{
	struct queue queue = queue_of(copy, *info);
	for (size_t i = 0; i < queue.count; i++)
		receive_item(copy, &queue, i);
	for (size_t i = queue.count; i-- > 0;) {
		const struct item *item = &queue.items[i];
		if (item->is_new_folder) {
			int fd = place_enter(&copy->host, item->place);
			check(item, min(fd, 0) ?: set_time(fd, ".", item) ?: set_mode_through(fd, mode_on_host(item)));
		}
	}
	queue_finish(&queue);
}
