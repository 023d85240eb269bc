/* The table of sandboxes. One thread notices their ends, and pauses those that are to be paused at their deadlines. */
#include "cli/serve/boxes.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cli/oci/files.h"
#include "cli/serve/jobs.h"
#include "platform/base/host.h"

#define DELETE_PATIENCE_MS 2000
#define RETRY_DELAY (1 * SECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list boxes;
static size_t box_count, reserved;
static int events, alarm_timer;
static nanos next_alarm = FOREVER;

static char *folder_of(const char *id)
{
	return format_string("%s/%s", driver_root(), id);
}

struct box *box_ref(struct box *box)
{
	__atomic_add_fetch(&box->references, 1, __ATOMIC_RELAXED);
	return box;
}

void box_unref(struct box *box)
{
	if (!box || __atomic_sub_fetch(&box->references, 1, __ATOMIC_ACQ_REL) > 0)
		return;
	watchers_free(box);
	json_object_put(box->record);
	host_close(box->keeper);
	free(box);
}

struct box *box_find(const char *id)
{
	LOCKED(&lock);
	list_for_each(&boxes, struct box, box, node)
		if (strcmp(box->id, id) == 0)
			return box_ref(box);
	return NULL;
}

struct box_list boxes_all(void)
{
	LOCKED(&lock);
	struct box_list list = { resize_array(NULL, box_count + 1, sizeof(*list.items)), 0 };
	list_for_each(&boxes, struct box, box, node)
		list.items[list.count++] = box_ref(box);
	return list;
}

void box_list_free(struct box_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		box_unref(list->items[i]);
	free(list->items);
}

bool boxes_reserve(struct request *request, size_t count)
{
	LOCKED(&lock);
	if (box_count + reserved + count > serving.most_sandboxes)
		return refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
			      "the server's --max-sandboxes is %" PRIu64 "; kill some first", serving.most_sandboxes);
	reserved += count;
	return true;
}

void boxes_unreserve(size_t count)
{
	LOCKED(&lock);
	reserved -= count;
}

/* Under the lock. */
static void wake_by(nanos time)
{
	if (time >= next_alarm)
		return;
	next_alarm = time = max(time, 1);
	timerfd_settime(alarm_timer, TFD_TIMER_ABSTIME,
			&(struct itimerspec){ .it_value = { time / SECOND, time % SECOND } }, NULL);
}

static void keep_record(struct box *box, struct json_object *record)
{
	LOCKED(&lock);
	json_object_put(box->record);
	box->record = json_copy(record);
	box->pause_at = bool_member(record, "autoPause") && !READ_ONCE(box->is_paused) ? number_member(record, "endAt")
										       : FOREVER;
	wake_by(box->pause_at);
}

struct json_object *box_record(struct box *box)
{
	LOCKED(&lock);
	return json_copy(box->record);
}

bool box_store(struct request *request, struct box *box, struct json_object *record)
{
	AUTO_MEMORY char *folder = folder_of(box->id);
	keep_record(box, record);
	return stored_save(folder, record) ||
	       refuse(request, errno == ENOENT ? MHD_HTTP_NOT_FOUND : MHD_HTTP_INTERNAL_SERVER_ERROR,
		      "cannot write the record of the sandbox %s: %m", box->id);
}

struct json_object *box_state(const struct box *box)
{
	AUTO_MEMORY char *path = format_string("%s/%s/kordon.json", driver_root(), box->id);
	AUTO_MEMORY char *text = read_file(AT_FDCWD, path, NULL);
	return text ? json_tokener_parse(text) : NULL;
}

/* Its keeper has gone. */
static void forget(struct box *box)
{
	AUTO_MEMORY char *folder = folder_of(box->id);
	folder_remove(folder);
	LOCKED(&lock);
	box_count -= list_linked(&box->node);
	list_remove(&box->node);
}

void box_delete(struct box *box)
{
	/* On a connection of its own, since the reply is not read. */
	AUTO_CLOSE int keeper = driver_connect(box->id);
	command_send(keeper, (struct control_command){ .kind = REQUEST_DELETE }, NULL);
	if (keeper < 0 || poll(&(struct pollfd){ .fd = keeper }, 1, DELETE_PATIENCE_MS) <= 0) {
		AUTO_RUN run = { .words = WORDS("delete", "--force", "--", box->id) };
		if (!driver_run(&run))
			say("%s", driver_failure(&run));
	}
	forget(box);
}

