/* timerfd: a file that reads as the number of times that its timer has expired. */
#include <sys/timerfd.h>

#include "sentry/saved.h"
#include "sentry/time/internal.h"

struct timerfd {
	struct countdown countdown;
	struct guest_clock clock;
	struct waitq queue;
	/* For /proc/PID/fdinfo. */
	int32_t clock_id;
	uint32_t set_flags;
};

static void timerfd_expired(struct countdown *countdown)
{
	waitq_wake(&container_of(countdown, struct timerfd, countdown)->queue, POLLIN);
}

void timerfd_set(struct timerfd *timerfd, struct timer_setting setting, uint32_t flags)
{
	timerfd->set_flags = flags;
	countdown_set(&timerfd->countdown, &timerfd->clock, setting, flags & TFD_TIMER_ABSTIME, timerfd_expired);
}

struct timer_setting timerfd_get(const struct timerfd *timerfd)
{
	return countdown_get(&timerfd->countdown);
}

static int64_t timerfd_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	struct timerfd *timerfd = file->data;
	if (to->left < sizeof(uint64_t))
		return -EINVAL;
	uint64_t expirations = countdown_consume(&timerfd->countdown);
	if (!expirations)
		return -EAGAIN;
	return iter_put_all(to, &expirations, sizeof(expirations)) ?: (int)sizeof(expirations);
}

static uint32_t timerfd_poll(struct file *file)
{
	const struct timerfd *timerfd = file->data;
	return countdown_expirations(&timerfd->countdown) ? POLLIN : 0;
}

static void timerfd_describe(struct file *file, struct text *out)
{
	const struct timerfd *timerfd = file->data;
	struct timer_setting setting = timerfd_get(timerfd);
	text_printf(out, "clockid: %d\nticks: %lu\nsettime flags: 0%o\nit_value: (%ld, %ld)\nit_interval: (%ld, %ld)\n",
		    timerfd->clock_id, countdown_expirations(&timerfd->countdown), timerfd->set_flags,
		    setting.value / SECOND, setting.value % SECOND, setting.interval / SECOND,
		    setting.interval % SECOND);
}

static void timerfd_release(struct file *file)
{
	struct timerfd *timerfd = file->data;
	countdown_stop(&timerfd->countdown);
	kfree(timerfd);
}

static const struct file_ops timerfd_ops;

static const struct saved_member timerfd_members[] = {
	SAVED_NUMBER("clock", struct timerfd, clock_id),
	SAVED_NUMBER("set-flags", struct timerfd, set_flags),
	{ 0 },
};

static void save_timerfd(void *object)
{
	const struct file *file = object;
	const struct timerfd *timerfd = file->data;
	save_file_common(file);
	save_members(timerfd_members, timerfd);
	save_uint("realtime", timerfd->clock.kind == CLOCK_KIND_REALTIME);
	save_countdown("countdown", &timerfd->countdown);
}

static void *create_timerfd(const struct record *record)
{
	struct timerfd *timerfd = load_allocated(kalloc(sizeof(*timerfd)));
	load_members(record, timerfd_members, timerfd);
	timerfd->clock.kind = load_uint(record, "realtime", true) ? CLOCK_KIND_REALTIME : CLOCK_KIND_MONOTONIC;
	load_countdown(load_field(record, "countdown"), &timerfd->countdown, &timerfd->clock, timerfd_expired);
	struct file *file = load_anonymous_file(record, 0, &timerfd_ops, timerfd);
	file->queue = &timerfd->queue;
	return file;
}

SAVED_FILE_TYPE(saved_timerfd, "timerfd", .save = save_timerfd, .create = create_timerfd);

static const struct file_ops timerfd_ops = {
	.saved = &saved_timerfd,
	.read = timerfd_read,
	.seek = file_seek_nowhere,
	.poll = timerfd_poll,
	.describe = timerfd_describe,
	.release = timerfd_release,
};

struct file *timerfd_new(int32_t clock_id, const struct guest_clock *clock, uint32_t flags)
{
	struct timerfd *timerfd = kalloc(sizeof(*timerfd));
	struct file *file = timerfd ? file_new_anonymous(0, "[timerfd]", &timerfd_ops, timerfd, O_RDWR | flags) : NULL;
	if (!file) {
		kfree(timerfd);
		return NULL;
	}
	timerfd->clock = *clock;
	timerfd->clock_id = clock_id;
	file->queue = &timerfd->queue;
	return file;
}

struct timerfd *timerfd_of(const struct file *file)
{
	return file->ops == &timerfd_ops ? file->data : NULL;
}
