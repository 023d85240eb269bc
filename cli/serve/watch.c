/* Watches a folder: as a stream, or for a client that comes back to ask, as Python's does without asyncio. */
#include <sys/socket.h>

#include "cli/paths.h"
#include "cli/serve/account.h"
#include "platform/base/host.h"

#define MOST_WATCHERS 64
#define EVENTS_AT_ONCE 10000

struct watcher {
	struct feed feed;
	struct list node;
	char id[ID_LENGTH + 1];
	pthread_mutex_t lock; /* held while a client asks */
	unsigned references; /* under its box's lock */
	struct account *account;
	struct files *events;
	char *path;
	bool includes_entries;
};

static void watcher_free(struct watcher *watcher)
{
	if (!watcher)
		return;
	files_disconnect(watcher->events);
	account_close(watcher->account);
	free(watcher->path);
	free(watcher);
}
DEFINE_AUTO(watcher, watcher_free)

static struct watcher *watcher_new(struct request *request)
{
	AUTO(watcher) *watcher = zeroed(sizeof(*watcher));
	uint32_t flags = want_bool(request, request->body, "recursive", false) ? FILES_RECURSIVE : 0;
	watcher->includes_entries = want_bool(request, request->body, "includeEntry", false);
	watcher->account = account_open_files(request);
	watcher->path = want_path(request, watcher->account, "path");
	if (!watcher->path)
		return NULL;
	struct files_info info;
	int err = files_stat(watcher->account->files, watcher->path, FILES_FOLLOW, &info, NULL);
	if (err == 0)
		err = S_ISDIR(info.mode) ? account_connect(watcher->account, &watcher->events) : -ENOTDIR;
	err = err ?: files_watch_start(watcher->events, watcher->path, flags);
	return err == 0 || refuse_file(request, err, "watch", watcher->path) ? TAKE(watcher) : NULL;
}

static const char *type_of(uint32_t mask)
{
	return mask & (IN_CREATE | IN_MOVED_TO)	       ? "EVENT_TYPE_CREATE"
	       : mask & IN_MODIFY		       ? "EVENT_TYPE_WRITE"
	       : mask & (IN_DELETE | IN_DELETE_SELF)   ? "EVENT_TYPE_REMOVE"
	       : mask & (IN_MOVED_FROM | IN_MOVE_SELF) ? "EVENT_TYPE_RENAME"
						       : "EVENT_TYPE_CHMOD";
}

/* -EAGAIN if there is none now. */
static int next_event(struct watcher *watcher, struct json_object **out)
{
	struct files_event event;
	int err = files_next_event(watcher->events, 0, &event);
	if (err < 0 || event.mask & IN_Q_OVERFLOW)
		return err ?: -EOVERFLOW;
	*out = json_object_new_object();
	put_bytes(*out, "name", event.path[0] ? event.path : ".");
	put_text(*out, "type", type_of(event.mask));
	AUTO_MEMORY char *path = path_from(watcher->path, event.path);
	struct json_object *entry;
	if (watcher->includes_entries && event.mask & (IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_ATTRIB) &&
	    entry_describe(watcher->account, path, &entry) == 0)
		json_object_object_add(*out, "entry", entry);
	return 0;
}

static unsigned status_of(int error)
{
	return error == -EOVERFLOW ? MHD_HTTP_TOO_MANY_REQUESTS : MHD_HTTP_BAD_GATEWAY;
}

static const char *cause_of(int error)
{
	return error == -EOVERFLOW ? "changes came faster than they were read, and some were lost"
				   : "the sandbox has ended";
}

static bool take_event(struct feed *feed)
{
	struct json_object *event;
	int err = next_event(container_of(feed, struct watcher, feed), &event);
	if (err == 0) {
		AUTO_JSON *message = json_object_new_object();
		json_object_object_add(message, "filesystem", event);
		feed_put_json(feed, message);
	} else if (err != -EAGAIN) {
		feed_end(feed, status_of(err), cause_of(err));
	}
	return err != -EAGAIN;
}

static void release_feed(struct feed *feed)
{
	watcher_free(container_of(feed, struct watcher, feed));
}

void envd_watch(struct request *request)
{
	struct watcher *watcher = watcher_new(request);
	if (!watcher)
		return;
	watcher->feed = (struct feed){ files_descriptor(watcher->events), take_event, release_feed,
				       .keepalive = "{\"keepalive\":{}}" };
	AUTO_JSON *start = json_object_new_object();
	put_object(start, "start");
	feed_put_json(&watcher->feed, start);
	feed_start(request, &watcher->feed);
}

void envd_create_watcher(struct request *request)
{
	struct box *box = request->box;
	AUTO(watcher) *watcher = watcher_new(request);
	if (!watcher)
		return;
	random_text(watcher->id, ID_LENGTH);
	pthread_mutex_init(&watcher->lock, NULL);
	watcher->references = 1;
	size_t count = 0;
	LOCKED(&box->lock);
	list_for_each(&box->watchers, struct watcher, other, node)
		count++;
	if (count == MOST_WATCHERS) {
		refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "a sandbox may have %d watchers; stop some first",
		       MOST_WATCHERS);
		return;
	}
	struct json_object *answer = json_object_new_object();
	put_text(answer, "watcherId", watcher->id);
	list_append(&box->watchers, &TAKE(watcher)->node);
	reply_json(request, MHD_HTTP_OK, answer);
}

/* With `removes`, the reference is the one that the list had. */
static struct watcher *want_watcher(struct request *request, bool removes)
{
	const char *id = want_text(request, request->body, "watcherId") ?: "";
	LOCKED(&request->box->lock);
	list_for_each(&request->box->watchers, struct watcher, watcher, node) {
		if (strcmp(watcher->id, id) != 0)
			continue;
		if (removes)
			list_remove(&watcher->node);
		else
			watcher->references++;
		return watcher;
	}
	refuse(request, MHD_HTTP_NOT_FOUND, "there is no watcher '%s'", id);
	return NULL;
}

static void watcher_unref(struct box *box, struct watcher *watcher)
{
	LOCKED(&box->lock);
	if (--watcher->references == 0)
		watcher_free(watcher);
}

void envd_watcher_events(struct request *request)
{
	struct watcher *watcher = want_watcher(request, false);
	if (!watcher)
		return;
	struct json_object *answer = json_object_new_object(), *events = json_object_new_array(), *event;
	json_object_object_add(answer, "events", events);
	int err = 0;
	pthread_mutex_lock(&watcher->lock);
	while (array_length(events) < EVENTS_AT_ONCE && (err = next_event(watcher, &event)) == 0)
		json_object_array_add(events, event);
	pthread_mutex_unlock(&watcher->lock);
	watcher_unref(request->box, watcher);
	if (err < 0 && err != -EAGAIN)
		refuse(request, status_of(err), "%s", cause_of(err));
	reply_json(request, MHD_HTTP_OK, answer);
}

void envd_remove_watcher(struct request *request)
{
	struct watcher *watcher = want_watcher(request, true);
	if (!watcher)
		return;
	watcher_unref(request->box, watcher);
	reply_json(request, MHD_HTTP_OK, json_object_new_object());
}

void watchers_free(struct box *box)
{
	list_for_each(&box->watchers, struct watcher, watcher, node)
		watcher_free(watcher);
}
