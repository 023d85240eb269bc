/* Countdowns. Nothing tells the sentry when a CPU clock reaches a time, so it looks again at the
 * earliest moment at which that can have happened, and not at all while the process sleeps. */
#include "sentry/time/countdown.h"

#include "sentry/saved.h"
#include "sentry/system.h"
#include "sentry/task.h"

/* A shorter period is served at this rate, with overruns, which leaves the guest time to run. */
#define SHORTEST_PERIOD (50 * MICROSECOND)
#define SHORTEST_CPU_POLL MILLISECOND

static uint32_t running_tasks(const struct guest_clock *clock)
{
	if (clock->task)
		return clock->task->in_guest;
	uint32_t count = 0;
	list_for_each(&clock->process->tasks, struct task, task, process_node)
		count += task->in_guest;
	return count;
}

static void poll_cpu_clock(struct countdown *countdown, nanos left)
{
	const struct guest_clock *clock = &countdown->clock;
	countdown->poll_delay = max(left / (clock->task ? 1 : max(this_system.cpus, 1U)), SHORTEST_CPU_POLL);
	if (running_tasks(clock))
		timer_start(&countdown->timer, deadline_after(countdown->poll_delay));
	else
		list_append(&clock->process->timers.dormant, &countdown->dormant_node);
}

void countdowns_rouse(struct list *dormant)
{
	list_for_each(dormant, struct countdown, countdown, dormant_node) {
		list_remove(&countdown->dormant_node);
		timer_start(&countdown->timer, deadline_after(countdown->poll_delay));
	}
}

static void unschedule(struct countdown *countdown)
{
	timer_stop(&countdown->timer);
	list_remove(&countdown->dormant_node);
}

static void schedule(struct countdown *countdown, nanos left)
{
	if (countdown->clock.kind == CLOCK_KIND_CPU)
		poll_cpu_clock(countdown, left);
	else
		timer_start(&countdown->timer, deadline_after(left));
}

static void expire_if_due(struct timer *timer)
{
	struct countdown *countdown = container_of(timer, struct countdown, timer);
	nanos left = countdown->expiry - guest_clock_read(&countdown->clock);
	if (left > 0)
		schedule(countdown, left);
	else
		countdown->expired(countdown);
}

void countdown_stop(struct countdown *countdown)
{
	unschedule(countdown);
	countdown->expiry = countdown->interval = 0;
}

void countdown_set(struct countdown *countdown, const struct guest_clock *clock, struct timer_setting setting,
		   bool absolute, void (*expired)(struct countdown *countdown))
{
	countdown_stop(countdown);
	if (!setting.value)
		return;
	countdown->timer.fire = expire_if_due;
	countdown->expired = expired;
	countdown->clock = guest_clock_for(clock, absolute);
	countdown->expiry = absolute ? setting.value : nanos_add(guest_clock_read(&countdown->clock), setting.value);
	countdown->interval = setting.interval;
	if (expired)
		expire_if_due(&countdown->timer);
}

struct timer_setting countdown_get(const struct countdown *countdown)
{
	if (!countdown->expiry)
		return (struct timer_setting){ 0 };
	nanos left = countdown->expiry - guest_clock_read(&countdown->clock);
	if (left > 0)
		return (struct timer_setting){ left, countdown->interval };
	if (countdown->interval)
		return (struct timer_setting){ countdown->interval - -left % countdown->interval, countdown->interval };
	/* Until it has fired, it must not look disarmed. */
	return (struct timer_setting){ .value = timer_started(&countdown->timer) ||
						list_linked(&countdown->dormant_node) };
}

static uint64_t expirations_at(const struct countdown *countdown, nanos now)
{
	if (!countdown->expiry || now < countdown->expiry)
		return 0;
	return 1 + (countdown->interval ? (uint64_t)((now - countdown->expiry) / countdown->interval) : 0);
}

uint64_t countdown_expirations(const struct countdown *countdown)
{
	return expirations_at(countdown, guest_clock_read(&countdown->clock));
}

uint64_t countdown_consume(struct countdown *countdown)
{
	nanos now = guest_clock_read(&countdown->clock), interval = countdown->interval;
	uint64_t expirations = expirations_at(countdown, now);
	if (expirations && !interval) {
		countdown_stop(countdown);
	} else if (expirations) {
		nanos left = interval - (now - countdown->expiry) % interval;
		countdown->expiry = nanos_add(now, left);
		unschedule(countdown);
		schedule(countdown, interval < SHORTEST_PERIOD ? SHORTEST_PERIOD : left);
	}
	return expirations;
}

void save_countdown(const char *name, const struct countdown *countdown)
{
	if (!countdown->expiry)
		return;
	save_begin(name);
	save_int("expiry", countdown->expiry);
	save_int("interval", countdown->interval);
	save_uint("absolute", countdown->clock.kind == CLOCK_KIND_REALTIME);
	save_uint("will-fire", timer_started(&countdown->timer) || list_linked(&countdown->dormant_node));
	save_end();
}

void load_countdown(const struct record *group, struct countdown *countdown, const struct guest_clock *clock,
		    void (*expired)(struct countdown *countdown))
{
	if (!group)
		return;
	countdown_stop(countdown);
	countdown->timer.fire = expire_if_due;
	countdown->expired = expired;
	countdown->clock = guest_clock_for(clock, load_uint(group, "absolute", true));
	countdown->expiry = load_int(group, "expiry", 1, FOREVER);
	countdown->interval = load_int(group, "interval", 0, FOREVER);
	/* It looks at its clock once all is loaded. */
	if (expired && load_uint(group, "will-fire", true))
		timer_start(&countdown->timer, clock_monotonic());
}
