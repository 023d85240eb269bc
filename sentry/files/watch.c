/* Watches a file or a tree for the file service. Events are queued where they happen, and the session's thread
 * sends them. That thread also looks through each new folder, and reports what it finds there as created. */
#include "fs/host/watch.h"

#include <stdio.h>

#include "fs/notify.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/lock.h"
#include "sentry/files/files.h"

#define REPORTED_EVENTS (IN_CREATE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)
#define QUEUE_BYTES_MAX (256 * KIB)
#define SPOTS_MAX 100000

struct watcher {
	struct files_session *session;
	struct path top;
	bool is_recursive, has_overflowed, has_hung_up;
	struct host_watch socket;
	struct list spots, unsearched;
	uint32_t spot_count;
	struct text queue;
	size_t last_event; /* where it starts in the queue */
};

/* One watched file or folder. */
struct spot {
	struct watch watch;
	struct watcher *watcher;
	struct path path;
	struct list node, unsearched_node;
	bool is_new; /* so what is in it counts as created */
};

static void spot_free(struct spot *spot)
{
	list_remove(&spot->node);
	list_remove(&spot->unsearched_node);
	spot->watcher->spot_count--;
	path_put(&spot->path);
	watch_stop(&spot->watch);
	kfree(spot);
}

/* `name` may be NULL. -EXDEV if the folder is no longer below the top. */
static int queue_event(struct watcher *watcher, uint32_t mask, const struct path *folder, const char *name)
{
	struct {
		uint32_t mask;
		char path[PATH_MAX + NAME_MAX + 2];
	} event;
	char above[PATH_MAX];
	int err = path_describe_from_root(folder, &watcher->top, above, sizeof(above));
	if (err == -EXDEV)
		return err;
	struct text *queue = &watcher->queue;
	caller_wake(&watcher->session->caller);
	watcher->has_overflowed |= err < 0 || queue->length > QUEUE_BYTES_MAX || queue->failed;
	if (watcher->has_overflowed)
		return 0;
	event.mask = mask;
	size_t size = sizeof(mask) + 1;
	size += (size_t)snprintf(event.path, sizeof(event.path), "%s%s%.*s", above + 1, above[1] && name ? "/" : "",
				 NAME_MAX, name ?: "");
	if (queue->length - watcher->last_event == size &&
	    memcmp(queue->bytes + watcher->last_event, &event, size) == 0)
		return 0;
	watcher->last_event = queue->length;
	text_add(queue, &event, size);
	return 0;
}

static void deliver(struct watch *watch, const struct notice *notice)
{
	struct spot *spot = container_of(watch, struct spot, watch);
	struct watcher *watcher = spot->watcher;
	bool is_top = path_equal(&spot->path, &watcher->top), has_left = false;
	if (notice->events & IN_Q_OVERFLOW) {
		watcher->has_overflowed = true;
		caller_wake(&watcher->session->caller);
	}
	/* What happens to any other folder is told by the one around it. */
	if (notice->events & REPORTED_EVENTS && !notice->deleted && (notice->name || is_top))
		has_left = queue_event(watcher, notice->events & (REPORTED_EVENTS | IN_ISDIR), &spot->path,
				       notice->name) < 0;
	if (has_left || notice->events & (IN_DELETE_SELF | IN_UNMOUNT))
		spot_free(spot);
}

static bool is_watched(const struct watcher *watcher, const struct inode *inode)
{
	list_for_each(&inode->watches, struct watch, watch, node)
		if (watch->deliver == deliver && container_of(watch, struct spot, watch)->watcher == watcher)
			return true;
	return false;
}

static int add_spot(struct watcher *watcher, const struct path *path, bool is_new)
{
	struct inode *inode = path_inode(path);
	if (is_watched(watcher, inode))
		return 0;
	if (watcher->spot_count == SPOTS_MAX)
		return -ENOSPC;
	AUTO_FREE struct spot *spot = kalloc(sizeof(*spot));
	int err = spot ? inode_permission(inode, MAY_READ) ?: shared_watch_start(inode) : -ENOMEM;
	if (err < 0)
		return err;
	*spot = (struct spot){ { .deliver = deliver }, watcher, path_copy(path), .is_new = is_new };
	list_append(&watcher->spots, &spot->node);
	if (watcher->is_recursive && S_ISDIR(inode->mode))
		list_append(&watcher->unsearched, &spot->unsearched_node);
	watcher->spot_count++;
	watch_start(&TAKE(spot)->watch, inode);
	return 0;
}

/* What is gone or closed to the user is passed over. */
static int if_serious(int err)
{
	return err == -ENOMEM || err == -ENOSPC ? err : 0;
}

