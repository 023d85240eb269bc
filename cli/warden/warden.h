/* kordon-warden: what its parts share. It has one thread, which runs libevent's loop.
 *
 * It trusts the process that keeps the sandbox, and nothing that comes from the sentry or the network: all that they
 * can make it hold has a bound. die() tells the keeper why, and the keeper then stops the sandbox. */
#pragma once

#include <event2/event.h>

#include "cli/ending.h"

extern struct event_base *warden_loop;

/* Zeroed. These two die for want of memory. */
void *warden_alloc(size_t size);
struct event *warden_event(int fd, short events, event_callback_fn callback, void *argument);

static inline struct timeval timeval_of(nanos duration)
{
	return (struct timeval){ duration / SECOND, duration % SECOND / MICROSECOND };
}

/* In news.c. */

/* Tells the keeper, and the audit log. */
void warden_deny(enum denial_kind kind, const char *target, const char *why);
/* Tells only the keeper. */
void news_deny(enum denial_kind kind, const char *target, const char *why);
/* Has the keeper stop the sandbox, and then finish as usual. */
void news_stop(const char *why);
/* Takes `value`. It waits for room, and denials that are yet to be told go first. */
void news_send(const char *key, struct json_object *value);

/* In confine.c. A part opens its files when it starts, or names here a file or folder that it will read later. */
void warden_keep_readable(const char *path);
void warden_confine(void);
