/* The line discipline's way in: what each typed byte does, and what a read gets. */
#include <signal.h>
#include <string.h>

#include "fs/tty/edit.h"

#define CONTROL(letter) ((letter) ^ 0x40)
/* A special character with this value is turned off. In the input it marks a line that VEOF ended. */
#define DISABLED 0
#define PARITY_MARK 0xff
#define INPUT_LIMIT (LDISC_INPUT_SIZE - 1)

const struct tty_settings ldisc_defaults = {
	.iflag = ICRNL | IXON,
	.oflag = OPOST | ONLCR,
	.cflag = B38400 | CS8 | CREAD,
	.lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
	.cc = {
		[VINTR] = CONTROL('C'), [VQUIT] = CONTROL('\\'), [VERASE] = CONTROL('?'), [VKILL] = CONTROL('U'),
		[VEOF] = CONTROL('D'), [VSTART] = CONTROL('Q'), [VSTOP] = CONTROL('S'), [VSUSP] = CONTROL('Z'),
		[VREPRINT] = CONTROL('R'), [VDISCARD] = CONTROL('O'), [VWERASE] = CONTROL('W'),
		[VLNEXT] = CONTROL('V'), [VMIN] = 1,
	},
};

static bool is_key(const struct ldisc *ldisc, uint8_t c, int key)
{
	return c != DISABLED && c == ldisc->settings.cc[key];
}

static bool is_extended_key(const struct ldisc *ldisc, uint8_t c, int key)
{
	return (ldisc->settings.lflag & IEXTEN) && is_key(ldisc, c, key);
}

static bool is_end_of_file(const struct ldisc *ldisc, uint32_t index)
{
	return ldisc_ends_line(ldisc, index) && ldisc->input_bytes[index % LDISC_INPUT_SIZE] == DISABLED;
}

/* The last place in the buffer is kept for the end of a line that has filled the rest. */
static void store(struct ldisc *ldisc, uint8_t c, bool line_end)
{
	if (ring_used(&ldisc->input) >= INPUT_LIMIT + line_end)
		return;
	ldisc_mark_line_end(ldisc, ldisc->input.head, line_end);
	ldisc->input_bytes[ldisc->input.head++ % LDISC_INPUT_SIZE] = c;
	if (line_end)
		ldisc->line_start = ldisc->input.head;
}

static void discard_input(struct ldisc *ldisc)
{
	ring_clear(&ldisc->input);
	ldisc->line_start = ldisc->input.head;
	ldisc->erasing = ldisc->literal_next = false;
	ldisc->packet_status |= TIOCPKT_FLUSHREAD;
}

static bool is_flow_key(const struct ldisc *ldisc, uint8_t c)
{
	return (ldisc->settings.iflag & IXON) && (is_key(ldisc, c, VSTART) || is_key(ldisc, c, VSTOP));
}

static void take_flow_key(struct ldisc *ldisc, uint8_t c)
{
	if (is_key(ldisc, c, VSTART))
		ldisc_start(ldisc);
	else
		ldisc_stop(ldisc);
}

static bool take_signal_key(struct ldisc *ldisc, uint8_t c)
{
	static const struct {
		int key, signo;
	} keys[] = { { VINTR, SIGINT }, { VQUIT, SIGQUIT }, { VSUSP, SIGTSTP } };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (!is_key(ldisc, c, keys[i].key))
			continue;
		ldisc->signals |= 1u << keys[i].signo;
		if (!(ldisc->settings.lflag & NOFLSH)) {
			discard_input(ldisc);
			ldisc_flush_output(ldisc);
		}
		if (ldisc->settings.iflag & IXON)
			ldisc_start(ldisc);
		if (ldisc->settings.lflag & ECHO)
			edit_echo(ldisc, c);
		return true;
	}
	return false;
}

static bool take_editing_key(struct ldisc *ldisc, uint8_t c)
{
	if (is_key(ldisc, c, VERASE))
		edit_erase(ldisc, ERASE_CHARACTER, c);
	else if (is_extended_key(ldisc, c, VWERASE))
		edit_erase(ldisc, ERASE_WORD, c);
	else if (is_key(ldisc, c, VKILL))
		edit_erase(ldisc, ERASE_LINE, c);
	else if (is_extended_key(ldisc, c, VLNEXT))
		edit_quote_next(ldisc);
	else if (is_extended_key(ldisc, c, VREPRINT) && (ldisc->settings.lflag & ECHO))
		edit_reprint(ldisc, c);
	else
		return false;
	return true;
}

