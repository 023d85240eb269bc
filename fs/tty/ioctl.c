/* The ioctls of a terminal. Settings, size and job control are the slave's, through either side. */
#include <signal.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "fs/tty/pty.h"

/* The discipline that TIOCGETD reports, N_TTY. */
#define ONLY_DISCIPLINE 0
#define TERMIO_KEYS 8

struct abi_termios2 {
	struct tty_settings settings;
	uint32_t input_speed, output_speed;
};
_Static_assert(sizeof(struct tty_settings) == 36 && sizeof(struct abi_termios2) == 44, "termios");

struct abi_termio {
	uint16_t iflag, oflag, cflag, lflag;
	uint8_t line, cc[TERMIO_KEYS], padding;
};
_Static_assert(sizeof(struct abi_termio) == 18, "termio");

static int put_int(const struct ioctl_arg *arg, uint32_t value)
{
	return ioctl_put(arg, &value, sizeof(value));
}

static int get_flag(const struct ioctl_arg *arg, bool *flag)
{
	int32_t value;
	int err = ioctl_get(arg, &value, sizeof(value));
	if (err == 0)
		*flag = value != 0;
	return err;
}

/* `code` is a B* constant. */
static uint32_t speed_of(uint32_t code, uint32_t other)
{
	static const uint32_t low[] = { 0,   50,   75,	 110,  134,  150,  200,	  300,
					600, 1200, 1800, 2400, 4800, 9600, 19200, 38400 };
	static const uint32_t high[] = { 0,	  57600,   115200,  230400,  460800,  500000,  576000,	921600,
					 1000000, 1152000, 1500000, 2000000, 2500000, 3000000, 3500000, 4000000 };
	if (code == BOTHER)
		return other;
	return code & CBAUDEX ? high[code & ~CBAUDEX] : low[code];
}

static struct abi_termios2 termios2_of(const struct tty *tty)
{
	uint32_t cflag = tty->ldisc.settings.cflag, input_code = cflag >> IBSHIFT & CBAUD;
	struct abi_termios2 termios = { .settings = tty->ldisc.settings };
	termios.output_speed = speed_of(cflag & CBAUD, tty->output_speed);
	termios.input_speed = input_code == B0 ? termios.output_speed : speed_of(input_code, tty->input_speed);
	return termios;
}

static int put_termio(const struct tty_settings *settings, const struct ioctl_arg *arg)
{
	struct abi_termio termio = {
		.iflag = (uint16_t)settings->iflag,
		.oflag = (uint16_t)settings->oflag,
		.cflag = (uint16_t)settings->cflag,
		.lflag = (uint16_t)settings->lflag,
		.line = settings->line,
	};
	memcpy(termio.cc, settings->cc, sizeof(termio.cc));
	return ioctl_put(arg, &termio, sizeof(termio));
}

static uint32_t with_low_half(uint32_t flags, uint16_t low)
{
	return (flags & ~(uint32_t)UINT16_MAX) | low;
}

/* The three forms of the settings each overwrite what they hold, and leave the rest. */
static int get_termio(const struct ioctl_arg *arg, struct abi_termios2 *termios)
{
	struct tty_settings *settings = &termios->settings;
	struct abi_termio termio;
	int err = ioctl_get(arg, &termio, sizeof(termio));
	if (err < 0)
		return err;
	settings->iflag = with_low_half(settings->iflag, termio.iflag);
	settings->oflag = with_low_half(settings->oflag, termio.oflag);
	settings->cflag = with_low_half(settings->cflag, termio.cflag);
	settings->lflag = with_low_half(settings->lflag, termio.lflag);
	settings->line = termio.line;
	memcpy(settings->cc, termio.cc, sizeof(termio.cc));
	return 0;
}

static int get_termios(const struct ioctl_arg *arg, struct abi_termios2 *termios)
{
	return ioctl_get(arg, &termios->settings, sizeof(termios->settings));
}

static int get_termios2(const struct ioctl_arg *arg, struct abi_termios2 *termios)
{
	return ioctl_get(arg, termios, sizeof(*termios));
}

/* Output is mapped as it is written, so there is never any to wait for. */
static int configure(struct tty *tty, const struct ioctl_arg *arg,
		     int (*get)(const struct ioctl_arg *arg, struct abi_termios2 *termios), bool flush)
{
	struct abi_termios2 termios = termios2_of(tty);
	int err = job_check(tty, SIGTTOU) ?: get(arg, &termios);
	if (err < 0)
		return err;
	if (flush)
		ldisc_flush_input(&tty->ldisc);
	tty->input_speed = termios.input_speed;
	tty->output_speed = termios.output_speed;
	ldisc_configure(&tty->ldisc, &termios.settings);
	tty_changed(tty);
	return 0;
}

void tty_resize(struct tty *tty, const struct tty_size *size)
{
	if (memcmp(&tty->size, size, sizeof(*size)) == 0)
		return;
	tty->size = *size;
	job_signal_foreground(tty, SIGWINCH);
}

static int resize(struct tty *tty, const struct ioctl_arg *arg)
{
	struct tty_size size;
	int err = ioctl_get(arg, &size, sizeof(size));
	if (err == 0)
		tty_resize(tty, &size);
	return err;
}

