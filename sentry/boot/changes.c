/* Sends the sandbox's changes to the cli, and starts from those that it has kept. Sending runs in the event loop
 * on static buffers, so it works at the memory limit, and it gives up the kernel lock after each buffer. */
#include "fs/tmp/changes.h"

#include <sys/mman.h>
#include <unistd.h>

#include "platform/base/events.h"
#include "platform/base/host.h"
#include "sentry/boot/boot.h"

#define SENDERS_MAX 16
#define BUFFER_BYTES (3 * RECORD_MAX)
#define STEPS_AT_ONCE 512

struct sender {
	bool is_busy, has_ended;
	struct host_watch watch;
	struct timer timer;
	uint32_t number, last_number; /* of the mounts that are left */
	struct changes_options options;
	struct changes_walk walk;
	size_t sent, length;
	uint8_t buffer[BUFFER_BYTES];
};

static struct sender senders[SENDERS_MAX];

static void finish(struct sender *sender)
{
	changes_walk_stop(&sender->walk);
	timer_stop(&sender->timer);
	host_watch_stop(&sender->watch);
	host_close(sender->watch.fd);
	sender->is_busy = false;
}

static int take_step(struct sender *sender)
{
	struct changes_walk *walk = &sender->walk;
	if (!walk->root) {
		struct inode *root = changes_find_root(&sender->number);
		if (!root || sender->number++ > sender->last_number)
			return WALK_DONE;
		changes_walk_start(walk, root, sender->options);
	}
	walk->out = sender->buffer + sender->length;
	int result = changes_walk_step(walk);
	sender->length = (size_t)(walk->out - sender->buffer);
	if (result == WALK_DONE)
		changes_walk_stop(walk);
	return min(result, 0);
}

static void fill(struct sender *sender)
{
	int result = 0;
	sender->sent = sender->length = 0;
	for (int steps = 0; result == 0 && steps < STEPS_AT_ONCE && sender->length + RECORD_MAX <= BUFFER_BYTES;
	     steps++)
		result = take_step(sender);
	if (result == 0)
		return;
	uint32_t error = (uint32_t)-min(result, 0);
	uint8_t *end = record_put(sender->buffer + sender->length, RECORD_END, &error, sizeof(error), NULL, 0);
	sender->length = (size_t)(end - sender->buffer);
	sender->has_ended = true;
}

static void send_some(struct sender *sender)
{
	if (sender->sent == sender->length)
		fill(sender);
	int64_t done = 0;
	while (done >= 0 && sender->sent < sender->length) {
		done = host_write(sender->watch.fd, sender->buffer + sender->sent, sender->length - sender->sent);
		sender->sent += (size_t)max(done, (int64_t)0);
	}
	if (done == -EAGAIN)
		return;
	if (done < 0 || sender->has_ended)
		finish(sender);
	else
		timer_start(&sender->timer, clock_monotonic() + 1);
}

static void socket_ready(struct host_watch *watch, UNUSED uint32_t events)
{
	send_some(container_of(watch, struct sender, watch));
}

static void timer_fired(struct timer *timer)
{
	send_some(container_of(timer, struct sender, timer));
}

void boot_send_changes(const struct control_command *command, struct descriptors *fds)
{
	struct sender *sender = senders;
	while (sender->is_busy)
		if (++sender == senders + SENDERS_MAX)
			return;
	sender->watch.ready = socket_ready;
	sender->timer.fire = timer_fired;
	if (host_watch_start(&sender->watch, fds->of[BOOT_FD_CONTROL], POLLOUT) < 0)
		return;
	fds->of[BOOT_FD_CONTROL] = -1;
	sender->is_busy = true;
	sender->has_ended = false;
	sender->sent = sender->length = 0;
	sender->number = command->changes.mount ?: 1;
	sender->last_number = command->changes.mount ?: UINT32_MAX;
	sender->options = (struct changes_options){ command->changes.digests_only, command->changes.settles };
}

/* The records that follow the RECORD_LAYER of the mount at `path`; none if it has no layer. */
static struct cursor find_layer(struct cursor records, const char *path)
{
	uint32_t kind, number = 0;
	struct cursor body;
	while (record_take_if(&records, RECORD_MOUNT, &body)) {
		struct mount_record mount;
		const char *place;
		if (cursor_read(&body, &mount, sizeof(mount)) && cursor_string(&body, &place) &&
		    strcmp(place, path) == 0)
			number = mount.number;
	}
	struct layer_record layer;
	while (record_take(&records, &kind, &body))
		if (kind == RECORD_LAYER && cursor_read(&body, &layer, sizeof(layer)) && layer.number == number)
			return records;
	return (struct cursor){ 0 };
}

static int load_kept(struct inode *root, const char *path)
{
	int64_t size = host_call(lseek, BOOT_FD_CHANGES, 0, SEEK_END);
	int64_t bytes = size < 0 ? size : host_call(mmap, NULL, size, PROT_READ, MAP_PRIVATE, BOOT_FD_CHANGES, 0);
	if (bytes < 0)
		return (int)bytes;
	struct cursor file = { (const uint8_t *)bytes, (size_t)size };
	int err = cursor_skip(&file, sizeof(struct changes_header)) ? changes_load(root, find_layer(file, path))
								    : -EBADMSG;
	host_call(munmap, bytes, size);
	return err;
}

void boot_track_changes(const struct boot_message *message, uint32_t index, struct inode *root)
{
	const char *path = message->nodes[index].path;
	changes_set_number(root, message->settings.first_tree + index + 1);
	int err = message->settings.has_changes ? load_kept(root, path) : 0;
	if (err == -ENOSPC || err == -ENOMEM)
		boot_fail("the kept changes to %s do not fit in the sandbox's limits; diff and apply still read them",
			  path);
	if (err < 0)
		boot_fail("cannot load the kept changes to %s: %s; delete the sandbox", path, strerrordesc_np(-err));
}