static bool take_line_end(struct ldisc *ldisc, uint8_t c)
{
	if (c == '\n') {
		if (ldisc->settings.lflag & (ECHO | ECHONL))
			ldisc_show(ldisc, '\n');
	} else if (is_key(ldisc, c, VEOF)) {
		c = DISABLED;
	} else if (is_key(ldisc, c, VEOL) || is_extended_key(ldisc, c, VEOL2)) {
		edit_echo_input(ldisc, c);
	} else {
		return false;
	}
	store(ldisc, c, true);
	return true;
}

static void take_plain(struct ldisc *ldisc, uint8_t c)
{
	edit_echo_input(ldisc, c);
	if (c == PARITY_MARK && (ldisc->settings.iflag & PARMRK))
		store(ldisc, c, false);
	store(ldisc, c, false);
}

static void take_mapped(struct ldisc *ldisc, uint8_t c)
{
	const struct tty_settings *settings = &ldisc->settings;
	bool was_return = c == '\r';
	if (was_return && (settings->iflag & IGNCR))
		return;
	if (was_return && (settings->iflag & ICRNL))
		c = '\n';
	else if (c == '\n' && (settings->iflag & INLCR))
		c = '\r';

	if ((settings->lflag & ICANON) && (take_editing_key(ldisc, c) || take_line_end(ldisc, c)))
		return;
	if (was_return && c == '\n' && (settings->lflag & ECHO)) {
		ldisc_show(ldisc, c);
		store(ldisc, c, false);
	} else {
		take_plain(ldisc, c);
	}
}

static void take(struct ldisc *ldisc, uint8_t c, bool scanned)
{
	const struct tty_settings *settings = &ldisc->settings;
	if (settings->iflag & ISTRIP)
		c &= 0x7f;
	if ((settings->iflag & IUCLC) && (settings->lflag & IEXTEN) && c >= 'A' && c <= 'Z')
		c += 'a' - 'A';
	if (settings->lflag & EXTPROC) {
		store(ldisc, c, false);
		return;
	}

	bool literal = ldisc->literal_next;
	ldisc->literal_next = false;
	if (!literal && is_flow_key(ldisc, c)) {
		if (!scanned)
			take_flow_key(ldisc, c);
		return;
	}
	if (!literal && (settings->lflag & ISIG) && take_signal_key(ldisc, c))
		return;
	if ((settings->iflag & IXON) && (settings->iflag & IXANY))
		ldisc_start(ldisc);
	if (literal)
		take_plain(ldisc, c);
	else
		take_mapped(ldisc, c);
}

/* A full buffer makes typing wait for a reader, unless it holds one unfinished line: no read would
 * ever make room then, so the line loses its excess instead. */
static bool input_is_blocked(const struct ldisc *ldisc)
{
	uint32_t needed = ldisc->settings.iflag & PARMRK ? 2 : 1;
	if (ring_used(&ldisc->input) + needed <= INPUT_LIMIT)
		return false;
	return !ldisc_edits_lines(ldisc) || ldisc->line_start != ldisc->input.tail;
}

static void take_typed(struct ldisc *ldisc)
{
	while (ring_used(&ldisc->typed) && !input_is_blocked(ldisc)) {
		bool scanned = ldisc->scanned > 0;
		ldisc->scanned -= scanned;
		take(ldisc, ldisc->typed_bytes[ldisc->typed.tail++ % LDISC_TYPED_SIZE], scanned);
	}
	/* The reader may be stuck in a write until it gets a start character that waits here. */
	for (; ldisc->scanned < ring_used(&ldisc->typed); ldisc->scanned++) {
		uint8_t c = ldisc->typed_bytes[(ldisc->typed.tail + ldisc->scanned) % LDISC_TYPED_SIZE];
		if (is_flow_key(ldisc, c))
			take_flow_key(ldisc, c);
	}
}

uint32_t ldisc_typing_room(const struct ldisc *ldisc)
{
	return LDISC_TYPED_SIZE - ring_used(&ldisc->typed);
}

int64_t ldisc_type(struct ldisc *ldisc, struct iter *from)
{
	/* Typing need not fill any buffer, so one call takes no more than the room it began with. */
	uint32_t room = ldisc_typing_room(ldisc);
	int64_t total = 0;
	while (from->left && total < room) {
		uint32_t start = ldisc->typed.head % LDISC_TYPED_SIZE;
		int64_t count = iter_get(from, ldisc->typed_bytes + start, min(room - total, LDISC_TYPED_SIZE - start));
		if (count < 0)
			return total ?: count;
		ldisc->typed.head += (uint32_t)count;
		total += count;
		take_typed(ldisc);
	}
	return total == 0 && from->left ? -EAGAIN : total;
}

