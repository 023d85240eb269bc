/* The sentry's end of a host task's doorbell, which is a seccomp user notification. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <time.h>

#include "platform/base/host.h"
#include "platform/trap/hosttask.h"

/* Linux 6.6. */
#define NOTIF_SET_FLAGS _IOW('!', 4, uint64_t)
#define NOTIF_SYNC_WAKE_UP 1

#define KERNEL_VERSION(major, minor) ((major)*1000 + (minor))

/* Before Linux 6.11, a receive would wait for ever once its task had died. */
static bool receive_sees_death;

void doorbell_init(void)
{
	struct utsname host;
	char *dot;
	if (uname(&host) != 0)
		return;
	long major = strtol(host.release, &dot, 10), minor = *dot == '.' ? strtol(dot + 1, NULL, 10) : 0;
	receive_sees_death = KERNEL_VERSION(major, minor) >= KERNEL_VERSION(6, 11);
}

static int poll_task(const struct host_task *task, nanos timeout)
{
	struct pollfd fds[] = { { .fd = task->listener, .events = POLLIN }, { .fd = task->pidfd, .events = POLLIN } };
	struct timespec time = { timeout / SECOND, timeout % SECOND };
	int64_t ready = host_call(ppoll, fds, ARRAY_SIZE(fds), timeout == FOREVER ? NULL : &time, NULL, 0);
	if (ready == 0)
		return -ETIMEDOUT;
	return fds[1].revents || (fds[0].revents & ~POLLIN) ? -ESRCH : 0;
}

int host_task_receive(struct host_task *task, nanos timeout)
{
	for (bool poll_first = timeout != FOREVER || !receive_sees_death;; poll_first = true) {
		int64_t err = poll_first ? poll_task(task, timeout) : 0;
		if (err < 0)
			return (int)err;
		task->ring = (struct seccomp_notif){ 0 };
		err = host_call(ioctl, task->listener, SECCOMP_IOCTL_NOTIF_RECV, &task->ring);
		if (err == 0) {
			task->held = true;
			return 0;
		}
		/* ENOENT: a signal cancelled the ring, or the task has died. */
		if (err != -ENOENT && err != -EINTR)
			return -ESRCH;
	}
}

bool host_task_answer(struct host_task *task)
{
	struct seccomp_notif_resp answer = { .id = task->ring.id };
	task->held = false;
	int64_t err;
	do
		err = host_call(ioctl, task->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
	while (err == -EINTR);
	return err == 0;
}

bool host_task_still_held(const struct host_task *task)
{
	return task->held && host_call(ioctl, task->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &task->ring.id) == 0;
}

void host_task_wake_here(struct host_task *task)
{
	/* An older host refuses, and then chooses the core itself. */
	task->wakes_here = host_call(ioctl, task->listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP) == 0;
}

void host_task_signal(const struct host_task *task, int signo)
{
	host_call(pidfd_send_signal, task->pidfd, signo, NULL, 0);
}

nanos host_task_cpu_time(const struct host_task *task)
{
	return host_cpu_time(task->pid, false);
}