static struct box *box_new(const char *id, struct json_object *record)
{
	struct box *box = zeroed(sizeof(*box));
	snprintf(box->id, sizeof(box->id), "%s", id);
	snprintf(box->access_token, sizeof(box->access_token), "%s", text_member(record, "accessToken", ""));
	snprintf(box->traffic_token, sizeof(box->traffic_token), "%s", text_member(record, "trafficToken", ""));
	pthread_mutex_init(&box->changing, NULL);
	pthread_mutex_init(&box->lock, NULL);
	box->references = 1;
	box->sampled = number_member(record, "startedAt");
	box->keeper = driver_connect(id);
	return box;
}

/* The reference that the table gets is the watching thread's to drop. */
static bool enlist(struct box *box)
{
	LOCKED(&lock);
	if (epoll_ctl(events, EPOLL_CTL_ADD, box->keeper, &(struct epoll_event){ .data.ptr = box }) < 0)
		return false;
	list_append(&boxes, &box_ref(box)->node);
	box_count++;
	wake_by(box->pause_at);
	return true;
}

struct box *box_add(struct request *request, const char *id, struct json_object *record)
{
	AUTO(box) *box = box_new(id, record);
	if (box->keeper >= 0 && box_store(request, box, record) && enlist(box))
		return TAKE(box);
	refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot reach the new sandbox: %s",
	       strerrordesc_np(box->keeper < 0 ? -box->keeper : errno));
	box_delete(box);
	return NULL;
}

static bool is_due(struct box *box)
{
	LOCKED(&lock);
	if (box->pause_at <= wall_clock())
		return true;
	wake_by(box->pause_at);
	return false;
}

static void *pause_if_due(void *argument)
{
	AUTO(box) *box = argument;
	LOCKED(&box->changing);
	/* One that cannot be paused must not run on past its deadline. */
	if (is_due(box) && !box_pause(NULL, box))
		box_delete(box);
	return NULL;
}

static void take_alarm(void)
{
	uint64_t expiries;
	if (read(alarm_timer, &expiries, sizeof(expiries)) < 0)
		return;
	LOCKED(&lock);
	next_alarm = FOREVER;
	nanos now = wall_clock();
	list_for_each(&boxes, struct box, box, node) {
		if (box->pause_at > now) {
			wake_by(box->pause_at);
		} else if (!thread_start(pause_if_due, box_ref(box))) {
			box_unref(box);
			wake_by(now + RETRY_DELAY);
		}
	}
}

static void *watch(UNUSED void *nothing)
{
	for (struct epoll_event event;;) {
		if (epoll_wait(events, &event, 1, -1) < 1)
			continue;
		struct box *box = event.data.ptr;
		if (!box) {
			take_alarm();
			continue;
		}
		epoll_ctl(events, EPOLL_CTL_DEL, box->keeper, NULL);
		forget(box);
		box_unref(box);
	}
	return NULL;
}

static void take_on(const char *id)
{
	AUTO_MEMORY char *folder = folder_of(id);
	AUTO_JSON *record = strlen(id) == ID_LENGTH ? stored_load(folder) : NULL;
	if (!record)
		return;
	AUTO(box) *box = box_new(id, record);
	if (box->keeper == -ECONNREFUSED || box->keeper == -ENOENT) {
		folder_remove(folder);
		return;
	}
	struct monitor_reply reply;
	if (driver_ask(box->keeper, (struct control_command){ .kind = REQUEST_STATUS }, NULL, &reply) < 0) {
		say("passing over the sandbox %s: %s", id, reply.failure);
		return;
	}
	box->is_paused = reply.status == STATUS_PAUSED;
	keep_record(box, record);
	if (!enlist(box))
		die("cannot watch the sandbox %s: %m", id);
	jobs_take_on(box);
}

void boxes_init(void)
{
	events = must(epoll_create1(EPOLL_CLOEXEC), "watch the sandboxes");
	alarm_timer = must(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK), "start a timer");
	must(epoll_ctl(events, EPOLL_CTL_ADD, alarm_timer, &(struct epoll_event){ .events = EPOLLIN }),
	     "watch a timer");
	DIR *listing = opendir(driver_root());
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		take_on(entry->d_name);
	if (listing)
		closedir(listing);
	if (!thread_start(watch, NULL))
		die("cannot start a thread");
}
