/* The console: a pty whose master is a non-blocking host socket, with the user's terminal behind it. */
#include "fs/tty/pty.h"
#include "platform/base/alloc.h"
#include "platform/base/events.h"
#include "platform/base/host.h"
#include "platform/base/lock.h"

/* Small enough that the echo of one chunk is sent before it could overflow. */
#define TYPING_CHUNK 2048u

/* The host reports only changes, so each flag stays set until a call on the socket would block. */
struct console {
	struct tty *tty; /* owns a reference */
	struct host_watch watch;
	int fd;
	bool may_read, may_write;
};

/* Both return false if the socket is closed. */
static bool send_output(struct console *console)
{
	struct ldisc *ldisc = &console->tty->ldisc;
	while (console->may_write && ldisc_output_count(ldisc)) {
		uint32_t start = ldisc->output.tail % LDISC_OUTPUT_SIZE;
		uint32_t length = min(ldisc_output_count(ldisc), LDISC_OUTPUT_SIZE - start);
		int64_t done = host_write(console->fd, ldisc->output_bytes + start, length);
		if (done == -EAGAIN)
			console->may_write = false;
		else if (done > 0)
			ldisc->output.tail += (uint32_t)done;
		else if (done != -EINTR)
			return false;
	}
	return true;
}

static bool receive_chunk(struct console *console)
{
	struct ldisc *ldisc = &console->tty->ldisc;
	uint8_t bytes[TYPING_CHUNK];
	int64_t count = host_read(console->fd, bytes, min(ldisc_typing_room(ldisc), TYPING_CHUNK));
	if (count == -EAGAIN)
		console->may_read = false;
	if (count <= 0)
		return count == -EAGAIN || count == -EINTR;
	struct iter typed = iter_of_buffer(bytes, (size_t)count);
	return ldisc_type(ldisc, &typed) == count;
}

bool console_pump(struct console *console)
{
	bool open = send_output(console);
	while (open && console->may_read && ldisc_typing_room(&console->tty->ldisc))
		open = receive_chunk(console) && send_output(console);
	return open;
}

static void socket_ready(struct host_watch *watch, uint32_t events)
{
	struct console *console = container_of(watch, struct console, watch);
	struct tty *tty = console->tty;
	console->may_read |= (events & POLLIN) != 0;
	console->may_write |= (events & POLLOUT) != 0;
	tty_changed(tty);
	/* With the buffers full, no read would find the end of the stream. */
	if ((events & (POLLHUP | POLLERR)) && !tty->master_gone)
		tty_hang_up(tty);
}

void console_flush(struct tty *tty)
{
	struct console *console = tty->console;
	/* Other processes may still be writing, and must not keep this going. */
	tty->ldisc.stopped = tty->ldisc.suspended = true;
	console->may_write = true;
	while (!tty->master_gone && send_output(console) && ldisc_output_count(&tty->ldisc)) {
		struct pollfd writable = { .fd = console->fd, .events = POLLOUT };
		int64_t result = UNLOCKED(host_call(ppoll, &writable, 1, NULL, NULL));
		if (result < 0 && result != -EINTR)
			return;
		console->may_write = true;
	}
}

void console_close(struct tty *tty)
{
	AUTO_FREE struct console *console = TAKE(tty->console);
	host_watch_stop(&console->watch);
	host_close(console->fd);
	if (!tty->master_gone)
		tty_hang_up(tty);
	tty_unref(tty);
}

int console_connect(struct tty *tty, int fd)
{
	AUTO_FREE struct console *console = kalloc(sizeof(*console));
	if (!console)
		return -ENOMEM;
	*console = (struct console){ .tty = tty, .watch.ready = socket_ready, .fd = fd, .may_write = true };
	int err = host_watch_start(&console->watch, fd, POLLIN | POLLOUT);
	if (err < 0)
		return err;
	tty_ref(tty)->console = TAKE(console);
	return 0;
}

int console_new(UNUSED const struct fs_context *fs, int fd, const struct tty_settings *settings,
		const struct tty_size *size, struct file **slave, struct tty **console)
{
	AUTO_CLOSE int socket = fd;
	AUTO(tty) *tty = tty_new();
	int err = tty ? devpts_add(tty) : -ENOMEM;
	if (err < 0)
		return err;
	ldisc_configure(&tty->ldisc, settings);
	tty->size = *size;

	AUTO(file) *file = NULL;
	err = devpts_open(tty, O_RDWR | O_NOCTTY, &file) ?: console_connect(tty, socket);
	if (err < 0) {
		devpts_remove(tty);
		return err;
	}
	socket = -1;
	*slave = TAKE(file);
	*console = tty;
	return 0;
}
