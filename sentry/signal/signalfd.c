/* signalfd: a file that reads the pending signals of whichever task reads it. */
#include "sentry/saved.h"
#include "sentry/signal/internal.h"

struct signalfd {
	uint64_t set;
	struct waitq queue;
	struct list node;
};

/* A file may pass to any process and outlive its maker, so it belongs to none. */
static struct list signalfds;

void signalfd_notify(int signo)
{
	list_for_each(&signalfds, struct signalfd, signalfd, node)
		if (signalfd->set & SIGNAL_BIT(signo))
			waitq_wake(&signalfd->queue, POLLIN);
}

/* Fills in the fields of a signal whose code, being positive, depends on its number. */
static void describe_kernel_signal(const struct abi_siginfo *info, struct abi_signalfd_siginfo *out)
{
	switch (info->signo) {
	case SIGCHLD:
		out->pid = info->child.pid;
		out->uid = info->child.uid;
		out->status = info->child.status;
		out->user_ticks = info->child.user_ticks;
		out->system_ticks = info->child.system_ticks;
		break;
	case SIGSEGV:
	case SIGBUS:
	case SIGILL:
	case SIGFPE:
	case SIGTRAP:
		out->addr = info->fault.addr;
		break;
	default:
		out->band = info->poll.band;
		out->fd = info->poll.fd;
	}
}

static struct abi_signalfd_siginfo describe_signal(const struct abi_siginfo *info)
{
	struct abi_signalfd_siginfo out = { .signo = info->signo, .error = info->error, .code = info->code };
	if (info->code == SI_SIGIO || (info->code > SI_USER && info->code < SI_KERNEL)) {
		describe_kernel_signal(info, &out);
		return out;
	}
	if (info->code == SI_TIMER) {
		out.timer = info->timer.id;
		out.overrun = info->timer.overrun;
	} else {
		out.pid = info->sender.pid;
		out.uid = info->sender.uid;
	}
	if (info->code < 0) {
		out.pointer = info->sender.value;
		out.integer = (int32_t)info->sender.value;
	}
	return out;
}

static int64_t signalfd_read(struct file *file, struct iter *to, UNUSED int64_t *offset)
{
	const struct signalfd *signalfd = file->data;
	struct task *task = current_task();
	struct abi_signalfd_siginfo record;
	if (to->left < sizeof(record))
		return -EINVAL;

	int64_t done = 0;
	int err = 0;
	struct abi_siginfo info;
	while (err == 0 && to->left >= sizeof(record) && signal_take(task, signalfd->set, &info)) {
		record = describe_signal(&info);
		err = iter_put_all(to, &record, sizeof(record));
		if (err == 0)
			done += sizeof(record);
	}
	signal_refresh(task);
	return done ?: err ?: -EAGAIN;
}

static uint32_t signalfd_poll(struct file *file)
{
	const struct signalfd *signalfd = file->data;
	/* The event thread may ask too. */
	const struct task *task = task_find(caller_ops->ids().tid);
	return task && (signal_pending(task) & signalfd->set) ? POLLIN : 0;
}

static void signalfd_describe(struct file *file, struct text *out)
{
	const struct signalfd *signalfd = file->data;
	text_printf(out, "sigmask:\t%016lx\n", signalfd->set);
}

static void signalfd_release(struct file *file)
{
	struct signalfd *signalfd = file->data;
	list_remove(&signalfd->node);
	kfree(signalfd);
}

static const struct file_ops signalfd_ops;

static struct file *set_up(struct file *file, uint64_t set)
{
	struct signalfd *signalfd = file->data;
	signalfd->set = set & ~UNBLOCKABLE_SIGNALS;
	list_append(&signalfds, &signalfd->node);
	file->queue = &signalfd->queue;
	return file;
}

static void save_signalfd(void *object)
{
	const struct file *file = object;
	save_file_common(file);
	save_uint("signals", ((const struct signalfd *)file->data)->set);
}

static void *create_signalfd(const struct record *record)
{
	struct signalfd *signalfd = load_allocated(kalloc(sizeof(*signalfd)));
	return set_up(load_anonymous_file(record, 0, &signalfd_ops, signalfd),
		      load_uint(record, "signals", UINT64_MAX));
}

SAVED_FILE_TYPE(saved_signalfd, "signalfd", .save = save_signalfd, .create = create_signalfd);

static const struct file_ops signalfd_ops = {
	.saved = &saved_signalfd,
	.read = signalfd_read,
	.seek = file_seek_nowhere,
	.poll = signalfd_poll,
	.describe = signalfd_describe,
	.release = signalfd_release,
};

struct file *signalfd_new(uint64_t set, uint32_t flags)
{
	struct signalfd *signalfd = kalloc(sizeof(*signalfd));
	struct file *file =
		signalfd ? file_new_anonymous(0, "[signalfd]", &signalfd_ops, signalfd, O_RDWR | flags) : NULL;
	if (!file) {
		kfree(signalfd);
		return NULL;
	}
	return set_up(file, set);
}

int signalfd_change(struct file *file, uint64_t set)
{
	if (file->ops != &signalfd_ops)
		return -EINVAL;
	struct signalfd *signalfd = file->data;
	signalfd->set = set & ~UNBLOCKABLE_SIGNALS;
	waitq_wake(&signalfd->queue, POLLIN);
	return 0;
}
