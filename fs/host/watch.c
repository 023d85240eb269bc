/* One inotify descriptor of the host, whose events go to the watchers of shared inodes. */
#include "fs/host/watch.h"

#include <stdio.h>
#include <string.h>

#include "fs/host/shared.h"
#include "fs/notify.h"
#include "platform/base/alloc.h"
#include "platform/base/change_request.h"
#include "platform/base/events.h"
#include "platform/base/host.h"

#define HOST_MASK (HOST_REPORTED_EVENTS | IN_CLOSE_WRITE | IN_DELETE_SELF | IN_DONT_FOLLOW)
/* Keeps the host's cookies apart from those of renames in other file systems, which count up from 1. */
#define HOST_COOKIE_BIT (1u << 31)
#define READ_BYTES 16384
#define READS_AT_ONCE 16
#define PAUSE_IN_A_FLOOD (SECOND / 1000)
/* The host keeps a watched inode in memory. */
#define HOST_WATCH_COST (2 * KIB)

static uint32_t watches_left;
static bool enabled;
/* Made at the first watch, since closing it slows the sentry's exit. */
static struct host_watch source = { .fd = -1 };
/* By the host's number. A file that shows in several places has several nodes with one number. */
static struct tree watched;

void shared_watch_enable(uint32_t most)
{
	watches_left = most ?: UINT32_MAX;
	enabled = true;
}

static struct shared_node *node_at(struct tree_node *place)
{
	return tree_entry(place, struct shared_node, by_watch);
}

static bool is_own_close(const struct shared_node *node, const struct inotify_event *event,
			 const struct shared_node *closed)
{
	if (!closed || !(event->mask & IN_CLOSE_WRITE))
		return false;
	const struct host_entry *entry = closed->entry;
	if (!event->len)
		return host_id_equal(&node->entry->id, &entry->id);
	return entry->parent && host_id_equal(&node->entry->id, &entry->parent->id) &&
	       strcmp(event->name, entry->trail.name) == 0;
}

static bool reserve_watch(void)
{
	if (!watches_left || !charge(HOST_WATCH_COST))
		return false;
	watches_left--;
	return true;
}

static void release_watch(void)
{
	watches_left++;
	uncharge(HOST_WATCH_COST);
}

static void pass_on(struct shared_node *node, const struct inotify_event *event)
{
	if (event->mask & IN_IGNORED) {
		tree_remove(&watched, &node->by_watch);
		release_watch();
		return;
	}
	const char *name = event->len ? event->name : NULL;
	if (name && host_hides(&shared_fs_of(node)->view, node->entry, name, event->mask & IN_ISDIR))
		return;
	AUTO(inode) *inode = inode_ref(&node->inode);
	uint32_t cookie = event->mask & IN_MOVE ? event->cookie | HOST_COOKIE_BIT : 0;
	notify_watchers(inode, &(struct notice){ .events = event->mask, .cookie = cookie, .name = name });
}

static void dispatch(const struct inotify_event *event, const struct shared_node *closed)
{
	bool to_all = event->mask & IN_Q_OVERFLOW;
	uint64_t number = to_all ? 0 : (uint64_t)event->wd;
	struct tree_node *place = tree_at_least(&watched, number);
	while (place && (to_all || place->key == number)) {
		struct shared_node *node = node_at(place);
		place = tree_next(place);
		if (!is_own_close(node, event, closed))
			pass_on(node, event);
	}
}

/* False once the host has no more. */
static bool read_some(const struct shared_node *closed)
{
	static _Alignas(struct inotify_event) char bytes[READ_BYTES];
	int64_t size = host_read(source.fd, bytes, sizeof(bytes));
	for (int64_t at = 0; at < size;) {
		const struct inotify_event *event = (const struct inotify_event *)(bytes + at);
		dispatch(event, closed);
		at += (int64_t)(sizeof(*event) + event->len);
	}
	return size > 0;
}

static void resume(UNUSED struct timer *timer)
{
	shared_watch_flush();
}

static void flush(const struct shared_node *closed)
{
	static struct timer pause = { .fire = resume };
	static bool flushing;
	if (source.fd < 0 || flushing)
		return;
	flushing = true;
	int reads = 0;
	while (reads < READS_AT_ONCE && read_some(closed))
		reads++;
	flushing = false;
	if (reads == READS_AT_ONCE)
		timer_start(&pause, clock_monotonic() + PAUSE_IN_A_FLOOD);
}

void shared_watch_flush(void)
{
	flush(NULL);
}

void shared_watch_flush_after_close(struct inode *inode)
{
	flush(inode_is_shared(inode) ? shared_node_of(inode) : NULL);
}

static void source_ready(UNUSED struct host_watch *watch, UNUSED uint32_t events)
{
	shared_watch_flush();
}

static int need_source(void)
{
	if (source.fd >= 0)
		return 0;
	int fd = (int)host_call(inotify_init1, IN_NONBLOCK | IN_CLOEXEC);
	source.ready = source_ready;
	int err = fd < 0 ? fd : host_watch_start(&source, fd, POLLIN);
	if (err < 0)
		host_close(fd);
	return err;
}

static void drop_if_unused(uint64_t number)
{
	if (!tree_find(&watched, number))
		host_call(inotify_rm_watch, source.fd, number);
}

/* The host takes only a path, which may lead elsewhere by now. Returns the watch's number. */
static int add_on_host(struct shared_node *node)
{
	char buffer[PATH_MAX], path[PATH_MAX];
	const char *below = host_entry_path(node->entry, buffer, sizeof(buffer));
	struct tree_name tree = tree_name(shared_fs_of(node)->view.tree.index);
	if (!below || snprintf(path, sizeof(path), "/%s%s%s", tree.text, *below ? "/" : "", below) >= PATH_MAX)
		return -ENAMETOOLONG;
	int number = (int)host_call(inotify_add_watch, source.fd, path, HOST_MASK);
	if (number < 0)
		return number;
	struct statx status;
	int err = host_stat(AT_FDCWD, path, &status);
	struct host_id id = host_id_of(&status);
	if (err == 0 && host_id_equal(&id, &node->entry->id))
		return number;
	drop_if_unused((uint64_t)number);
	return -ESTALE;
}

int shared_watch_start(struct inode *inode)
{
	if (!enabled || !inode_is_shared(inode) || shared_watch_started(inode))
		return 0;
	struct shared_node *node = shared_node_of(inode);
	struct statx status;
	if (node->entry->barren || shared_locate(node, &status) < 0)
		return 0;
	if (need_source() < 0 || !reserve_watch())
		return -ENOSPC;
	int number = add_on_host(node);
	if (number < 0) {
		release_watch();
		return number == -ESTALE ? -ENOENT : number;
	}
	tree_insert(&watched, &node->by_watch, (uint64_t)number);
	return 0;
}

void shared_watch_stop(struct inode *inode)
{
	if (!shared_watch_started(inode))
		return;
	struct tree_node *place = &shared_node_of(inode)->by_watch;
	uint64_t number = place->key;
	tree_remove(&watched, place);
	release_watch();
	drop_if_unused(number);
}

bool shared_watch_started(struct inode *inode)
{
	return inode_is_shared(inode) && tree_linked(&shared_node_of(inode)->by_watch);
}