/* Watches it if it is a folder. Returns IN_ISDIR or 0, or -errno. */
static int take_in(struct watcher *watcher, const struct path *start, const char *name, bool is_new)
{
	AUTO_PATH path = { 0 };
	int err = vfs_lookup(watcher->session->fs, start, name, FILES_LOOKUP | LOOKUP_NO_SYMLINKS, &path);
	if (err < 0 || !S_ISDIR(path_inode(&path)->mode))
		return if_serious(err);
	return if_serious(add_spot(watcher, &path, is_new)) ?: IN_ISDIR;
}

static void let_others_run(void)
{
	kernel_unlock();
	kernel_lock();
}

/* The spot may be gone by the time that this returns. */
static int search(struct watcher *watcher, struct spot *spot)
{
	AUTO_PATH path = path_copy(&spot->path);
	AUTO(file) *folder = NULL;
	AUTO_TEXT names = { 0 };
	bool is_new = spot->is_new;
	list_remove(&spot->unsearched_node);
	int result = vfs_open_path(&path, O_RDONLY | O_NONBLOCK, &folder);
	while (result >= 0 && (result = files_next_names(folder, &names)) == 0 && names.length) {
		for (size_t at = 0; result >= 0 && at < names.length; at += strlen(names.bytes + at) + 1) {
			result = take_in(watcher, &path, names.bytes + at, is_new);
			if (result >= 0 && is_new)
				queue_event(watcher, IN_CREATE | (uint32_t)result, &path, names.bytes + at);
		}
		let_others_run();
	}
	return if_serious(result);
}

static int search_all(struct watcher *watcher)
{
	int err = 0;
	while (err == 0 && !watcher->has_hung_up && !list_empty(&watcher->unsearched))
		err = search(watcher, list_first(&watcher->unsearched, struct spot, unsearched_node));
	return err;
}

static bool add_to_reply(struct files_session *session, uint32_t mask, const char *path)
{
	size_t size = strlen(path) + 1;
	if (session->reply_length + sizeof(mask) + size > FILES_DATA_MAX && !files_reply(session, 0))
		return false;
	memcpy(mempcpy(session->reply.data + session->reply_length, &mask, sizeof(mask)), path, size);
	session->reply_length += sizeof(mask) + size;
	return true;
}

static int send_events(struct watcher *watcher)
{
	AUTO_TEXT events = watcher->queue;
	bool has_overflowed = watcher->has_overflowed || events.failed;
	watcher->queue = (struct text){ 0 };
	watcher->last_event = 0;
	watcher->has_overflowed = false;
	struct cursor rest = { (uint8_t *)events.bytes, events.length };
	uint32_t mask;
	for (const char *path; cursor_read(&rest, &mask, sizeof(mask)) && cursor_string(&rest, &path);) {
		bool brings_folder = watcher->is_recursive && mask & IN_ISDIR && mask & (IN_CREATE | IN_MOVED_TO);
		int result = brings_folder ? take_in(watcher, &watcher->top, path, true) : 0;
		if (result < 0 || !add_to_reply(watcher->session, mask, path))
			return result < 0 ? result : -EPIPE;
	}
	if (has_overflowed && !add_to_reply(watcher->session, IN_Q_OVERFLOW, ""))
		return -EPIPE;
	/* A folder may have come unnoticed. */
	list_for_each(&watcher->spots, struct spot, spot, node) {
		if (!has_overflowed || !watcher->is_recursive)
			break;
		spot->is_new = false;
		if (!list_linked(&spot->unsearched_node) && S_ISDIR(spot->watch.inode->mode))
			list_append(&watcher->unsearched, &spot->unsearched_node);
	}
	return files_reply(watcher->session, 0) ? search_all(watcher) : -EPIPE;
}

static void socket_ready(struct host_watch *watch, UNUSED uint32_t events)
{
	struct watcher *watcher = container_of(watch, struct watcher, socket);
	watcher->has_hung_up = true;
	caller_wake(&watcher->session->caller);
}

static int start(struct watcher *watcher)
{
	struct files_session *session = watcher->session;
	return vfs_lookup(session->fs, NULL, session->path, FILES_LOOKUP | LOOKUP_FOLLOW, &watcher->top)
		       ?: host_watch_start(&watcher->socket, session->socket, POLLIN)
		       ?: add_spot(watcher, &watcher->top, false) ?: search_all(watcher);
}

void files_watch(struct files_session *session)
{
	struct watcher watcher = { session, .is_recursive = session->request.flags & FILES_RECURSIVE,
				   .socket.ready = socket_ready };
	int err = start(&watcher);
	if (err == 0 && !files_reply(session, 0))
		err = -EPIPE;
	while (err == 0 && !watcher.has_hung_up) {
		bool has_news = watcher.queue.length || watcher.queue.failed || watcher.has_overflowed;
		err = has_news ? send_events(&watcher) : caller_sleep(FOREVER);
	}
	list_for_each(&watcher.spots, struct spot, spot, node)
		spot_free(spot);
	host_watch_stop(&watcher.socket);
	if (err < 0)
		files_reply(session, err);
	text_free(&watcher.queue);
	path_put(&watcher.top);
}
