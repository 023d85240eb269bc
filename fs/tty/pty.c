/* The master and slave files of a pseudoterminal, and what each sees when the other closes. */
#include "fs/tty/pty.h"

#include <signal.h>

#include "fs/saved/types.h"
#include "fs/transfer.h"
#include "platform/base/alloc.h"
#include "platform/base/caller.h"
#include "platform/base/lock.h"

#define READABLE (POLLIN | POLLRDNORM)
#define WRITABLE (POLLOUT | POLLWRNORM)
#define DECISECOND (SECOND / 10)

struct tty *tty_new(void)
{
	struct tty *tty = kalloc(sizeof(*tty));
	if (tty) {
		ref_init(&tty->ref);
		tty->ldisc.settings = ldisc_defaults;
	}
	return tty;
}

struct tty *tty_ref(struct tty *tty)
{
	ref_get(&tty->ref);
	return tty;
}

void tty_unref(struct tty *tty)
{
	if (!tty || !ref_put(&tty->ref))
		return;
	/* One that has no master never hangs up. */
	if (tree_linked(&tty->index_node))
		devpts_remove(tty);
	relay_stop(&tty->input);
	relay_stop(&tty->output);
	inode_unref(tty->inode);
	kfree(tty);
}

static bool has_packet(const struct tty *tty)
{
	return tty->packet_mode && tty->ldisc.packet_status;
}

static uint32_t master_events(const struct tty *tty)
{
	uint32_t events = tty->slaves_gone ? POLLHUP : 0;
	if (ldisc_output_count(&tty->ldisc))
		events |= READABLE;
	if (has_packet(tty))
		events |= READABLE | POLLPRI;
	if (ldisc_typing_room(&tty->ldisc) && !tty->master_suspended)
		events |= WRITABLE;
	return events;
}

static uint32_t slave_events(const struct tty *tty)
{
	const uint8_t *cc = tty->ldisc.settings.cc;
	if (tty->master_gone)
		return READABLE | WRITABLE | POLLERR | POLLHUP;
	uint32_t events = ldisc_can_write(&tty->ldisc) ? WRITABLE : 0;
	if (ldisc_can_read(&tty->ldisc, cc[VTIME] || !cc[VMIN] ? 1 : cc[VMIN]))
		events |= READABLE;
	if (relay_started(&tty->input) && (relay_poll(&tty->input) & (POLLIN | POLLHUP | POLLERR)))
		events |= READABLE;
	if (relay_started(&tty->output))
		events = (events & ~WRITABLE) |
			 (relay_poll(&tty->output) & (POLLOUT | POLLHUP | POLLERR) ? WRITABLE : 0);
	return events;
}

void tty_hang_up(struct tty *tty)
{
	tty->master_gone = true;
	devpts_remove(tty);
	job_hang_up(tty);
	waitq_wake(&tty->slave_queue, ANY_EVENT);
}

void tty_changed(struct tty *tty)
{
	if (tty->console && !tty->master_gone && !console_pump(tty->console))
		tty_hang_up(tty);
	for (uint32_t *signals = &tty->ldisc.signals; *signals; *signals &= *signals - 1)
		job_signal_foreground(tty, __builtin_ctz(*signals));
	/* A read of fewer than VMIN bytes can finish before poll() reports any. */
	waitq_wake(&tty->slave_queue, slave_events(tty) | (ldisc_can_read(&tty->ldisc, 1) ? READABLE : 0));
	waitq_wake(&tty->master_queue, master_events(tty));
}

/* Passes on the result of a transfer that may have changed something. */
static int64_t moved(struct tty *tty, int64_t result)
{
	if (result >= 0)
		tty_changed(tty);
	return result;
}

/* A write need never fill a buffer, since erased input takes no room and the host drains the
 * console. So before each piece of a long one, other tasks and signals get a turn. Blocks. */
static int give_way(const struct iter *from)
{
	if (from->left <= LDISC_TYPED_SIZE)
		return 0;
	UNLOCKED(0);
	return current->interrupted ? -ERESTARTSYS : 0;
}

/* In packet mode a read gives either a status byte, or a zero and then data. */
static int64_t read_packet(struct tty *tty, struct iter *to)
{
	uint8_t status = tty->ldisc.packet_status;
	int err = iter_put_all(to, &status, 1);
	if (err < 0)
		return err;
	tty->ldisc.packet_status = 0;
	return status ? 1 : 1 + max(ldisc_take_output(&tty->ldisc, to), 0);
}

static int64_t master_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	struct tty *tty = file->data;
	if (!to->left)
		return 0;
	if (!(master_events(tty) & POLLIN))
		return tty->slaves_gone ? -EIO : -EAGAIN;
	return moved(tty, tty->packet_mode ? read_packet(tty, to) : ldisc_take_output(&tty->ldisc, to));
}

static int64_t master_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	struct tty *tty = file->data;
	int err = give_way(from);
	if (err < 0)
		return err;
	int64_t done = tty->master_suspended ? -EAGAIN : moved(tty, ldisc_type(&tty->ldisc, from));
	/* Nobody is left to make room, and a wait would end at once on the hang-up. */
	return done == -EAGAIN && tty->slaves_gone && !(file->flags & O_NONBLOCK) ? -EIO : done;
}

static uint32_t master_poll(struct file *file)
{
	return master_events(file->data);
}

static void master_release(struct file *file)
{
	tty_hang_up(file->data);
	tty_unref(file->data);
}

/* Waits for VMIN bytes. poll() cannot say when such a read is done, since that depends on its
 * length and on the time since the last byte, so this one case sleeps here. */
