/* Tells the keeper what has happened. Denials never make the warden wait: those that find no room are counted. */
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "cli/audit/audit.h"
#include "cli/warden/orders.h"
#include "cli/warden/warden.h"

#define MOST_UNTOLD 256

static struct denial untold[MOST_UNTOLD]; /* they own their texts */
static uint32_t untold_count;

/* False if there was no room. */
static bool try_to_send(const char *key, struct json_object *value)
{
	struct json_object *news = json_object_new_object();
	json_object_object_add(news, key, json_object_get(value));
	const char *text = json_text(news, false);
	bool is_full = send(WARDEN_FD_KEEPER, text, strlen(text), MSG_NOSIGNAL) < 0 && errno == EAGAIN;
	json_object_put(news);
	return !is_full;
}

static bool tell(const struct denial *denial)
{
	struct json_object *object = json_object_new_object();
	put_number(object, "kind", denial->kind);
	put_text(object, "target", denial->target);
	put_text(object, "why", denial->why);
	put_number(object, "count", denial->count);
	bool told = try_to_send("denied", object);
	json_object_put(object);
	return told;
}

static bool tell_untold(void)
{
	uint32_t told = 0;
	for (; told < untold_count && tell(&untold[told]); told++) {
		free((void *)untold[told].target);
		free((void *)untold[told].why);
	}
	untold_count -= told;
	memmove(untold, untold + told, untold_count * sizeof(*untold));
	return untold_count == 0;
}

static void tell_soon(UNUSED int fd, UNUSED short events, UNUSED void *argument)
{
	static struct event *room;
	room = room ?: warden_event(WARDEN_FD_KEEPER, EV_WRITE, tell_soon, NULL);
	if (!tell_untold())
		event_add(room, NULL);
}

void news_deny(enum denial_kind kind, const char *target, const char *why)
{
	for (struct denial *same = untold; same < untold + untold_count; same++) {
		if (same->kind == kind && strcmp(same->target, target) == 0 && strcmp(same->why, why) == 0) {
			same->count++;
			return;
		}
	}
	if (untold_count == MOST_UNTOLD)
		return;
	untold[untold_count++] = (struct denial){ kind, format_string("%s", target), format_string("%s", why), 1 };
	tell_soon(WARDEN_FD_KEEPER, EV_WRITE, NULL);
}

void warden_deny(enum denial_kind kind, const char *target, const char *why)
{
	audit_denial(&(struct denial){ kind, target, why, 1 });
	news_deny(kind, target, why);
}

void news_stop(const char *why)
{
	news_send("stop", json_object_new_string(why));
}

void news_send(const char *key, struct json_object *value)
{
	while (!tell_untold() || !try_to_send(key, value))
		poll(&(struct pollfd){ .fd = WARDEN_FD_KEEPER, .events = POLLOUT }, 1, -1);
	json_object_put(value);
}