bool ldisc_can_read(const struct ldisc *ldisc, uint32_t minimum)
{
	if (ldisc_edits_lines(ldisc))
		return ldisc->line_start != ldisc->input.tail;
	return ring_used(&ldisc->input) >= minimum;
}

uint32_t ldisc_input_count(const struct ldisc *ldisc)
{
	if (!ldisc_edits_lines(ldisc))
		return ring_used(&ldisc->input);
	uint32_t count = 0;
	for (uint32_t index = ldisc->input.tail; index != ldisc->line_start; index++)
		count += !is_end_of_file(ldisc, index);
	return count;
}

static int64_t read_bytes(struct ldisc *ldisc, uint32_t count, struct iter *to)
{
	int64_t done = ring_copy_out(ldisc->input_bytes, LDISC_INPUT_SIZE, ldisc->input.tail, count, to);
	ldisc->input.tail += (uint32_t)max(done, 0);
	return done;
}

static int64_t read_line(struct ldisc *ldisc, struct iter *to)
{
	uint32_t end = ldisc->input.tail;
	while (!ldisc_ends_line(ldisc, end))
		end++;
	bool end_of_file = is_end_of_file(ldisc, end);
	int64_t done = read_bytes(ldisc, end + !end_of_file - ldisc->input.tail, to);
	if (end_of_file && ldisc->input.tail == end)
		ldisc->input.tail++;
	return done;
}

static int64_t read_unedited(struct ldisc *ldisc, struct iter *to)
{
	/* A master that edits lines itself sends the end of the file as a lone VEOF. */
	uint32_t count = ring_used(&ldisc->input);
	uint8_t first = ldisc->input_bytes[ldisc->input.tail % LDISC_INPUT_SIZE];
	int64_t done = 0;
	if ((ldisc->settings.lflag & ICANON) && count == 1 && is_key(ldisc, first, VEOF))
		ldisc->input.tail++;
	else
		done = read_bytes(ldisc, count, to);
	ldisc->line_start = ldisc->input.tail;
	return done;
}

int64_t ldisc_read(struct ldisc *ldisc, struct iter *to)
{
	if (!to->left)
		return 0;
	if (!ldisc_can_read(ldisc, 1))
		return -EAGAIN;
	int64_t done = ldisc_edits_lines(ldisc) ? read_line(ldisc, to) : read_unedited(ldisc, to);
	take_typed(ldisc);
	return done;
}

void ldisc_flush_typed(struct ldisc *ldisc)
{
	ring_clear(&ldisc->typed);
	ldisc->scanned = 0;
}

void ldisc_flush_input(struct ldisc *ldisc)
{
	ldisc_flush_typed(ldisc);
	discard_input(ldisc);
}

/* What was typed before a change of mode stays readable: as one line, or as plain bytes. */
static void change_mode(struct ldisc *ldisc)
{
	memset(ldisc->line_ends, 0, sizeof(ldisc->line_ends));
	ldisc->erasing = ldisc->literal_next = false;
	ldisc->line_start = ldisc->input.tail;
	if (ldisc_edits_lines(ldisc) && ring_used(&ldisc->input)) {
		ldisc_mark_line_end(ldisc, ldisc->input.head - 1, true);
		ldisc->line_start = ldisc->input.head;
	}
}

static bool has_usual_flow_control(const struct tty_settings *settings)
{
	return (settings->iflag & IXON) && settings->cc[VSTOP] == CONTROL('S') && settings->cc[VSTART] == CONTROL('Q');
}

void ldisc_configure(struct ldisc *ldisc, const struct tty_settings *settings)
{
	struct tty_settings old = ldisc->settings;
	ldisc->settings = *settings;
	ldisc->settings.cflag = (settings->cflag & ~(CSIZE | PARENB)) | CS8 | CREAD;

	if ((old.lflag ^ settings->lflag) & (ICANON | EXTPROC))
		change_mode(ldisc);
	if ((old.iflag & IXON) && !(settings->iflag & IXON))
		ldisc_start(ldisc);
	if (has_usual_flow_control(&old) != has_usual_flow_control(settings)) {
		ldisc->packet_status &= ~(TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
		ldisc->packet_status |= has_usual_flow_control(settings) ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP;
	}
	if ((old.lflag | settings->lflag) & EXTPROC)
		ldisc->packet_status |= TIOCPKT_IOCTL;
	take_typed(ldisc);
}