static int64_t gather(struct tty *tty, struct iter *to)
{
	const uint8_t *cc = tty->ldisc.settings.cc;
	int64_t total = transfer_skip_done(to), minimum = cc[VMIN];
	nanos gap = cc[VTIME] * DECISECOND, deadline = total && gap ? call_deadline(gap) : FOREVER;
	for (;;) {
		int64_t done = moved(tty, ldisc_read(&tty->ldisc, to));
		if (done > 0) {
			total += done;
			deadline = gap ? deadline_after(gap) : FOREVER;
		} else if (done != -EAGAIN) {
			return total ?: done;
		}
		if (total >= minimum || !to->left)
			return total;
		if (done > 0)
			continue;
		bool has_master = !tty->master_gone && !relay_started(&tty->input);
		current->progress.bytes = (uint64_t)total;
		int err = has_master ? waitq_wait(&tty->slave_queue, POLLIN, deadline) : -EIO;
		current->progress.bytes = 0;
		if (err < 0)
			return total ?: err;
	}
}

static int64_t slave_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	struct tty *tty = file->data;
	const struct tty_settings *settings = &tty->ldisc.settings;
	bool raw = !(settings->lflag & ICANON), blocking = !(file->flags & O_NONBLOCK), waited = tty->reader_waits;
	tty->reader_waits = false;
	if (unlikely(current->progress.bytes))
		return gather(tty, to);
	/* A read that the hang-up catches asleep fails, and later ones find the end of the file. */
	if (tty->master_gone)
		return waited ? -EIO : 0;
	int err = job_check(tty, SIGTTIN);
	if (err < 0)
		return err;
	bool relayed = relay_started(&tty->input);
	if (relayed && !ldisc_can_read(&tty->ldisc, 1))
		return relay_read(&tty->input, to);
	if (raw && blocking && settings->cc[VMIN] > 1 && !relayed)
		return gather(tty, to);

	int64_t done = moved(tty, ldisc_read(&tty->ldisc, to));
	if (done == -EAGAIN && raw && !settings->cc[VMIN] && !settings->cc[VTIME])
		return 0;
	tty->reader_waits = done == -EAGAIN && blocking;
	return done;
}

static nanos slave_patience(struct file *file, bool write, int *result)
{
	const struct tty *tty = file->data;
	const struct tty_settings *settings = &tty->ldisc.settings;
	*result = 0;
	return write || (settings->lflag & ICANON) || settings->cc[VMIN] ? FOREVER : settings->cc[VTIME] * DECISECOND;
}

static int64_t slave_write(struct file *file, struct iter *from, UNUSED int64_t *offset, UNUSED bool append)
{
	struct tty *tty = file->data;
	int err = give_way(from) ?: tty->master_gone ? -EIO : 0;
	if (err == 0 && (tty->ldisc.settings.lflag & TOSTOP))
		err = job_check(tty, SIGTTOU);
	if (err < 0)
		return err;
	return relay_started(&tty->output) ? relay_write(&tty->output, from)
					   : moved(tty, ldisc_write(&tty->ldisc, from));
}

static uint32_t slave_poll(struct file *file)
{
	return slave_events(file->data);
}

static void slave_release(struct file *file)
{
	struct tty *tty = file->data;
	if (COUNT_DOWN(tty->slaves) == 0) {
		tty->slaves_gone = true;
		waitq_wake(&tty->master_queue, ANY_EVENT);
	}
	tty_unref(tty);
}

const struct file_ops pty_master_ops = {
	.read = master_read,
	.write = master_write,
	.poll = master_poll,
	.ioctl = tty_ioctl,
	.release = master_release,
	.saved = &saved_pty_master,
};

const struct file_ops pty_slave_ops = {
	.read = slave_read,
	.write = slave_write,
	.poll = slave_poll,
	.patience = slave_patience,
	.ioctl = tty_ioctl,
	.release = slave_release,
	.saved = &saved_pty_slave,
};

bool pty_is_master(const struct file *file)
{
	return file->ops == &pty_master_ops;
}

int pty_open_master(struct file *file)
{
	AUTO(tty) *tty = tty_new();
	int err = tty ? devpts_add(tty) : -ENOMEM;
	if (err < 0)
		return err;
	tty->locked = true;
	file->ops = &pty_master_ops;
	file->queue = &tty->master_queue;
	file->data = TAKE(tty);
	return 0;
}

static int attach_slave(struct tty *tty, struct file *file)
{
	if (tty->exclusive && !cred_capable(current->cred, CAP_SYS_ADMIN))
		return -EBUSY;
	if (tty->locked)
		return -EIO;
	COUNT_UP(tty->slaves);
	tty->slaves_gone = false;
	file->ops = &pty_slave_ops;
	file->queue = &tty->slave_queue;
	file->data = tty_ref(tty);
	return 0;
}

int pty_open_slave(struct file *file)
{
	struct tty *tty = devpts_find(file->inode);
	int err = tty ? attach_slave(tty, file) : -EIO;
	if (err == 0)
		job_slave_opened(tty, file);
	return err;
}

int pty_open_controlling(struct file *file)
{
	struct tty *tty = job_terminal();
	return tty ? attach_slave(tty, file) : -ENXIO;
}

int tty_open_peer(struct file *master, uint32_t flags, struct file **out)
{
	if (!pty_is_master(master))
		return master->ops == &pty_slave_ops ? -EIO : -ENOTTY;
	return devpts_open(master->data, flags & (O_ACCMODE | O_NOCTTY | O_NONBLOCK), out);
}
