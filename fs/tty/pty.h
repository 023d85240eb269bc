/* Pseudoterminals, as the parts of the terminal code share them. There is no other kind. */
#pragma once

#include "fs/relay.h"
#include "fs/tty/ldisc.h"

#define TTY_AUX_MAJOR 5
#define PTMX_MINOR 2
#define PTS_MAJOR 136

/* Each open file holds a reference, and so does a session that it controls. */
struct tty {
	struct ref ref;
	struct tree_node index_node; /* keyed by its number in /dev/pts, while the master is open */
	struct inode *inode; /* in /dev/pts */
	struct waitq master_queue, slave_queue;
	struct console *console; /* the master, if that is no file */
	/* Once started, these serve the slaves in the line discipline's stead. A restore that has no master for
	 * it starts both. */
	struct relay input, output;
	bool standard; /* it is the first job's console */
	uint32_t standard_streams; /* a bit for each of that job's streams that began as this terminal */

	uint32_t slaves; /* open files */
	bool slaves_gone; /* there have been some, and there are none */
	bool master_gone;
	bool reader_waits; /* a blocking read of the slave found nothing */
	bool locked, exclusive, packet_mode, master_suspended;
	struct tty_size size;
	uint32_t input_speed, output_speed; /* for BOTHER */

	struct tree_node session_node; /* keyed by the session that it controls, or did until it hung up */
	int32_t foreground;

	struct ldisc ldisc;
};

/* pty.c: the two kinds of open file. */
MUST_USE struct tty *tty_new(void);
struct tty *tty_ref(struct tty *tty);
void tty_unref(struct tty *tty);
DEFINE_AUTO(tty, tty_unref)
MUST_USE int pty_open_master(struct file *file);
MUST_USE int pty_open_slave(struct file *file);
MUST_USE int pty_open_controlling(struct file *file);
extern const struct file_ops pty_master_ops, pty_slave_ops;
bool pty_is_master(const struct file *file);
/* After any change to the line discipline: sends its signals, serves the console and wakes waiters. */
void tty_changed(struct tty *tty);
void tty_hang_up(struct tty *tty);

/* devpts.c: there is one such file system, and it lists every pty. */
struct devpts {
	struct superblock sb;
	struct inode root, ptmx;
	struct fs_context *fs; /* rooted where it is mounted */
	struct tree ptys; /* of tty.index_node */
	uint32_t count;
};

extern struct devpts devpts;
extern const struct inode_ops devpts_node_ops;
MUST_USE int devpts_new(struct inode **out);
MUST_USE int devpts_mounted(const struct fs_context *fs, const char *place);
/* Gives the pty a number and an inode, which belongs to the current caller. */
MUST_USE int devpts_add(struct tty *tty);
/* Lists it under the number that its inode has. False if that is taken or out of range. */
MUST_USE bool devpts_enter(struct tty *tty);
void devpts_remove(struct tty *tty);
/* Borrowed; NULL unless it is the inode of a pty whose master is open. */
struct tty *devpts_find(const struct inode *inode);
MUST_USE int devpts_open(const struct tty *tty, uint32_t flags, struct file **out);

/* job.c: controlling terminals. */
/* Of tty.session_node. A terminal that has hung up controls nothing, but stays here until the
 * session's leader exits, which is when its last foreground group gets SIGHUP. */
extern struct tree tty_sessions;
/* The current caller's, borrowed, or NULL. */
struct tty *job_terminal(void);
void job_slave_opened(struct tty *tty, const struct file *file);
/* Whether the current caller may read (SIGTTIN) or change (SIGTTOU) the terminal. From the
 * background it gets that signal and -ERESTARTSYS, or -EIO. */
MUST_USE int job_check(const struct tty *tty, int signo);
void job_signal_foreground(const struct tty *tty, int signo);
void job_hang_up(struct tty *tty);
MUST_USE int job_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg);

/* ioctl.c */
int64_t tty_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg);

/* console.c: moves what it can between the line discipline and the host. False once the host's end is closed. */
MUST_USE bool console_pump(struct console *console);
/* Makes the socket the master, and takes it on success. */
MUST_USE int console_connect(struct tty *tty, int fd);