static int settings_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	struct tty *tty = file->data;
	struct abi_termios2 termios = termios2_of(tty);
	switch (command) {
	case TCGETS:
		return ioctl_put(arg, &termios.settings, sizeof(termios.settings));
	case TCGETS2:
		return ioctl_put(arg, &termios, sizeof(termios));
	case TCGETA:
		return put_termio(&termios.settings, arg);
	case TCSETS:
	case TCSETSW:
	case TCSETSF:
		return configure(tty, arg, get_termios, command == TCSETSF);
	case TCSETS2:
	case TCSETSW2:
	case TCSETSF2:
		return configure(tty, arg, get_termios2, command == TCSETSF2);
	case TCSETA:
	case TCSETAW:
	case TCSETAF:
		return configure(tty, arg, get_termio, command == TCSETAF);
	case TIOCGWINSZ:
		return ioctl_put(arg, &tty->size, sizeof(tty->size));
	case TIOCSWINSZ:
		return resize(tty, arg);
	default:
		return job_ioctl(file, command, arg);
	}
}

static int flush(struct ldisc *ldisc, bool master, uint64_t which)
{
	if (which > TCIOFLUSH)
		return -EINVAL;
	if (which != TCOFLUSH && master)
		ldisc->output.tail += ldisc_output_count(ldisc);
	if (which != TCOFLUSH && !master)
		ldisc_flush_input(ldisc);
	if (which != TCIFLUSH && master)
		ldisc_flush_typed(ldisc);
	if (which != TCIFLUSH && !master)
		ldisc_flush_output(ldisc);
	return 0;
}

static void suspend_output(struct ldisc *ldisc, bool suspend)
{
	if (ldisc->suspended == suspend)
		return;
	ldisc->suspended = suspend;
	if (suspend)
		ldisc_stop(ldisc);
	else
		ldisc_start(ldisc);
}

/* Sends VSTART or VSTOP to the other side. */
static int send_flow_key(struct ldisc *ldisc, bool master, int key)
{
	uint8_t c = (master ? &ldisc_defaults : &ldisc->settings)->cc[key];
	struct iter byte = iter_of_buffer(&c, 1);
	if (master)
		return ldisc_type(ldisc, &byte) < 0 ? -EAGAIN : 0;
	if (c)
		ldisc_show_raw(ldisc, c);
	return 0;
}

static int control_flow(struct tty *tty, bool master, uint64_t action)
{
	if (action == TCIOFF || action == TCION)
		return send_flow_key(&tty->ldisc, master, action == TCIOFF ? VSTOP : VSTART);
	if (action != TCOOFF && action != TCOON)
		return -EINVAL;
	if (master)
		tty->master_suspended = action == TCOOFF;
	else
		suspend_output(&tty->ldisc, action == TCOOFF);
	return 0;
}

static int set_discipline(const struct ioctl_arg *arg)
{
	int32_t number;
	return ioctl_get(arg, &number, sizeof(number)) ?: number == ONLY_DISCIPLINE ? 0 : -EINVAL;
}

/* The commands that act on one side's line. A pty has no break to send and nothing to drain. */
static int change_line(struct tty *tty, bool master, uint32_t command, const struct ioctl_arg *arg)
{
	int err = master ? 0 : job_check(tty, SIGTTOU);
	if (err < 0)
		return err;
	if (command == TCFLSH)
		err = flush(&tty->ldisc, master, arg->value);
	else if (command == TCXONC)
		err = control_flow(tty, master, arg->value);
	else if (command == TIOCSETD)
		err = set_discipline(arg);
	tty_changed(tty);
	return err;
}

static int line_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	struct tty *tty = file->data;
	bool master = pty_is_master(file);
	switch (command) {
	case TCFLSH:
	case TCXONC:
	case TCSBRK:
	case TCSBRKP:
	case TIOCSBRK:
	case TIOCCBRK:
	case TIOCSETD:
		return change_line(tty, master, command, arg);
	case TIOCGETD:
		return put_int(arg, ONLY_DISCIPLINE);
	case FIONREAD:
		return put_int(arg, master ? ldisc_output_count(&tty->ldisc) : ldisc_input_count(&tty->ldisc));
	case TIOCOUTQ:
		return put_int(arg, 0);
	case TIOCGDEV:
		return put_int(arg, (uint32_t)tty->inode->rdev);
	case TIOCEXCL:
	case TIOCNXCL:
		tty->exclusive = command == TIOCEXCL;
		return 0;
	case TIOCGEXCL:
		return put_int(arg, tty->exclusive);
	case TIOCSTI: /* as on Linux with dev.tty.legacy_tiocsti off, but for root too */
		return -EIO;
	default:
		return settings_ioctl(file, command, arg);
	}
}

static int set_packet_mode(struct tty *tty, const struct ioctl_arg *arg)
{
	if (!tty->packet_mode)
		tty->ldisc.packet_status = 0;
	return get_flag(arg, &tty->packet_mode);
}

static int master_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	struct tty *tty = file->data;
	switch (command) {
	case TIOCGPTN:
		return put_int(arg, minor(tty->inode->rdev));
	case TIOCSPTLCK:
		return get_flag(arg, &tty->locked);
	case TIOCGPTLCK:
		return put_int(arg, tty->locked);
	case TIOCPKT:
		return set_packet_mode(tty, arg);
	case TIOCGPKT:
		return put_int(arg, tty->packet_mode);
	case TIOCSIG:
		if (arg->value != SIGINT && arg->value != SIGQUIT && arg->value != SIGTSTP)
			return -EINVAL;
		job_signal_foreground(tty, (int)arg->value);
		return 0;
	default:
		return line_ioctl(file, command, arg);
	}
}

int64_t tty_ioctl(struct file *file, uint32_t command, const struct ioctl_arg *arg)
{
	const struct tty *tty = file->data;
	if (tty->master_gone)
		return command == TIOCSPGRP ? -ENOTTY : -EIO;
	return pty_is_master(file) ? master_ioctl(file, command, arg) : line_ioctl(file, command, arg);
}
