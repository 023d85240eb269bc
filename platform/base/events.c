/* The event loop: one epoll set, with one host timer for all of the sentry's. */
#include "platform/base/events.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "platform/base/caller.h"
#include "platform/base/host.h"

/* Events carry a watch's key, not its address, since the watch may be gone when one arrives. */
#define TIMER_KEY 0
#define EVENTS_AT_ONCE 32
#define SOON_AT_ONCE 4

static int epoll_fd = -1, timer_fd = -1;
static struct tree timers, watches;
static uint64_t last_watch_key;
static nanos armed_for = FOREVER;

static int watch_fd(int fd, uint32_t events, uint64_t key)
{
	struct epoll_event event = { .events = events | EPOLLET, .data.u64 = key };
	return (int)host_call(epoll_ctl, epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

int events_init(void)
{
	epoll_fd = (int)host_call(epoll_create1, EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return epoll_fd;
	timer_fd = (int)host_call(timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	return timer_fd < 0 ? timer_fd : watch_fd(timer_fd, EPOLLIN, TIMER_KEY);
}

/* A stopped timer leaves the host's armed: one idle wake-up is cheaper than a call for each stop. */
static void arm(nanos deadline)
{
	if (deadline >= armed_for)
		return;
	armed_for = deadline;
	nanos delay = max(deadline - clock_monotonic(), (nanos)1);
	struct itimerspec setting = { .it_value = { delay / SECOND, delay % SECOND } };
	host_call(timerfd_settime, timer_fd, 0, &setting, NULL);
}

void timer_start(struct timer *timer, nanos deadline)
{
	timer_stop(timer);
	deadline = max(deadline, (nanos)0);
	tree_insert(&timers, &timer->node, (uint64_t)deadline);
	arm(deadline);
}

static void arm_for_now(void)
{
	arm(0);
}

void timer_start_soon(struct timer *timer)
{
	timer_stop(timer);
	tree_insert(&timers, &timer->node, 0);
	before_unlock = arm_for_now;
}

/* Callbacks may start each other without end, so the event thread gets what is left after a few. */
void timers_fire_soon(void)
{
	struct caller *caller = TAKE(current);
	for (int i = 0; i < SOON_AT_ONCE && before_unlock; i++) {
		struct timer *timer = tree_entry(tree_find(&timers, 0), struct timer, node);
		if (timer) {
			timer_stop(timer);
			timer->fire(timer);
		} else {
			before_unlock = NULL;
		}
	}
	current = caller;
}

void timer_stop(struct timer *timer)
{
	if (timer_started(timer))
		tree_remove(&timers, &timer->node);
}

static void fire_timers(void)
{
	nanos now = clock_monotonic();
	struct timer *timer;
	armed_for = 0; /* so that callbacks do not arm it one by one */
	while ((timer = tree_entry(tree_at_least(&timers, 0), struct timer, node)) && (nanos)timer->node.key <= now) {
		timer_stop(timer);
		timer->fire(timer);
	}
	armed_for = FOREVER;
	if (timer)
		arm((nanos)timer->node.key);
}

int host_watch_start(struct host_watch *watch, int fd, uint32_t events)
{
	int err = watch_fd(fd, events, ++last_watch_key);
	if (err < 0)
		return err;
	watch->fd = fd;
	tree_insert(&watches, &watch->node, last_watch_key);
	return 0;
}

void host_watch_stop(struct host_watch *watch)
{
	if (!tree_linked(&watch->node))
		return;
	host_call(epoll_ctl, epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	tree_remove(&watches, &watch->node);
}

void events_run(void)
{
	for (;;) {
		struct epoll_event events[EVENTS_AT_ONCE] = { 0 };
		int64_t count = UNLOCKED(host_call(epoll_wait, epoll_fd, events, EVENTS_AT_ONCE, -1));
		ASSERT(count >= 0 || count == -EINTR);
		for (int64_t i = 0; i < count; i++) {
			uint64_t key = events[i].data.u64;
			struct host_watch *watch = tree_entry(tree_find(&watches, key), struct host_watch, node);
			if (watch)
				watch->ready(watch, events[i].events);
			else if (key == TIMER_KEY)
				fire_timers();
		}
	}
}
