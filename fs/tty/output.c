/* The line discipline's way out: mapping, the cursor's column, and flow control. */
#include "fs/tty/ldisc.h"

/* Programs leave this much of the buffer to echoes. */
#define ECHO_RESERVE 4096u
/* Linux's master has this much in a buffer of its own, out of reach of the slave's flushes. */
#define DELIVERED (LDISC_INPUT_SIZE - 1)
#define WRITE_CHUNK 2048u

static uint32_t write_room(const struct ldisc *ldisc)
{
	uint32_t used = ring_used(&ldisc->output), limit = LDISC_OUTPUT_SIZE - ECHO_RESERVE;
	return ldisc->stopped || used > limit ? 0 : limit - used;
}

void ldisc_show_raw(struct ldisc *ldisc, uint8_t c)
{
	if (ring_used(&ldisc->output) == LDISC_OUTPUT_SIZE)
		return;
	ldisc->output_bytes[ldisc->output.head++ % LDISC_OUTPUT_SIZE] = c;
	ldisc->held += ldisc->stopped;
}

static void show_newline(struct ldisc *ldisc)
{
	if (ldisc->settings.oflag & (ONLRET | ONLCR))
		ldisc->column = 0;
	ldisc->line_column = ldisc->column;
	if (ldisc->settings.oflag & ONLCR)
		ldisc_show_raw(ldisc, '\r');
	ldisc_show_raw(ldisc, '\n');
}

static void show_return(struct ldisc *ldisc)
{
	uint32_t flags = ldisc->settings.oflag;
	if ((flags & ONOCR) && ldisc->column == 0)
		return;
	if (!(flags & OCRNL) || (flags & ONLRET))
		ldisc->line_column = ldisc->column = 0;
	ldisc_show_raw(ldisc, flags & OCRNL ? '\n' : '\r');
}

static void show_tab(struct ldisc *ldisc)
{
	uint32_t width = LDISC_TAB_WIDTH - ldisc->column % LDISC_TAB_WIDTH;
	ldisc->column += width;
	if ((ldisc->settings.oflag & TABDLY) != XTABS) {
		ldisc_show_raw(ldisc, '\t');
		return;
	}
	while (width--)
		ldisc_show_raw(ldisc, ' ');
}

static void show_plain(struct ldisc *ldisc, uint8_t c)
{
	if (c == '\b' && ldisc->column > 0)
		ldisc->column--;
	if (!ldisc_is_control(c) && !ldisc_is_continuation(ldisc, c))
		ldisc->column++;
	if ((ldisc->settings.oflag & OLCUC) && c >= 'a' && c <= 'z')
		c -= 'a' - 'A';
	ldisc_show_raw(ldisc, c);
}

void ldisc_show(struct ldisc *ldisc, uint8_t c)
{
	if (!(ldisc->settings.oflag & OPOST))
		ldisc_show_raw(ldisc, c);
	else if (c == '\n')
		show_newline(ldisc);
	else if (c == '\r')
		show_return(ldisc);
	else if (c == '\t')
		show_tab(ldisc);
	else
		show_plain(ldisc, c);
}

/* One byte may become a tab's worth of spaces. */
bool ldisc_can_write(const struct ldisc *ldisc)
{
	return write_room(ldisc) >= LDISC_TAB_WIDTH;
}

int64_t ldisc_write(struct ldisc *ldisc, struct iter *from)
{
	int64_t total = 0;
	while (from->left) {
		NOT_ZEROED uint8_t bytes[WRITE_CHUNK];
		if (!ldisc_can_write(ldisc))
			return total ?: -EAGAIN;
		int64_t count = iter_get(from, bytes, min(write_room(ldisc) / LDISC_TAB_WIDTH, WRITE_CHUNK));
		if (count < 0)
			return total ?: count;
		for (int64_t i = 0; i < count; i++)
			ldisc_show(ldisc, bytes[i]);
		total += count;
	}
	return total;
}

uint32_t ldisc_output_count(const struct ldisc *ldisc)
{
	return ring_used(&ldisc->output) - ldisc->held;
}

int64_t ldisc_take_output(struct ldisc *ldisc, struct iter *to)
{
	uint32_t count = ldisc_output_count(ldisc);
	if (!count)
		return -EAGAIN;
	int64_t done = ring_copy_out(ldisc->output_bytes, LDISC_OUTPUT_SIZE, ldisc->output.tail, count, to);
	ldisc->output.tail += (uint32_t)max(done, 0);
	return done;
}

void ldisc_flush_output(struct ldisc *ldisc)
{
	ldisc->output.head = ldisc->output.tail + min(ldisc_output_count(ldisc), DELIVERED);
	ldisc->held = 0;
	ldisc->packet_status |= TIOCPKT_FLUSHWRITE;
}

void ldisc_stop(struct ldisc *ldisc)
{
	if (ldisc->stopped)
		return;
	ldisc->stopped = true;
	ldisc->packet_status = (ldisc->packet_status & ~TIOCPKT_START) | TIOCPKT_STOP;
}

void ldisc_start(struct ldisc *ldisc)
{
	if (!ldisc->stopped || ldisc->suspended)
		return;
	ldisc->stopped = false;
	ldisc->held = 0;
	ldisc->packet_status = (ldisc->packet_status & ~TIOCPKT_STOP) | TIOCPKT_START;
}
