/* Job control: which terminal controls which session, and which group is in its foreground. */
#include <signal.h>

#include "fs/tty/pty.h"
#include "platform/base/caller.h"

struct tree tty_sessions;

static struct tty *last_terminal_of(int32_t sid)
{
	return tree_entry(tree_find(&tty_sessions, (uint64_t)sid), struct tty, session_node);
}

static struct tty *terminal_of(int32_t sid)
{
	struct tty *tty = last_terminal_of(sid);
	return tty && !tty->master_gone ? tty : NULL;
}

/* 0 if it controls none. */
static int32_t session_of(const struct tty *tty)
{
	return tree_linked(&tty->session_node) ? (int32_t)tty->session_node.key : 0;
}

struct tty *job_terminal(void)
{
	const bool *left = caller_ops->left_terminal();
	return left && !*left ? terminal_of(caller_ops->ids().sid) : NULL;
}

static void leave_session(struct tty *tty)
{
	if (!tty || !session_of(tty))
		return;
	tree_remove(&tty_sessions, &tty->session_node);
	tty->foreground = 0;
	tty_unref(tty);
}

void tty_give_to_session(struct tty *tty, int32_t sid, int32_t pgid)
{
	tty_ref(tty);
	leave_session(tty);
	leave_session(last_terminal_of(sid));
	tree_insert(&tty_sessions, &tty->session_node, (uint64_t)sid);
	tty->foreground = pgid;
}

void job_signal_foreground(const struct tty *tty, int signo)
{
	/* The group may have ended, and its number gone to another session. */
	if (tty->foreground && caller_ops->session_of_group(tty->foreground) == session_of(tty))
		caller_ops->signal_group(tty->foreground, signo);
}

void tty_session_ended(int32_t sid)
{
	struct tty *tty = last_terminal_of(sid);
	if (!tty)
		return;
	job_signal_foreground(tty, SIGHUP);
	if (tty->master_gone)
		job_signal_foreground(tty, SIGCONT);
	leave_session(tty);
}

bool tty_of_session(int32_t sid, uint64_t *rdev, int32_t *foreground)
{
	const struct tty *tty = terminal_of(sid);
	if (!tty)
		return false;
	*rdev = tty->inode->rdev;
	*foreground = tty->foreground;
	return true;
}

void job_hang_up(struct tty *tty)
{
	int32_t leader = session_of(tty);
	if (leader) {
		caller_ops->signal_process(leader, SIGHUP);
		caller_ops->signal_process(leader, SIGCONT);
	}
}

static bool leads_session(struct caller_ids ids)
{
	return ids.pid && ids.pid == ids.sid;
}

void job_slave_opened(struct tty *tty, const struct file *file)
{
	if ((file->flags & O_NOCTTY) || !(file->mode & FILE_READABLE) || session_of(tty))
		return;
	struct caller_ids ids = caller_ops->ids();
	if (leads_session(ids) && !terminal_of(ids.sid))
		tty_give_to_session(tty, ids.sid, ids.pgid);
}

int job_check(const struct tty *tty, int signo)
{
	int32_t pgid = caller_ops->ids().pgid;
	if (pgid == tty->foreground || job_terminal() != tty)
		return 0;
	if (caller_ops->blocks_or_ignores(signo))
		return signo == SIGTTIN ? -EIO : 0;
	if (caller_ops->group_is_orphaned())
		return -EIO;
	caller_ops->signal_group(pgid, signo);
	return -ERESTARTSYS;
}

static int take_control(struct tty *tty, const struct file *file, bool steal)
{
	struct caller_ids ids = caller_ops->ids();
	bool privileged = cred_capable(current->cred, CAP_SYS_ADMIN);
	if (!leads_session(ids))
		return -EPERM;
	if (session_of(tty) == ids.sid)
		return 0;
	if (terminal_of(ids.sid) || (session_of(tty) && !(steal && privileged)))
		return -EPERM;
	if (!(file->mode & FILE_READABLE) && !privileged)
		return -EPERM;
	tty_give_to_session(tty, ids.sid, ids.pgid);
	return 0;
}

static int give_up_control(struct tty *tty)
{
	if (job_terminal() != tty)
		return -ENOTTY;
	if (!leads_session(caller_ops->ids())) {
		*caller_ops->left_terminal() = true;
		return 0;
	}
	job_signal_foreground(tty, SIGHUP);
	job_signal_foreground(tty, SIGCONT);
	leave_session(tty);
	return 0;
}

static int set_foreground(struct tty *tty, const struct ioctl_arg *arg)
{
	int32_t pgid;
	int err = job_check(tty, SIGTTOU) ?: ioctl_get(arg, &pgid, sizeof(pgid));
	if (err < 0)
		return err == -EIO ? -ENOTTY : err;
	if (pgid < 0)
		return -EINVAL;
	if (job_terminal() != tty)
		return -ENOTTY;
	pgid = caller_ops->pid_meant(pgid);
	int32_t sid = caller_ops->session_of_group(pgid);
	if (sid != session_of(tty))
		return sid < 0 ? sid : -EPERM;
	tty->foreground = pgid;
	return 0;
}

static int put_id(const struct ioctl_arg *arg, int32_t id)
{
	int32_t number = caller_ops->pid_shown(id);
	return ioctl_put(arg, &number, sizeof(number));
}

int job_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	struct tty *tty = file->data;
	int32_t sid = session_of(tty);
	bool may_ask = pty_is_master(file) || job_terminal() == tty;
	switch (command) {
	case TIOCSCTTY:
		return take_control(tty, file, arg->value == 1);
	case TIOCNOTTY:
		return pty_is_master(file) ? -ENOTTY : give_up_control(tty);
	case TIOCSPGRP:
		return set_foreground(tty, arg);
	case TIOCGPGRP:
		return may_ask ? put_id(arg, tty->foreground) : -ENOTTY;
	case TIOCGSID:
		return may_ask && sid ? put_id(arg, sid) : -ENOTTY;
	default:
		return -ENOTTY;
	}
}
